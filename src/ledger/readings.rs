//! Reading the ledger. Only what says so closes the leases; the rest leaves the fast path alone,
//! and so reads each holder at a slightly different instant.

use std::cmp::Reverse;

use super::Ledger;
use super::books::{Account, AccountId, HoldingIndex, OWNERS, Spills, Status};
use super::caller::Time;
use crate::fast_path::Reading;
use crate::mode::Mode;
use crate::policy::{Pools, Reach, StorageKind};
use crate::report::{
    ConsumerSnapshot, Counters, Explanation, Holders, ModeMetrics, ModeSnapshot, PoolInfo,
    TaskFigures, TaskSnapshot, WaiterSnapshot, Who,
};

impl Ledger {
    pub fn counters(&self, mode: Mode) -> Counters {
        self.events[mode].counters()
    }

    /// The pools without the unused parts of the leases.
    pub fn pools(&mut self, mode: Mode) -> Pools {
        let (mut pools, mut peak) = (self.books[mode].pools, self.books[mode].peaks.execution);
        for account in self.leases[mode].accounts().map(|index| &self.books[index]) {
            let reading = account.read();
            pools.release_execution(account.booked() - reading.held, account.at().task == OWNERS);
            peak = peak.max(reading.peak);
        }
        let used = pools.execution_used() - self.books[mode].found();
        let peaks = &mut self.books[mode].peaks;
        peaks.execution_shown = peaks.execution_shown.max(peak).max(used);
        if let Some(lease) = self.leases[mode].storage() {
            let reading = lease.peek();
            pools.release_storage(StorageKind::Block, lease.top() - reading.held);
            peaks.storage = peaks.storage.max(reading.peak);
        }
        pools
    }

    pub fn metrics(&mut self, mode: Mode) -> ModeMetrics {
        let (pools, peaks) = (self.pools(mode), &self.books[mode].peaks);
        let (stored, used) = (pools.storage_used(), pools.execution_used());
        let peak = peaks.execution_shown.max(used);
        ModeMetrics {
            storage: PoolInfo { size: pools.storage_size(), used: stored, peak: peaks.storage },
            execution: PoolInfo { size: pools.execution_size(), used, peak },
            overdraft: pools.overdraft(),
            unmanaged: pools.unmanaged(),
        }
    }

    fn holding(&self, mode: Mode, task: i64) -> Option<HoldingIndex> {
        self.books.known_task(task).map(|task| HoldingIndex { task, mode })
    }

    /// The tasks that are open, or have bytes, consumers or requests.
    pub fn tasks(&self) -> impl Iterator<Item = i64> {
        self.books.known_tasks().filter_map(|task| self.books[task].id)
    }

    /// What an account holds and its peak, or zeros once it is closed.
    pub fn read_account(&mut self, mode: Mode, id: AccountId) -> Reading {
        self.books.find(mode, id).map_or(Reading::of(0), |index| self.books[index].read())
    }

    /// What a task's consumers hold, without its direct bytes.
    pub fn consumer_usage(&self, mode: Mode, task: i64) -> u64 {
        let accounts =
            self.holding(mode, task).into_iter().flat_map(|at| self.books.accounts_of(at));
        accounts.filter(|it| !it.is_direct()).map(|it| it.read().held).sum()
    }

    pub fn task_figures(&self, mode: Mode, task: i64) -> TaskFigures {
        let Some(at) = self.holding(mode, task) else {
            return TaskFigures::default();
        };
        let holding = &self.books[at];
        let mut figures = TaskFigures { used: holding.booked(), ..holding.figures };
        for account in self.books.accounts_of(at).take_while(|_| holding.leased > 0) {
            let reading = account.read();
            figures.used -= account.booked() - reading.held;
            figures.peak = figures.peak.max(reading.peak);
            let rise = if account.is_direct() { 0 } else { reading.peak - account.peak() };
            figures.consumer_peaks = figures.consumer_peaks.saturating_add(rise);
        }
        figures.peak = figures.peak.max(figures.used);
        figures.need = figures.need.max(figures.peak);
        figures
    }

    /// What a task is due, counting it among the active ones. This closes the leases, because one
    /// makes an idle task look active.
    pub fn task_share(&mut self, mode: Mode, task: i64) -> u64 {
        self.close_leases(mode);
        match self.holding(mode, task) {
            Some(at) => self.books[mode]
                .pools
                .share(self.books.tasks_with(at))
                .min(self.books[at].limit.unwrap_or(u64::MAX)),
            None => self.books[mode].pools.share(self.books[mode].active_tasks() + 1),
        }
    }

    /// About how many accounts `visit_holdings` looks at.
    pub fn size(&self, mode: Mode) -> usize {
        self.books[mode].size()
    }

    /// Shows each account that holds bytes to `visit`.
    pub fn visit_holdings(&self, mode: Mode, mut visit: impl FnMut(&Who, u64)) {
        let accounts = self.books.holders(mode).flat_map(|at| self.books.accounts_of(at));
        accounts.filter(|it| it.booked() > 0).for_each(|it| visit(&it.who, it.read().held));
    }

    /// The largest holders. This closes the leases.
    pub fn holders(&mut self, mode: Mode) -> Holders {
        self.close_leases(mode);
        let mut holders = Holders::default();
        self.books.list_largest(mode, &mut holders);
        holders
    }

    pub fn explain(&mut self, mode: Mode, id: AccountId) -> Option<Explanation> {
        let account = self.books.find(mode, id).map(|index| &self.books[index])?;
        account.shortfall.as_deref().filter(|_| !self.books[account.at().task].is_idle()).cloned()
    }

    /// The requests that are waiting, the longest first.
    pub fn waiters(&self, mode: Mode, now: Time) -> Vec<WaiterSnapshot> {
        let waiters = self.queues[mode].iter().map(|(_, waiter)| WaiterSnapshot {
            who: waiter.who.clone(),
            bytes: waiter.bytes,
            waited_ms: now.saturating_sub(waiter.since).as_millis() as u64,
            for_spill: waiter.wish().is_none(),
            until: match waiter.wish().map(|wish| wish.ask.reach) {
                None => "another thread's spill or eviction ends",
                Some(Reach::Required) => "other tasks release bytes that it cannot do without",
                Some(Reach::Due) => "other tasks give back what Spark would have granted it",
                Some(_) => "other tasks release enough for its guaranteed minimum",
            },
        });
        let mut waiters: Vec<_> = waiters.collect();
        waiters.sort_by_key(|waiter| Reverse(waiter.waited_ms));
        waiters
    }

    /// Everything at one moment. This closes the leases.
    pub fn snapshot(&mut self, mode: Mode, now: Time) -> ModeSnapshot {
        self.close_leases(mode);
        let task_snapshot = |task| {
            let (at, status) = (HoldingIndex { task, mode }, self.books[task].status);
            let holding = &self.books[at];
            // A task is shown only in the modes where it does something.
            let is_shown = holding.is_active() || holding.requests > 0 || holding.consumers() > 0;
            Some(TaskSnapshot {
                task: self.books[task].id.filter(|_| is_shown)?,
                used: holding.booked(),
                peak: holding.figures.peak.max(holding.booked()),
                active: holding.is_active(),
                cancelled: status >= Status::Cancelled,
                consumers: self.consumers_of(at),
            })
        };
        let mut tasks: Vec<_> = self.books.known_tasks().filter_map(task_snapshot).collect();
        tasks.sort_by_key(|task| (Reverse(task.used), task.task));
        let (pools, active_tasks) = (self.books[mode].pools, self.books[mode].active_tasks());
        ModeSnapshot {
            total: pools.total(),
            storage_region: pools.region(),
            pools: self.metrics(mode),
            active_tasks,
            task_share: pools.share(active_tasks),
            tasks,
            owners: self.consumers_of(HoldingIndex { task: OWNERS, mode }),
            waiters: self.waiters(mode, now),
        }
    }

    fn consumers_of(&self, at: HoldingIndex) -> Vec<ConsumerSnapshot> {
        let snapshot = |account: &Account| {
            Some(ConsumerSnapshot {
                name: account.who.name()?.clone(),
                used: account.booked(),
                peak: account.peak(),
                can_spill: account.spills() != Spills::Never,
                spilling: account.spilling > 0,
            })
        };
        let mut consumers: Vec<_> = self.books.accounts_of(at).filter_map(snapshot).collect();
        consumers.sort_by_key(|consumer| Reverse(consumer.used));
        consumers
    }
}
