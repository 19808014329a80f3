//! The rules, as plain arithmetic. Nothing here takes a lock, reads a clock or knows a holder's
//! name, so each rule can be read, and tested, with numbers alone.
//!
//! [`bounds`] decides every request for execution memory, from a [`View`] of the ledger.

mod bounds;
mod parts;
mod patience;
mod pools;
mod spill_order;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use bounds::{Bounds, Spillable, bounds, is_hopeless};
pub(crate) use patience::{Patience, needed};
pub(crate) use pools::{Claims, Pools, Reclaim, StorageKind};
pub(crate) use spill_order::SpillOrder;
pub(crate) use view::{Ask, Kept, Lending, Reach, Spiller, SpillerHolding, View};
