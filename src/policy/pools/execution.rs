//! What execution may have of the pools, before tasks divide it.

use super::{Claims, Pools};
use crate::report::Limit;

/// What a request must get from storage before it is answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reclaim {
    Nothing,
    /// Take this much free storage.
    Borrow(u64),
    /// Ask the evictor for this much, then take all the storage that is free.
    Evict(u64),
}

impl Reclaim {
    pub fn borrowing(bytes: u64) -> Reclaim {
        if bytes == 0 { Reclaim::Nothing } else { Reclaim::Borrow(bytes) }
    }
}

impl Pools {
    /// The bytes that can be granted without moving the border.
    pub fn execution_free(&self) -> u64 {
        self.below_ceiling(self.execution_size().saturating_sub(self.execution_used))
    }

    /// The bytes that can be granted without evicting.
    pub fn free(&self, others: Claims) -> u64 {
        let size = self.execution_size() + self.lendable_storage(others);
        self.below_ceiling(size.saturating_sub(self.execution_used))
    }

    /// The bytes of blocks that execution may have evicted.
    pub fn evictable(&self, protected_too: bool) -> u64 {
        match (self.is_unified(), protected_too) {
            (false, _) => 0,
            (true, false) => self.storage_used.saturating_sub(self.region()),
            (true, true) => self.storage_used,
        }
    }

    /// The most that tasks and owners may hold together.
    pub fn execution_limit(&self) -> u64 {
        let limit = match self.is_unified() {
            // Only bytes in use are protected: execution may borrow the region's empty part,
            // and evict whatever lies beyond the region.
            true => self.usable() - self.storage_used.min(self.region()),
            false => self.execution_size().min(self.usable()),
        };
        limit.saturating_sub(self.unmanaged)
    }

    /// What tasks have to share among them.
    pub fn shared_by_tasks(&self) -> u64 {
        self.execution_limit().saturating_sub(self.owners_used)
    }

    /// What each of `tasks` active tasks is due.
    #[inline]
    pub fn share(&self, tasks: u64) -> u64 {
        self.shared_by_tasks() / tasks.max(1)
    }

    /// The pools with the blocks that others have evicted still in place. Shares are counted so,
    /// because those bytes are about to be taken again.
    #[inline]
    pub fn before_evictions(&self, others: Claims) -> Pools {
        Pools { storage_used: self.storage_size - self.storage_free(others), ..*self }
    }

    /// What a task waits for: half of an equal part of the bytes that tasks hold or could take at
    /// once. So it never waits for what no task can release.
    pub fn floor(&self, tasks: u64) -> u64 {
        let size = self.execution_size().min(self.usable().saturating_sub(self.storage_used));
        (size.saturating_sub(self.owners_used) / tasks.max(1) / 2).min(self.share(tasks))
    }

    /// A task that holds less than this is small: it is in nobody's way.
    pub fn small(&self) -> u64 {
        self.total / 100
    }

    pub fn held_by_tasks(&self) -> u64 {
        self.execution_used - self.owners_used
    }

    /// The part of what tasks share that none holds.
    pub fn unused_by_tasks(&self) -> u64 {
        self.execution_limit().saturating_sub(self.execution_used)
    }

    /// The most that a task could hold with no other task running and every block evicted.
    pub fn most_for_one_task(&self) -> u64 {
        let most = if self.is_unified() { self.total } else { self.execution_size() };
        most.saturating_sub(self.unmanaged).saturating_sub(self.owners_used)
    }

    /// Spark reclaims for the whole request, even if the task's share then forbids the grant.
    pub fn reclaim(&self, bytes: u64, others: Claims, protected_too: bool) -> Reclaim {
        if !self.is_unified() {
            return Reclaim::Nothing;
        }
        let free = self.storage_free(others);
        let protected = if protected_too { 0 } else { self.region() };
        let claimed = others.freed.saturating_add(others.pending);
        let unclaimed = self.storage_size.saturating_sub(protected).saturating_sub(claimed);
        let wanted = self.execution_lacking(bytes).min(free.max(unclaimed));
        let for_ceiling = self.over_ceiling(bytes).min(unclaimed.saturating_sub(free));
        match wanted.saturating_sub(free).max(for_ceiling) {
            0 => Reclaim::borrowing(wanted),
            evicted => Reclaim::Evict(evicted),
        }
    }

    /// Follows `plan` as a request would, whose evictor frees `evictable` bytes at most.
    pub fn suppose(&mut self, plan: Reclaim, others: Claims, evictable: u64) {
        match plan {
            Reclaim::Nothing => {}
            Reclaim::Borrow(bytes) => self.borrow_for_execution(bytes),
            Reclaim::Evict(bytes) => {
                self.storage_used = self.storage_used.saturating_sub(bytes.min(evictable));
                self.borrow_for_execution(self.storage_free(others));
            }
        }
    }

    /// The free storage that a grant of `bytes` takes if it may evict nothing.
    pub fn borrowable(&self, bytes: u64, others: Claims) -> u64 {
        self.execution_lacking(bytes).min(self.lendable_storage(others))
    }

    /// Moves free storage bytes to execution.
    pub fn borrow_for_execution(&mut self, bytes: u64) {
        self.storage_size -= bytes;
    }

    pub fn book_execution(&mut self, bytes: u64, to_owner: bool) {
        self.execution_used += bytes;
        self.owners_used += if to_owner { bytes } else { 0 };
    }

    pub fn release_execution(&mut self, bytes: u64, of_owner: bool) {
        self.execution_used -= bytes;
        self.owners_used -= if of_owner { bytes } else { 0 };
    }

    /// Why execution cannot have `missing` more bytes, if no rule among tasks is the cause.
    pub fn execution_bound(&self, missing: u64) -> Limit {
        let storage_would_do = self.is_unified()
            && self.storage_used > 0
            && self.storage_used + self.execution_free() >= missing;
        match self.ceiling {
            _ if self.overdraft() > 0 => Limit::Overdraft { bytes: self.overdraft() },
            Some(ceiling) if self.over_ceiling(missing) > 0 => Limit::Process { ceiling },
            _ if self.evictable(false) > 0 => Limit::UnevictedStorage,
            _ if storage_would_do => Limit::ProtectedStorage,
            _ => Limit::Pool,
        }
    }

    fn execution_lacking(&self, bytes: u64) -> u64 {
        self.execution_used.saturating_add(bytes).saturating_sub(self.execution_size())
    }

    fn lendable_storage(&self, others: Claims) -> u64 {
        if self.is_unified() { self.storage_free(others) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Layout;
    use crate::mode::Policy;

    /// 1000 bytes, of which 400 are the protected region.
    fn pools(storage_size: u64, storage_used: u64) -> Pools {
        let layout = Layout { storage: 400, execution: 600, unroll_limit: 0 };
        Pools { storage_size, storage_used, ..Pools::new(Policy::Unified, layout) }
    }

    #[test]
    fn storage_beyond_its_region_takes_nothing_from_the_tasks_shares() {
        assert_eq!(pools(400, 100).shared_by_tasks(), 900);
        assert_eq!(pools(400, 400).shared_by_tasks(), 600);
        assert_eq!(pools(900, 900).shared_by_tasks(), 600);
    }

    #[test]
    fn overlapping_evictions_leave_the_region_alone() {
        let after = |pending| pools(1000, 1000).reclaim(500, Claims { freed: 0, pending }, false);
        assert_eq!(after(0), Reclaim::Evict(500));
        assert_eq!(after(500), Reclaim::Evict(100));
        assert_eq!(after(600), Reclaim::Nothing);
    }

    #[test]
    fn a_ceiling_shrinks_the_region_and_evicts_although_the_execution_pool_has_room() {
        let mut pools = pools(400, 400);
        pools.set_ceiling(Some(500));
        assert_eq!((pools.region(), pools.execution_free()), (200, 100));
        assert_eq!(pools.reclaim(250, Claims::default(), false), Reclaim::Evict(150));
        assert_eq!(pools.reclaim(600, Claims::default(), false), Reclaim::Evict(200));
    }
}
