//! How a task's share is divided among DataFusion's consumers.
//!
//! The ledger cannot make a DataFusion operator spill: each grows until it is refused. Left alone,
//! the first would take the task's whole share, and the next would fail with nothing to spill.

use datafusion_execution::memory_pool::MemoryConsumer;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Spills when it is refused.
    Spiller,
    /// A sort's merge. It cannot spill, but opens as many runs at once as it is granted memory for.
    Merge,
    /// Fails when it is refused, so only the ledger limits it.
    Fixed,
}

impl Role {
    #[inline]
    pub fn of(consumer: &MemoryConsumer) -> Role {
        if consumer.can_spill() {
            Role::Spiller
        } else if consumer.name().starts_with("ExternalSorterMerge") {
            Role::Merge
        } else {
            Role::Fixed
        }
    }

    /// The most that one of `peers` consumers in this role may hold.
    pub fn part(self, share: usize, peers: usize, unspillable: usize) -> usize {
        match self {
            Role::Spiller => share.saturating_sub(unspillable) / peers,
            // One part is left for whatever reads the sorted partitions.
            Role::Merge => share / (peers + 1),
            Role::Fixed => share,
        }
    }
}
