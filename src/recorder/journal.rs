//! Records one ledger, under the manager's lock.
//!
//! Events under pressure come every 100 ns, which is too often to read the clock. So only the first
//! few of each kind between two ticks get a time, a name and a sample of their own. The others are
//! added to a tally, which the next tick turns into one mark.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use super::add;
use super::history::{HOLDERS, Holding, Incident, Mark, ModeHistory, SAMPLES, Sample, marks_for};
use super::holder::Holder;
use super::labels::{Operator, TaskLabel, TaskNotes, asker_can_spill, shorten};
use super::notebook::Notebook;
use super::series::Micros;
use super::stage::Room;
use super::tally::count_task;
use crate::error::Result;
use crate::report::{Explanation, Limit, Outcome, TaskFigures, Who};

/// The events of each kind, between two ticks, that are recorded one by one.
const DETAILED: u8 = 3;

pub(crate) struct Journal {
    enabled: bool,
    room: Room,
    /// The latest moment at which the clock was read.
    now: Micros,
    /// Whether an event has asked for a sample, which is taken when the ledger is whole again.
    sample_due: bool,
    peak_seen: u64,
    /// Whether the process's limit kept the pools below their size at the latest sample.
    has_ceiling: bool,
    /// The task whose spill asked for the sample that is due.
    sampled_spiller: Option<i64>,
    tallies: [Tally; Incident::ALL.len()],
    tasks: Notebook,
    /// Absent until there is something to record, so that a new manager allocates nothing.
    history: Option<Box<ModeHistory>>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    detailed: u8,
    since: Micros,
    count: u64,
    amount: u64,
}

/// One ledger at one moment.
pub(crate) struct Moment {
    storage: u64,
    execution: u64,
    /// The most that execution has ever held.
    execution_peak: u64,
    largest: Vec<(Who, u64)>,
}

impl Moment {
    pub fn new(storage: u64, execution: u64, execution_peak: u64) -> Moment {
        Moment { storage, execution, execution_peak, largest: Vec::new() }
    }

    /// Keeps a holder if it is among the largest so far.
    pub fn offer(&mut self, who: &Who, bytes: u64) {
        let place = self.largest.partition_point(|(_, larger)| *larger >= bytes);
        if bytes > 0 && place < HOLDERS {
            self.largest.truncate(HOLDERS - 1);
            self.largest.insert(place, (who.clone(), bytes));
        }
    }
}

pub(super) fn now() -> Micros {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}

impl Journal {
    pub fn new(enabled: bool, room: Room) -> Journal {
        Journal {
            enabled,
            room,
            now: 0,
            sample_due: false,
            peak_seen: 0,
            has_ceiling: false,
            sampled_spiller: None,
            tallies: Default::default(),
            tasks: Notebook::default(),
            history: None,
        }
    }

    #[inline]
    pub fn is_sample_due(&self) -> bool {
        self.sample_due
    }

    /// Records an event. `amount` is in nanoseconds for a wait, and in bytes for the others.
    /// Returns whether it was recorded in detail.
    #[inline]
    pub fn event(&mut self, incident: Incident, who: &Who, amount: u64) -> bool {
        let tally = &mut self.tallies[incident as usize];
        if tally.detailed < DETAILED && self.enabled {
            self.mark(incident, who, amount);
            return true;
        }
        tally.count += 1;
        add(&mut tally.amount, amount);
        false
    }

    #[inline]
    pub fn slept(&mut self, nanos: u64) {
        add(&mut self.tallies[Incident::Wait as usize].amount, nanos);
    }

    #[inline]
    pub fn spilled(&mut self, who: &Who, freed: u64) {
        let detailed = self.event(Incident::Spill, who, freed);
        if let Some(task) = who.task().filter(|_| self.enabled && freed > 0) {
            if detailed {
                self.sampled_spiller = Some(task);
            }
            let met_ceiling = self.has_ceiling && !detailed;
            let notes = self.notes(task);
            (notes.spills, notes.refused, notes.turned_down) = (notes.spills + 1, false, false);
            notes.met_ceiling |= met_ceiling;
            add(&mut notes.spilled_bytes, freed);
            if notes.spills == 1 {
                notes.spiller = who.name().map(|name| shorten(name));
            }
        }
    }

    #[inline]
    pub fn fell_short(&mut self, why: &Explanation) {
        let incident = match why.outcome {
            Outcome::Short => Incident::ShortGrant,
            Outcome::Refused => Incident::Refusal,
            Outcome::TimedOut => Incident::TimeOut,
            Outcome::SteppedAside => Incident::StepAside,
        };
        let detailed = self.event(incident, &why.who, why.asked);
        if detailed {
            self.sample_shortfall(why);
        }
        if let Some(task) = why.who.task().filter(|_| self.enabled) {
            self.note_circumstances(task, why);
        }
        // The ledger forgets a consumer's explanation when the consumer is freed, which a failing
        // task does before its host hears of the failure.
        if let Who::Consumer { task, .. } = why.who
            && let Some(notes) = self.tasks.get_mut(task).filter(|it| it.label.is_some())
        {
            // A consumer that can spill may do so by itself when refused, and go on.
            notes.refused = why.outcome != Outcome::Short && !asker_can_spill(why);
            if notes.refused || detailed || notes.shortfall.is_none() {
                notes.shortfall = Some(Box::new(why.clone()));
            }
        }
    }

    /// Keeps what the task's figures will not tell of a shortfall.
    #[inline]
    fn note_circumstances(&mut self, task: i64, why: &Explanation) {
        let turned_down = why.outcome != Outcome::Short && !asker_can_spill(why);
        let met_ceiling = matches!(why.pressure.limit, Limit::Process { .. });
        if !(turned_down || met_ceiling || why.pressure.owners_used > 0) {
            return;
        }
        let notes = self.notes(task);
        notes.turned_down = turned_down;
        notes.met_ceiling |= met_ceiling;
        if notes.owners_bytes != why.pressure.owners_used {
            notes.owners_bytes = why.pressure.owners_used;
            let owner = why.holders.largest.iter().find(|it| matches!(it.who, Who::Owner { .. }));
            notes.owner = owner.and_then(|it| it.who.name()).map(|name| shorten(name));
        }
    }

    /// A request that a spill satisfies leaves no shortfall, so only this tells why it spilled.
    pub fn note_ceiling(&mut self, has_ceiling: bool) {
        self.has_ceiling = has_ceiling;
        if let Some(notes) = self.sampled_spiller.take().and_then(|it| self.tasks.get_mut(it)) {
            notes.met_ceiling |= has_ceiling;
        }
    }

    /// Frees all that was recorded, and records no more.
    pub fn close(&mut self) {
        *self = Journal::new(false, self.room);
    }

    pub fn task_failed(&mut self, task: i64) {
        self.event(Incident::Failure, &Who::Task { task }, 0);
        let notes = self.notes(task);
        notes.cut_short = true;
        notes.failure.get_or_insert_default().at = now();
    }

    pub fn task_ended(&mut self, task: i64, figures: &TaskFigures) {
        let notes = self.tasks.remove(task).unwrap_or_default();
        if self.enabled && (figures.need > 0 || notes.failure.is_some()) {
            // A host may end millions of unlabelled tasks a second. They go by the last tick.
            if notes.label.is_some() || self.now == 0 {
                self.now = now();
            }
            let history = self.history.get_or_insert_default();
            count_task(&mut history.ended, task, figures, &notes, self.room, self.now, true);
            history.ended.forget_dullest();
        }
    }

    pub fn label(&mut self, task: i64, label: TaskLabel) -> Result<()> {
        self.tasks.label(task, label)?.started = Some(now());
        Ok(())
    }

    pub fn note_operator(&mut self, task: i64, operator: Operator<'_>) {
        self.notes(task).note(operator);
    }

    /// The notes on a task, which begin now if there are none.
    pub(super) fn notes(&mut self, task: i64) -> &mut TaskNotes {
        // A sweep needs the ledger, and so comes with the next sample.
        self.sample_due |= self.tasks.is_sweep_due();
        self.tasks.get_or_add(task)
    }

    /// If that is due, drops the old notes of tasks that have no label and are not live.
    pub fn sweep(&mut self, is_live: impl FnMut(i64) -> bool) {
        if self.tasks.is_sweep_due() {
            self.tasks.sweep(is_live);
        }
    }

    pub(super) fn known(&self, task: i64) -> Option<&TaskNotes> {
        self.tasks.get(task)
    }

    #[cold]
    fn mark(&mut self, incident: Incident, who: &Who, amount: u64) {
        (self.now, self.sample_due) = (now(), true);
        let tally = &mut self.tallies[incident as usize];
        (tally.detailed, tally.since) = (tally.detailed + 1, self.now);
        let holder = Some(self.holder(who));
        self.push_mark(incident, Mark { at: self.now, until: self.now, count: 1, amount, holder });
    }

    fn push_mark(&mut self, incident: Incident, mark: Mark) {
        let marks = &mut self.history.get_or_insert_default().marks[incident as usize];
        marks.push(mark, marks_for(SAMPLES));
    }

    /// A shortfall is often a peak, and is over before the lock is left.
    #[cold]
    fn sample_shortfall(&mut self, why: &Explanation) {
        let mut moment = Moment::new(why.pressure.storage_used, why.pressure.execution_used, 0);
        why.holders.largest.iter().for_each(|holder| moment.offer(&holder.who, holder.bytes));
        self.push_sample(moment);
    }

    fn holder(&self, who: &Who) -> Holder {
        let name = who.name().map(|name| shorten(name));
        let Some(task) = who.task() else {
            return Holder { name, ..Holder::default() };
        };
        let unlabelled = TaskNotes::default();
        let notes = self.known(task).unwrap_or(&unlabelled);
        notes.holder(task, name.or_else(|| Some(notes.largest(|it| it.bytes)?.name.clone())))
    }

    /// Records a moment, or with `None` passes over the sample that an event has asked for.
    pub fn sample(&mut self, moment: Option<Moment>) {
        self.sample_due = false;
        if let Some(moment) = moment.filter(|_| self.enabled) {
            self.now = now();
            self.push_sample(moment);
        }
    }

    fn push_sample(&mut self, Moment { storage, execution, execution_peak, largest }: Moment) {
        // A new record shows a peak that came and went between two samples.
        let record = if execution_peak > self.peak_seen { execution_peak } else { 0 };
        self.peak_seen = self.peak_seen.max(execution_peak);
        self.room.cached = storage;
        let holding =
            |(who, bytes): &(Who, u64)| Holding { holder: self.holder(who), bytes: *bytes };
        let sample = Sample {
            at: self.now,
            until: self.now,
            size: self.room.size,
            storage,
            execution,
            peak: storage.saturating_add(execution).max(record),
            holdings: largest.iter().map(holding).collect(),
        };
        let history = self.history.get_or_insert_default();
        sample.holdings.iter().for_each(|holding| history.note_holding(holding));
        history.samples.push(sample, SAMPLES);
    }

    /// Turns the tallies into marks, so that the next events are recorded in detail again.
    pub fn close_tallies(&mut self) {
        for (incident, tally) in Incident::ALL.into_iter().zip(std::mem::take(&mut self.tallies)) {
            if self.enabled && (tally.count > 0 || tally.amount > 0) {
                let (Tally { since, count, amount, .. }, until) = (tally, now());
                let at = if since == 0 { until } else { since };
                self.push_mark(incident, Mark { at, until, count, amount, holder: None });
            }
        }
    }

    /// Takes what has been recorded since the last call, with the tasks that are `running`.
    pub(super) fn take(&mut self, mut running: Vec<(i64, TaskFigures)>) -> ModeHistory {
        // A task whose heap ran out may never have asked this ledger for anything.
        let failed = self.tasks.iter().filter(|(_, notes)| notes.failure.is_some());
        let mut unlisted: BTreeSet<i64> = failed.map(|(task, _)| task).collect();
        running.iter().for_each(|(task, _)| _ = unlisted.remove(task));
        running.extend(unlisted.into_iter().map(|task| (task, TaskFigures::default())));
        let mut history = self.history.take().map_or_else(ModeHistory::default, |it| *it);
        let unlabelled = TaskNotes::default();
        for (task, figures) in running.iter().filter(|_| self.enabled) {
            let notes = self.known(*task).unwrap_or(&unlabelled);
            if figures.need > 0 || notes.failure.is_some() {
                count_task(&mut history.running, *task, figures, notes, self.room, self.now, false);
            }
        }
        history
    }
}
