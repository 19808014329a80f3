//! Reading the ledger: figures, snapshots and explanations.

use std::cmp::Reverse;

use super::Manager;
use super::accounts::{Account, AccountId, Party};
use super::book::Book;
use super::lease::{Lease, Reading};
use super::waiting::Cause;
use crate::error::Result;
use crate::ledger::Ledger;
use crate::mode::{Mode, Pool};
use crate::report::{
    ConsumerSnapshot, Explanation, Holder, Holders, Metrics, ModeMetrics, ModeSnapshot, PoolInfo,
    Snapshot, TaskSnapshot, WaiterSnapshot,
};

impl Manager {
    /// One pool's size, use and peak.
    pub fn pool_info(&self, mode: Mode, pool: Pool) -> Result<PoolInfo> {
        Ok(self.lock()?.book(mode).metrics().pool(pool))
    }

    /// The most that storage could hold while execution holds what it does.
    pub fn max_storage(&self, mode: Mode) -> Result<u64> {
        Ok(self.lock()?.book(mode).peek().max_storage())
    }

    /// The execution memory that a task and its consumers hold in both modes: 0 for an unknown task.
    pub fn task_usage(&self, task: i64) -> Result<u64> {
        let held = |book: &mut Book| book.parties.find(Some(task)).map_or(0, |party| party.held());
        Ok(self.lock()?.books.iter_mut().map(held).sum())
    }

    /// The most that a task could hold now: its 1/N, counting it among the N active tasks.
    pub fn task_share(&self, mode: Mode, task: i64) -> Result<u64> {
        let mut state = self.lock()?;
        let book = state.book(mode);
        // A lease makes an idle task look active.
        book.recall_leases();
        let active = (book.parties.find(Some(task))).is_some_and(|party| party.active);
        Ok(book.ledger.task_cap(book.active_tasks + u64::from(!active)))
    }

    /// What a task's consumers hold in one mode, without the task's direct bytes.
    pub fn consumer_usage(&self, mode: Mode, task: i64) -> Result<u64> {
        Ok(self.lock()?.book(mode).consumer_usage(task))
    }

    /// Every pool and counter. This is cheap enough to poll: the fast path goes on meanwhile, so
    /// each holder is read at a slightly different moment.
    pub fn metrics(&self) -> Result<Metrics> {
        let mut state = self.lock()?;
        let [on_heap, off_heap] = state.books.each_mut().map(Book::metrics);
        Ok(Metrics { on_heap, off_heap, counters: state.counters })
    }

    /// Pools, tasks, consumers, waiters, peaks and counters, all at one moment.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut state = self.lock()?;
        state.books.iter_mut().for_each(Book::recall_leases);
        let [on_heap, off_heap] = state.books.each_mut().map(Book::snapshot);
        Ok(Snapshot { policy: self.config().policy, on_heap, off_heap, counters: state.counters })
    }

    /// Explains the task's latest short grant from [`Manager::acquire_execution`], for as long as
    /// the task stays active.
    pub fn explain_task(&self, mode: Mode, task: i64) -> Result<Option<Explanation>> {
        self.explain(mode, AccountId::direct(task))
    }

    /// Explains the latest refusal of storage or unroll memory in a mode.
    pub fn explain_storage(&self, mode: Mode) -> Result<Option<Explanation>> {
        let mut state = self.lock()?;
        let book = state.book(mode);
        Ok(book.storage_shortfall.clone().map(|shortfall| book.with_holders(shortfall)))
    }

    /// The largest holders of execution memory, for a host that explains a refusal of its own.
    pub fn holders(&self, mode: Mode) -> Result<Holders> {
        Ok(self.lock()?.book(mode).holders())
    }

    pub(crate) fn explain(&self, mode: Mode, id: AccountId) -> Result<Option<Explanation>> {
        let mut state = self.lock()?;
        let book = state.book(mode);
        let shortfall = book.parties.account(id).and_then(|account| account.shortfall.clone());
        Ok(shortfall.map(|shortfall| book.with_holders(*shortfall)))
    }

    /// What an account holds and its peak, or zeros once it is closed.
    pub(crate) fn read_account(&self, mode: Mode, id: AccountId) -> Result<(u64, u64)> {
        let reading = self.lock()?.book(mode).parties.account(id).map(|account| account.read());
        Ok(reading.map_or((0, 0), |Reading { held, peak }| (held, peak)))
    }
}

impl Book {
    pub fn consumer_usage(&mut self, task: i64) -> u64 {
        let consumers = self.parties.find(Some(task)).map(|party| party.consumers.values());
        consumers.into_iter().flatten().map(|account| account.read().held).sum()
    }

    /// The ledger without the unused parts of the leases, which stay open. It takes the peaks.
    fn peek(&mut self) -> Ledger {
        let mut ledger = self.ledger.clone();
        for (_, lease) in self.leases.execution() {
            let reading = lease.peek();
            ledger.execution_used -= lease.top() - reading.held;
            self.execution_peak = self.execution_peak.max(reading.peak);
        }
        self.execution_peak = self.execution_peak.max(ledger.execution_used);
        if let Some(reading) = self.leases.storage.map(Lease::peek) {
            ledger.storage_used = reading.held;
            self.storage_peak = self.storage_peak.max(reading.peak);
        }
        ledger
    }

    fn metrics(&mut self) -> ModeMetrics {
        let ledger = self.peek();
        ModeMetrics {
            storage: PoolInfo {
                size: ledger.storage_size,
                used: ledger.storage_used,
                peak: self.storage_peak,
            },
            execution: PoolInfo {
                size: ledger.execution_size(),
                used: ledger.execution_used,
                peak: self.execution_peak,
            },
            overdraft: ledger.overdraft(),
            unmanaged: ledger.unmanaged,
        }
    }

    fn snapshot(&mut self) -> ModeSnapshot {
        let task_snapshot = |(task, party): (i64, &mut Party)| {
            party.peak = party.peak.max(party.booked);
            TaskSnapshot {
                task,
                used: party.booked,
                peak: party.peak,
                active: party.active,
                cancelled: party.cancelled,
                consumers: consumers_of(party),
            }
        };
        let mut tasks: Vec<_> = self.parties.tasks_mut().map(task_snapshot).collect();
        tasks.sort_by_key(|task| (Reverse(task.used), task.task));
        let mut waiters: Vec<_> = (self.waiters.iter())
            .map(|waiter| WaiterSnapshot {
                who: waiter.who.clone(),
                bytes: waiter.bytes,
                waited_ms: waiter.since.elapsed().as_millis() as u64,
                for_spill: waiter.cause == Cause::Spill,
            })
            .collect();
        waiters.sort_by_key(|waiter| Reverse(waiter.waited_ms));
        ModeSnapshot {
            total: self.ledger.total,
            storage_region: self.ledger.region,
            pools: self.metrics(),
            active_tasks: self.active_tasks,
            task_share: self.ledger.task_cap(self.active_tasks),
            tasks,
            owners: consumers_of(&self.parties.owners),
            waiters,
        }
    }

    /// Completes an explanation with the largest holders of this moment.
    pub fn with_holders(&self, shortfall: Explanation) -> Explanation {
        Explanation { holders: self.holders(), ..shortfall }
    }

    fn holders(&self) -> Holders {
        let mut largest: Vec<(Reading, Option<i64>, &Account)> =
            Vec::with_capacity(Explanation::LISTED + 1);
        let mut count = 0;
        for (task, party) in self.parties.all() {
            for (_, account) in party.accounts() {
                let reading = account.read();
                let rank = largest.partition_point(|(larger, ..)| larger.held >= reading.held);
                count += usize::from(reading.held > 0);
                if reading.held > 0 && rank < Explanation::LISTED {
                    largest.insert(rank, (reading, task, account));
                    largest.truncate(Explanation::LISTED);
                }
            }
        }
        let holder = |(reading, task, account): (Reading, _, &Account)| Holder {
            who: account.who(task),
            bytes: reading.held,
            peak: reading.peak,
            can_spill: account.can_spill(),
        };
        Holders {
            others: count - largest.len(),
            largest: largest.into_iter().map(holder).collect(),
        }
    }
}

fn consumers_of(party: &Party) -> Vec<ConsumerSnapshot> {
    let snapshot = |account: &Account| {
        Some(ConsumerSnapshot {
            name: account.tenant.as_ref()?.name().clone(),
            used: account.booked,
            peak: account.peak,
            can_spill: account.can_spill(),
            spilling: account.spilling,
        })
    };
    let mut consumers: Vec<_> = party.consumers.values().filter_map(snapshot).collect();
    consumers.sort_by_key(|consumer| Reverse(consumer.used));
    consumers
}
