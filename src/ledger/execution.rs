//! The rules for execution memory.

use super::{Claims, Ledger};
use crate::mode::Policy;
use crate::report::{Limit, Pressure};

/// Who asks for execution memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Taker {
    /// One of `tasks` active tasks, which holds `held` bytes.
    Task { held: u64, tasks: u64 },
    /// An owner that is no task.
    Owner,
}

/// What a request must get from storage before it is answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reclaim {
    Nothing,
    /// Take this much free storage.
    Borrow(u64),
    /// Ask the evictor for this much, then take all the storage that is free.
    Evict(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    Grant(u64),
    Wait,
}

impl Ledger {
    /// What tasks have to share among them.
    fn shared_by_tasks(&self) -> u64 {
        let withheld = self.owners_used.saturating_add(self.unmanaged);
        self.execution_limit().saturating_sub(withheld)
    }

    fn execution_limit(&self) -> u64 {
        match self.policy {
            // Only bytes in use are protected: execution may borrow the region's empty part,
            // and evict whatever lies beyond the region.
            Policy::Unified => self.total - self.storage_used.min(self.region),
            Policy::Static => self.execution_size(),
        }
    }

    /// The most that one of `tasks` active tasks may hold.
    pub fn task_cap(&self, tasks: u64) -> u64 {
        self.shared_by_tasks() / tasks.max(1)
    }

    /// How much more the taker may hold.
    pub fn headroom(&self, taker: Taker) -> u64 {
        match taker {
            Taker::Task { held, tasks } => self.task_cap(tasks).saturating_sub(held),
            Taker::Owner => self.shared_by_tasks(),
        }
    }

    /// The largest request that is granted whole and moves no pool.
    ///
    /// It only falls as bookings and tasks are added. So it may be asked of a ledger that
    /// overstates both, as one with leases in it does.
    pub fn execution_assured(&self, taker: Taker) -> u64 {
        self.execution_free().min(self.headroom(taker))
    }

    /// Whether every task could hold `ceiling` bytes, and the owners what they have booked.
    pub fn allows_holding(&self, ceiling: u64, tasks: u64) -> bool {
        self.overdraft() == 0
            && ceiling <= self.task_cap(tasks)
            && self.owners_used <= self.execution_limit().saturating_sub(self.unmanaged)
    }

    /// Spark reclaims for the whole request, even if the task's cap then forbids the grant.
    pub fn reclaim(&self, bytes: u64, others: Claims) -> Reclaim {
        if self.policy == Policy::Static {
            return Reclaim::Nothing;
        }
        let lacking = self.execution_lacking(bytes);
        let free = self.storage_free(others);
        let beyond_region = self.storage_size.saturating_sub(self.region);
        let unclaimed = beyond_region.saturating_sub(others.freed.saturating_add(others.pending));
        match lacking.min(free.max(unclaimed)) {
            0 => Reclaim::Nothing,
            wanted if wanted <= free => Reclaim::Borrow(wanted),
            wanted => Reclaim::Evict(wanted - free),
        }
    }

    fn execution_lacking(&self, bytes: u64) -> u64 {
        let wanted = self.execution_used.saturating_add(bytes);
        wanted.saturating_sub(self.execution_size())
    }

    /// The free storage that a forced grant of `bytes` takes before it overdraws.
    pub fn borrowable(&self, bytes: u64, others: Claims) -> u64 {
        match self.policy {
            Policy::Unified => self.execution_lacking(bytes).min(self.storage_free(others)),
            Policy::Static => 0,
        }
    }

    /// Moves free storage bytes to execution.
    pub fn borrow_for_execution(&mut self, bytes: u64) {
        self.storage_size -= bytes;
    }

    /// The answer to a request, once storage has given what it can.
    pub fn decide(&self, bytes: u64, taker: Taker) -> Decision {
        let granted = bytes.min(self.execution_assured(taker));
        match taker {
            Taker::Task { held, tasks }
                if granted < bytes && held + granted < self.floor(tasks) =>
            {
                Decision::Wait
            }
            _ => Decision::Grant(granted),
        }
    }

    /// What a task waits for. It leaves out the owners' bytes and never passes the cap, so that
    /// no task waits for what no task can release.
    fn floor(&self, tasks: u64) -> u64 {
        let pool = self.execution_size().saturating_sub(self.owners_used);
        (pool / (2 * tasks)).min(self.task_cap(tasks))
    }

    /// What stands between the taker and `missing` more bytes.
    pub fn execution_pressure(&self, missing: u64, taker: Taker) -> Pressure {
        let unified = self.policy == Policy::Unified;
        self.pressure(match taker {
            _ if self.overdraft() > 0 => Limit::Overdraft { bytes: self.overdraft() },
            Taker::Task { held, tasks }
                if tasks > 1 && self.headroom(taker) <= self.execution_free() =>
            {
                Limit::TaskShare {
                    held,
                    share: self.task_cap(tasks),
                    shared: self.shared_by_tasks(),
                    tasks,
                }
            }
            _ if unified && self.storage_used > self.region => Limit::UnevictedStorage,
            _ if unified
                && self.storage_used + self.execution_free() >= missing
                && self.storage_used > 0 =>
            {
                Limit::ProtectedStorage
            }
            _ => Limit::Pool,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Layout;

    /// 1000 bytes, of which 400 are the protected region.
    fn ledger(storage_size: u64, storage_used: u64) -> Ledger {
        let layout = Layout { storage: 400, execution: 600, unroll_limit: 0 };
        Ledger { storage_size, storage_used, ..Ledger::new(Policy::Unified, layout) }
    }

    #[test]
    fn storage_beyond_its_region_does_not_lower_the_task_cap() {
        assert_eq!(ledger(400, 100).task_cap(2), 450);
        assert_eq!(ledger(400, 400).task_cap(2), 300);
        assert_eq!(ledger(900, 900).task_cap(2), 300);
    }

    #[test]
    fn overlapping_evictions_leave_the_region_alone() {
        let full = ledger(1000, 1000);
        let after = |pending| full.reclaim(500, Claims { freed: 0, pending });
        assert_eq!(after(0), Reclaim::Evict(500));
        assert_eq!(after(500), Reclaim::Evict(100));
        assert_eq!(after(600), Reclaim::Nothing);
    }

    #[test]
    fn a_lone_task_does_not_wait_for_unmanaged_memory() {
        let mut ledger = ledger(400, 0);
        ledger.unmanaged = 900;
        let lone = Taker::Task { held: 0, tasks: 1 };
        assert_eq!(ledger.decide(500, lone), Decision::Grant(100));
    }
}
