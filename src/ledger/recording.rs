//! Shows the ledger to its journal, without recalling a lease.

use super::Ledger;
use crate::config::Config;
use crate::mode::Sharing;
use crate::policy::Pools;
use crate::recorder::{Journal, Moment, Room};
use crate::report::TaskFigures;

/// A sample visits every account under the lock. With more than this many, events get no samples
/// of their own, and ticks are passed over in proportion.
const CHEAP_ACCOUNTS: usize = 1000;

pub(super) fn new_journal(config: &Config, pools: &Pools) -> Journal {
    let (size, region, elastic) =
        (pools.total(), pools.region(), config.sharing == Sharing::Elastic);
    let room = Room { size, region, slots: config.cores, elastic, ..Room::default() };
    Journal::new(config.recorder, room)
}

impl Ledger {
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.events.journal
    }

    #[inline]
    pub fn is_sample_due(&self) -> bool {
        self.events.journal.is_sample_due()
    }

    /// Takes the sample that an event has asked for, if one has.
    pub fn take_due_sample(&mut self) {
        if self.is_sample_due() {
            self.events.journal.sweep(|task| self.accounts.find_task(task).is_some());
            self.events.journal.note_ceiling(self.pools.ceiling().is_some());
            let moment = (self.accounts.len() <= CHEAP_ACCOUNTS).then(|| self.moment());
            self.journal().sample(moment);
        }
    }

    /// Does the recorder's periodic work, for the tick with this number.
    pub fn tick(&mut self, number: usize) {
        self.events.journal.note_ceiling(self.pools.ceiling().is_some());
        self.journal().close_tallies();
        if number.is_multiple_of(1 + self.accounts.len() / CHEAP_ACCOUNTS) {
            let moment = self.moment();
            self.journal().sample(Some(moment));
        }
    }

    /// Brings the journal up to date, and returns it with the figures of the running tasks.
    pub fn close_journal(&mut self) -> (&mut Journal, Vec<(i64, TaskFigures)>) {
        self.tick(0);
        let tasks = self.accounts.tasks().filter_map(|group| group.task());
        let running = tasks.map(|task| (task, self.task_figures(task))).collect();
        (self.journal(), running)
    }

    fn moment(&mut self) -> Moment {
        let pools = self.metrics();
        let mut moment =
            Moment::new(pools.storage.used, pools.execution.used, pools.execution.peak);
        self.visit_holdings(|who, reading| moment.offer(who, reading.held));
        moment
    }
}
