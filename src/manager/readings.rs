//! Reading the ledger: figures, snapshots and explanations.

use std::time::Duration;

use super::Manager;
use super::lock::State;
use super::this_thread::ThisThread;
use crate::error::Result;
use crate::fast_path::Reading;
use crate::ledger::{AccountId, Caller};
use crate::mode::{Mode, Pool};
use crate::process::INTERVAL;
use crate::report::{
    Counters, Explanation, Holders, Metrics, PoolInfo, Snapshot, TaskFigures, WaiterSnapshot,
};

impl Manager {
    /// One pool's size, use and peak.
    pub fn pool_info(&self, mode: Mode, pool: Pool) -> Result<PoolInfo> {
        Ok(self.lock()?.ledger.metrics(mode).pool(pool))
    }

    /// The most that storage could hold while execution holds what it does.
    pub fn max_storage(&self, mode: Mode) -> Result<u64> {
        Ok(self.lock()?.ledger.pools(mode).max_storage())
    }

    /// The execution memory that a task and its consumers hold in both modes: 0 for an unknown task.
    pub fn task_usage(&self, task: i64) -> Result<u64> {
        let ledger = &self.lock()?.ledger;
        Ok(Mode::ALL.into_iter().map(|mode| ledger.task_figures(mode, task).used).sum())
    }

    /// How a task has fared in one mode: zeros for an unknown task.
    pub fn task_figures(&self, mode: Mode, task: i64) -> Result<TaskFigures> {
        Ok(self.lock()?.ledger.task_figures(mode, task))
    }

    /// What a task is due now: its 1/N, counting it among the N active tasks, or its own limit if
    /// that is less. Under elastic sharing it may be lent more.
    pub fn task_share(&self, mode: Mode, task: i64) -> Result<u64> {
        Ok(self.lock()?.ledger.task_share(mode, task))
    }

    /// What a task's consumers hold in one mode, without the task's direct bytes.
    pub fn consumer_usage(&self, mode: Mode, task: i64) -> Result<u64> {
        Ok(self.lock()?.ledger.consumer_usage(mode, task))
    }

    /// The requests that are waiting, the longest first. This is cheap enough to poll.
    pub fn waiters(&self, mode: Mode) -> Result<Vec<WaiterSnapshot>> {
        Ok(self.lock()?.ledger.waiters(mode, ThisThread.now()))
    }

    /// Every pool and counter. This is cheap enough to poll: the fast path goes on meanwhile, so
    /// each holder is read at a slightly different moment.
    pub fn metrics(&self) -> Result<Metrics> {
        let metrics = self.metrics_without_process()?;
        Ok(Metrics { process: self.read_process(INTERVAL, metrics.off_heap.booked()), ..metrics })
    }

    /// For C and Java, which ask for the process with a call of its own.
    pub(crate) fn metrics_without_process(&self) -> Result<Metrics> {
        let mut state = self.lock()?;
        let [on_heap, off_heap] = Mode::ALL.map(|mode| state.ledger.metrics(mode));
        Ok(Metrics { on_heap, off_heap, counters: counters(&state), process: None })
    }

    /// Pools, tasks, consumers, waiters, peaks and counters, all at one moment.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut state = self.lock()?;
        state.ledger.close_all_leases();
        let [on_heap, off_heap] =
            Mode::ALL.map(|mode| state.ledger.snapshot(mode, ThisThread.now()));
        let (counters, read_store) = (counters(&state), state.hooks.read_store.clone());
        drop(state);
        let (policy, sharing) = (self.config().policy, self.config().sharing);
        let store = read_store.and_then(|hook| hook.call(|read| read()));
        let process = self.read_process(Duration::ZERO, off_heap.pools.booked());
        Ok(Snapshot { policy, sharing, on_heap, off_heap, counters, store, process })
    }

    /// Explains the latest shortfall of the task's direct bytes, those of
    /// [`Manager::acquire_execution`]. It is kept while the task is active or open.
    pub fn explain_task(&self, mode: Mode, task: i64) -> Result<Option<Explanation>> {
        self.explain(mode, AccountId::Direct(task))
    }

    /// Explains the latest refusal of storage or unroll memory in a mode.
    pub fn explain_storage(&self, mode: Mode) -> Result<Option<Explanation>> {
        Ok(self.lock()?.ledger.explain_storage(mode))
    }

    /// The largest holders of execution memory, for a host that explains a refusal of its own.
    pub fn holders(&self, mode: Mode) -> Result<Holders> {
        Ok(self.lock()?.ledger.holders(mode))
    }

    pub(crate) fn explain(&self, mode: Mode, account: AccountId) -> Result<Option<Explanation>> {
        Ok(self.lock()?.ledger.explain(mode, account))
    }

    /// What an account holds and its peak, or zeros once it is closed.
    pub(crate) fn read_account(&self, mode: Mode, account: AccountId) -> Result<Reading> {
        Ok(self.lock()?.ledger.read_account(mode, account))
    }
}

fn counters(state: &State) -> Counters {
    state.ledger.counters(Mode::OnHeap).plus(state.ledger.counters(Mode::OffHeap))
}
