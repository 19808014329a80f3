//! One mode's pools under either policy: plain arithmetic, with no lock and no callback.

mod execution;
mod storage;

pub(crate) use execution::{Decision, Reclaim, Taker};
pub(crate) use storage::StorageKind;

use crate::config::Layout;
use crate::mode::Policy;
use crate::report::{Limit, Pressure};

#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    policy: Policy,
    pub total: u64,
    /// The storage that execution may borrow while it is empty, but never evict.
    pub region: u64,
    unroll_limit: u64,
    pub storage_size: u64,
    pub storage_used: u64,
    /// The part of `storage_used` that is being unrolled.
    unroll_used: u64,
    /// Passes the execution pool's size only by forced grants.
    pub execution_used: u64,
    /// The part of `execution_used` that no task holds.
    pub owners_used: u64,
    /// Memory in use that was never booked, as the host reports it.
    pub unmanaged: u64,
}

/// What evictions under way on other threads have spoken for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Claims {
    /// Free storage that their evictors have released for them.
    pub freed: u64,
    /// Storage that their evictors have yet to release for execution.
    pub pending: u64,
}

impl Ledger {
    pub fn new(policy: Policy, layout: Layout) -> Ledger {
        Ledger {
            policy,
            total: layout.storage + layout.execution,
            region: layout.storage,
            unroll_limit: layout.unroll_limit,
            storage_size: layout.storage,
            storage_used: 0,
            unroll_used: 0,
            execution_used: 0,
            owners_used: 0,
            unmanaged: 0,
        }
    }

    pub fn execution_size(&self) -> u64 {
        self.total - self.storage_size
    }

    pub fn execution_free(&self) -> u64 {
        self.execution_size().saturating_sub(self.execution_used)
    }

    pub fn storage_free(&self, others: Claims) -> u64 {
        (self.storage_size - self.storage_used).saturating_sub(others.freed)
    }

    pub fn overdraft(&self) -> u64 {
        self.execution_used.saturating_sub(self.execution_size())
    }

    fn pressure(&self, limit: Limit) -> Pressure {
        Pressure {
            limit,
            total: self.total,
            storage_used: self.storage_used,
            storage_region: self.region,
            execution_used: self.execution_used,
            owners_used: self.owners_used,
            unmanaged: self.unmanaged,
        }
    }
}
