//! What one manager has recorded. Two histories merge into one of the same bounded size, so an
//! executor can send its history in pieces.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::add;
use super::holder::Holder;
use super::series::{Micros, Point, Series};
use super::stage::Stages;

/// The most samples that a history keeps of each mode, and of the process.
pub(super) const SAMPLES: usize = 512;

/// The most holders that a sample names.
pub(super) const HOLDERS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    /// In the order of `Mode::ALL`.
    pub modes: [ModeHistory; 2],
    pub process: Series<ProcessSample>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ModeHistory {
    pub samples: Series<Sample>,
    /// In the order of `Incident::ALL`.
    pub marks: [Series<Mark>; Incident::ALL.len()],
    /// The holders that held the most, largest first.
    pub largest: Vec<Holding>,
    /// The tasks that have ended.
    pub ended: Stages,
    /// The tasks that had not ended yet. A later history replaces these.
    pub running: Stages,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Holding {
    pub holder: Holder,
    pub bytes: u64,
}

/// One mode's memory from `at` until the next sample. A sample that stands for several moments
/// shows the one at which execution held the most.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sample {
    pub at: Micros,
    /// The last moment that it stands for.
    pub until: Micros,
    /// Both pools together.
    pub size: u64,
    pub storage: u64,
    pub execution: u64,
    /// The most that both pools held together at any of those moments.
    pub peak: u64,
    /// Largest first.
    pub holdings: Vec<Holding>,
}

/// The process as its container sees it. Of several moments it shows the fullest.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct ProcessSample {
    pub at: Micros,
    pub until: Micros,
    pub limit: Option<u64>,
    pub heap: u64,
    pub booked: u64,
    pub unbooked: u64,
}

/// The kinds of event, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Incident {
    Failure,
    StepAside,
    TimeOut,
    Refusal,
    Spill,
    Eviction,
    ShortGrant,
    Wait,
    RequiredGrant,
}

/// One or more events of one kind, from `at` to `until`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Mark {
    pub at: Micros,
    pub until: Micros,
    pub count: u64,
    /// Nanoseconds for waits, and bytes for the others.
    pub amount: u64,
    /// Whom the first of them concerned, if that was noted.
    pub holder: Option<Holder>,
}

impl History {
    /// Adds what the same manager recorded later.
    pub fn merge(&mut self, later: History, samples: usize) {
        for (mode, later) in self.modes.iter_mut().zip(later.modes) {
            mode.samples.merge(later.samples, samples);
            for (marks, later) in mode.marks.iter_mut().zip(later.marks) {
                marks.merge(later, marks_for(samples));
            }
            later.largest.iter().for_each(|holding| mode.note_holding(holding));
            mode.ended.merge_ended(later.ended);
            mode.running = later.running;
        }
        self.process.merge(later.process, samples);
    }

    pub fn thin(&mut self, samples: usize) {
        for mode in &mut self.modes {
            mode.samples.thin(samples);
            mode.marks.iter_mut().for_each(|marks| marks.thin(marks_for(samples)));
        }
        self.process.thin(samples);
    }

    /// The first and the last moment recorded.
    pub fn span(&self) -> Option<(Micros, Micros)> {
        let samples = || self.modes.iter().flat_map(|mode| mode.samples.points());
        Some((samples().map(|it| it.at).min()?, samples().map(|it| it.until).max()?))
    }

    /// The moment at which the process held the most.
    pub fn fullest_process(&self) -> Option<&ProcessSample> {
        self.process.points().iter().max_by_key(|sample| sample.total())
    }

    /// The events of one kind in both modes: how many, and their amount.
    pub fn total(&self, incident: Incident) -> (u64, u64) {
        let [on_heap, off_heap] = self.modes.each_ref().map(|mode| mode.total(incident));
        (on_heap.0.saturating_add(off_heap.0), on_heap.1.saturating_add(off_heap.1))
    }
}

/// The most marks of each kind in a history of so many samples.
pub(super) const fn marks_for(samples: usize) -> usize {
    samples / 4
}

impl ModeHistory {
    pub fn note_holding(&mut self, holding: &Holding) {
        // A host may name a task's direct bytes late, so the name does not tell holders apart.
        let same = |known: &&mut Holding| {
            let (old, new) = (&known.holder, &holding.holder);
            old.task == new.task && (old.name == new.name || old.name.is_none())
        };
        match self.largest.iter_mut().find(same) {
            Some(known) if known.bytes > holding.bytes => return,
            Some(known) => *known = holding.clone(),
            None => self.largest.push(holding.clone()),
        }
        self.largest.sort_by_key(|known| Reverse(known.bytes));
        self.largest.truncate(HOLDERS);
    }

    pub fn marks(&self, incident: Incident) -> &[Mark] {
        self.marks[incident as usize].points()
    }

    /// The events of one kind: how many, and their amount.
    pub fn total(&self, incident: Incident) -> (u64, u64) {
        self.marks(incident).iter().fold((0, 0), |(count, amount), mark| {
            (mark.count.saturating_add(count), mark.amount.saturating_add(amount))
        })
    }

    /// The highest value of one of the samples' figures.
    pub fn most(&self, figure: impl Fn(&Sample) -> u64) -> u64 {
        self.samples.points().iter().map(figure).max().unwrap_or(0)
    }
}

impl Sample {
    pub fn outweighs(&self, other: &Sample) -> bool {
        (self.execution, self.storage) > (other.execution, other.storage)
    }
}

impl Point for Sample {
    fn at(&self) -> Micros {
        self.at
    }

    fn absorb(&mut self, later: &Sample) {
        let (at, until, peak) = (self.at, self.until.max(later.until), self.peak.max(later.peak));
        if later.outweighs(self) {
            self.clone_from(later);
        }
        (self.at, self.until, self.peak) = (at, until, peak);
    }

    fn repeats(&self, earlier: &Sample) -> bool {
        let figures = |it: &Sample| (it.size, it.storage, it.execution, it.peak);
        figures(self) == figures(earlier) && self.holdings == earlier.holdings
    }
}

impl ProcessSample {
    pub fn total(&self) -> u64 {
        self.heap.saturating_add(self.booked).saturating_add(self.unbooked)
    }
}

impl Point for ProcessSample {
    fn at(&self) -> Micros {
        self.at
    }

    fn absorb(&mut self, later: &ProcessSample) {
        let fullest = if later.total() > self.total() { *later } else { *self };
        *self = ProcessSample { at: self.at, until: self.until.max(later.until), ..fullest };
    }
}

impl Point for Mark {
    fn at(&self) -> Micros {
        self.at
    }

    fn absorb(&mut self, later: &Mark) {
        self.until = self.until.max(later.until);
        add(&mut self.count, later.count);
        add(&mut self.amount, later.amount);
    }

    /// A mark with no events has only the time that earlier waits went on for.
    fn repeats(&self, _: &Mark) -> bool {
        self.count == 0
    }
}

impl Incident {
    pub const ALL: [Incident; 9] = [
        Incident::Failure,
        Incident::StepAside,
        Incident::TimeOut,
        Incident::Refusal,
        Incident::Spill,
        Incident::Eviction,
        Incident::ShortGrant,
        Incident::Wait,
        Incident::RequiredGrant,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Incident::Failure => "failure",
            Incident::StepAside => "step aside",
            Incident::TimeOut => "time-out",
            Incident::Refusal => "refusal",
            Incident::Spill => "spill",
            Incident::Eviction => "eviction",
            Incident::ShortGrant => "short grant",
            Incident::Wait => "wait",
            Incident::RequiredGrant => "required grant",
        }
    }
}
