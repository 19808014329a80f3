//! Shows one mode of the ledger to its journal, without closing a lease.

use crate::ledger::Ledger;
use crate::mode::Mode;
use crate::recorder::Moment;
use crate::report::TaskFigures;

/// A sample visits every account under the lock. With more than this many, events get no samples
/// of their own, and ticks are passed over in proportion.
const CHEAP_ACCOUNTS: usize = 1000;

/// Takes the sample that an event has asked for, if one has.
pub(super) fn take_due_sample(ledger: &mut Ledger, mode: Mode) {
    if ledger.journal(mode).is_sample_due() {
        ledger.sweep_journal(mode);
        note_ceiling(ledger, mode);
        let moment = (ledger.size(mode) <= CHEAP_ACCOUNTS).then(|| moment(ledger, mode));
        ledger.journal(mode).sample(moment);
    }
}

/// Does the recorder's periodic work, for the tick with this number.
pub(super) fn tick(ledger: &mut Ledger, mode: Mode, number: usize) {
    note_ceiling(ledger, mode);
    ledger.journal(mode).close_tallies();
    if number.is_multiple_of(1 + ledger.size(mode) / CHEAP_ACCOUNTS) {
        let moment = moment(ledger, mode);
        ledger.journal(mode).sample(Some(moment));
    }
}

/// Brings the journal up to date, and returns the figures of the running tasks.
pub(super) fn catch_up(ledger: &mut Ledger, mode: Mode) -> Vec<(i64, TaskFigures)> {
    tick(ledger, mode, 0);
    ledger.tasks().map(|task| (task, ledger.task_figures(mode, task))).collect()
}

fn note_ceiling(ledger: &mut Ledger, mode: Mode) {
    let has_ceiling = ledger.has_ceiling(mode);
    ledger.journal(mode).note_ceiling(has_ceiling);
}

fn moment(ledger: &mut Ledger, mode: Mode) -> Moment {
    let pools = ledger.metrics(mode);
    let mut moment = Moment::new(pools.storage.used, pools.execution.used, pools.execution.peak);
    ledger.visit_holdings(mode, |who, held| moment.offer(who, held));
    moment
}
