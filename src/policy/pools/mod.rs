//! The border between one mode's storage pool and its execution pool.
//!
//! The two sizes always add up to the total. Under the static policy the border never moves.
//! Under the unified policy each side borrows the other's free bytes, and execution may also have
//! blocks evicted, down to a protected region.
//!
//! Example: the total is 1000 and the region 400. Blocks may fill all 1000. A task that then asks
//! for 700 has 600 evicted and is granted those; the last 400 bytes of blocks stay.

mod execution;
mod storage;

pub(crate) use execution::Reclaim;
pub(crate) use storage::StorageKind;

use crate::config::Layout;
use crate::mode::Policy;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pools {
    policy: Policy,
    total: u64,
    /// The storage that execution may borrow while it is empty, but not evict.
    region: u64,
    unroll_limit: u64,
    storage_size: u64,
    storage_used: u64,
    /// The part of `storage_used` that is being unrolled.
    unroll_used: u64,
    /// Passes the execution pool's size only by forced grants.
    execution_used: u64,
    /// The part of `execution_used` that no task holds.
    owners_used: u64,
    /// Memory in use that was never booked, as the host reports it.
    unmanaged: u64,
    /// Set while the process is near its limit: the most that both pools should hold together.
    ceiling: Option<u64>,
}

/// What the evictions that other threads are running have spoken for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Claims {
    /// Free storage that their evictors have released for them.
    pub freed: u64,
    /// Storage that their evictors have yet to release for execution.
    pub pending: u64,
}

impl Pools {
    pub fn new(policy: Policy, layout: Layout) -> Pools {
        Pools {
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
            ceiling: None,
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn storage_size(&self) -> u64 {
        self.storage_size
    }

    pub fn storage_used(&self) -> u64 {
        self.storage_used
    }

    pub fn execution_size(&self) -> u64 {
        self.total - self.storage_size
    }

    pub fn execution_used(&self) -> u64 {
        self.execution_used
    }

    pub fn owners_used(&self) -> u64 {
        self.owners_used
    }

    pub fn overdraft(&self) -> u64 {
        self.execution_used.saturating_sub(self.execution_size())
    }

    pub fn unmanaged(&self) -> u64 {
        self.unmanaged
    }

    pub fn set_unmanaged(&mut self, bytes: u64) {
        self.unmanaged = bytes;
    }

    pub fn ceiling(&self) -> Option<u64> {
        self.ceiling
    }

    /// A ceiling that is not below the total is none.
    pub fn set_ceiling(&mut self, ceiling: Option<u64>) {
        self.ceiling = ceiling.filter(|ceiling| *ceiling < self.total);
    }

    /// The pools as a request sees them that the ceiling does not bind.
    pub fn without_ceiling(&self) -> Pools {
        Pools { ceiling: None, ..*self }
    }

    /// The pools as a request sees them that the ceiling does or does not bind.
    #[inline]
    pub fn seen_by(&self, is_bound: bool) -> Pools {
        if is_bound { *self } else { self.without_ceiling() }
    }

    pub fn room_under_ceiling(&self) -> u64 {
        self.ceiling.map_or(u64::MAX, |ceiling| ceiling.saturating_sub(self.used()))
    }

    /// The protected region. A ceiling shrinks it in proportion.
    pub fn region(&self) -> u64 {
        self.ceiling.map_or(self.region, |ceiling| {
            (u128::from(self.region) * u128::from(ceiling) / u128::from(self.total)) as u64
        })
    }

    /// Free storage that no other thread's eviction has spoken for.
    pub fn storage_free(&self, others: Claims) -> u64 {
        (self.storage_size - self.storage_used).saturating_sub(others.freed)
    }

    fn is_unified(&self) -> bool {
        self.policy == Policy::Unified
    }

    fn usable(&self) -> u64 {
        self.ceiling.unwrap_or(self.total)
    }

    fn used(&self) -> u64 {
        self.storage_used.saturating_add(self.execution_used)
    }

    /// By how much `bytes` more would pass the ceiling.
    fn over_ceiling(&self, bytes: u64) -> u64 {
        self.ceiling.map_or(0, |ceiling| self.used().saturating_add(bytes).saturating_sub(ceiling))
    }

    /// `bytes`, or as many of them as the ceiling leaves room for.
    fn below_ceiling(&self, bytes: u64) -> u64 {
        bytes.min(self.room_under_ceiling())
    }
}
