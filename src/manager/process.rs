//! Keeps the off-heap pools within what the process's memory limit leaves them.

use std::sync::Arc;
use std::time::Duration;

use super::{Manager, WeakManager};
use crate::config::Config;
use crate::error::Result;
use crate::mode::{Mode, Sharing};
use crate::process::{Books, INTERVAL, ProcessMemory, Watch};
use crate::ticker::{self, Subscription, Tick};

pub(super) struct Process {
    watch: Watch,
    /// Present if the process has a limit and the manager has off-heap memory.
    poll: Option<(Arc<Poll>, Subscription)>,
}

struct Poll(WeakManager);

impl Tick for Poll {
    fn tick(&self) {
        if let Some(manager) = self.0.upgrade() {
            manager.poll_process();
        }
    }
}

impl Process {
    pub fn new(manager: WeakManager, config: &Config) -> Process {
        let pools = config.layout(Mode::OffHeap);
        let pool = pools.storage + pools.execution;
        let elastic_pool = (config.sharing == Sharing::Elastic).then_some(pool);
        let watch = Watch::new(config.process_limit, elastic_pool);
        let poll = (pool > 0 && watch.has_limit()).then(|| {
            let poll = Arc::new(Poll(manager));
            let subscription = ticker::subscribe(Arc::<Poll>::downgrade(&poll), INTERVAL);
            (poll, subscription)
        });
        Process { watch, poll }
    }
}

impl Manager {
    /// What the whole process holds now, beside its limit and what this manager has booked. It is
    /// `None` on a system without `/proc`.
    pub fn process_memory(&self) -> Result<Option<ProcessMemory>> {
        let booked = self.books()?.booked();
        Ok(self.read_process(Duration::ZERO, booked))
    }

    /// Sets the most that off-heap storage and execution should hold together, and evicts the
    /// blocks that are over it. Only elastic sharing heeds it.
    ///
    /// Grants past it are short, so that their holders spill. It yields to required requests, and
    /// to those that have nothing left to spill.
    ///
    /// While the process has a limit, the manager sets this by itself several times a second. A
    /// host that has a policy of its own sets `spark.memledger.processLimit` to 0.
    pub fn set_off_heap_ceiling(&self, ceiling: Option<u64>) -> Result<()> {
        self.lock()?.ledger.set_ceiling(Mode::OffHeap, ceiling);
        self.trim()
    }

    /// A reading that is younger than `age`, with the bytes that are booked now.
    pub(super) fn read_process(&self, age: Duration, booked: u64) -> Option<ProcessMemory> {
        let reading = self.0.process.watch.read(age, || self.books().ok())?;
        Some(ProcessMemory { booked, ..reading.memory() })
    }

    /// A new manager's first requests must not run ahead of its first tick.
    pub(super) fn poll_process_at_start(&self) {
        let config = self.config();
        let matters = config.sharing == Sharing::Elastic || config.process_limit.is_some();
        if self.0.process.poll.is_some() && matters {
            self.poll_process();
        }
    }

    fn poll_process(&self) {
        let Some(reading) = self.0.process.watch.poll(|| self.books().ok()) else {
            return;
        };
        // A cgroup's limit that is far away explains nothing.
        let memory = (self.config().process_limit.is_some() || reading.is_past_half_of_limit())
            .then(|| reading.memory());
        if let Ok(mut state) = self.lock() {
            state.ledger.explain_with(memory);
            state.ledger.set_ceiling(Mode::OffHeap, reading.ceiling());
        }
        self.trim_in_background();
    }

    fn books(&self) -> Result<Books> {
        let ledger = &mut self.lock()?.ledger;
        let (pools, counters) = (ledger.metrics(Mode::OffHeap), ledger.counters(Mode::OffHeap));
        Ok(Books {
            storage: pools.storage.used,
            execution: pools.execution.used,
            shortfalls: counters.spills + counters.short_grants + counters.refusals,
        })
    }
}
