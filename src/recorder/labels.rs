//! What a host tells the recorder about its tasks, so that holders have names that users know.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use super::holder::Holder;
use super::series::Micros;
use super::stage::Failure;
use crate::report::Explanation;
use crate::size::Size;

/// The most characters kept of a host's text.
const TEXT_LENGTH: usize = 200;

/// The most operators kept for a task. Beyond that, the least of them gives way.
const OPERATORS: usize = 16;

/// Where a task belongs in its application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskLabel {
    pub(super) stage: u32,
    pub(super) partition: u32,
    pub(super) partitions: u32,
    pub(super) sql_execution: Option<u64>,
    pub(super) description: Option<Arc<str>>,
}

impl TaskLabel {
    /// The label of the task that computes `partition`, one of the `partitions` of `stage`.
    pub fn new(stage: u32, partition: u32, partitions: u32) -> TaskLabel {
        TaskLabel { stage, partition, partitions, sql_execution: None, description: None }
    }

    /// Adds the id of the query that the stage is part of.
    pub fn sql_execution(self, id: u64) -> TaskLabel {
        TaskLabel { sql_execution: Some(id), ..self }
    }

    /// Adds the user's words for the job. The first 200 characters are kept.
    pub fn description(self, text: &str) -> TaskLabel {
        TaskLabel { description: (!text.is_empty()).then(|| shorten(text)), ..self }
    }
}

/// One of the host's own holders, which books as part of its task's direct bytes.
#[derive(Clone, Copy, Debug)]
pub struct Operator<'a> {
    /// What it is. The findings have advice of their own for a `hash join`.
    pub name: &'a str,
    /// What it holds now.
    pub bytes: u64,
    /// Whether it can give its memory up and go on.
    pub can_spill: bool,
}

/// What is known, in one mode, of a task that has not ended.
#[derive(Debug, Default)]
pub(super) struct TaskNotes {
    pub label: Option<TaskLabel>,
    pub started: Option<Micros>,
    pub operators: Vec<OperatorNote>,
    /// The first consumer that spilled.
    pub spiller: Option<Arc<str>>,
    pub spills: u64,
    pub spilled_bytes: u64,
    /// The latest shortfall of one of its consumers.
    pub shortfall: Option<Box<Explanation>>,
    /// Whether that was a refusal, and nothing has spilled since.
    pub refused: bool,
    /// Whether a holder that cannot spill was denied a request, and nothing has spilled since.
    pub turned_down: bool,
    /// Whether it spilled or fell short while the process's limit kept the pools below their size.
    pub met_ceiling: bool,
    /// What was held outside any task at its latest shortfall, and the largest such owner.
    pub owners_bytes: u64,
    pub owner: Option<Arc<str>>,
    /// Whether it failed or was killed, for whatever reason.
    pub cut_short: bool,
    /// Present if it failed for lack of memory.
    pub failure: Option<Box<Failure>>,
}

#[derive(Debug)]
pub(super) struct OperatorNote {
    pub name: Arc<str>,
    pub bytes: u64,
    pub peak: u64,
    pub can_spill: bool,
}

impl TaskNotes {
    pub fn note(&mut self, Operator { name, bytes, can_spill }: Operator<'_>) {
        let name = shorten(name);
        if let Some(known) = self.operators.iter_mut().find(|it| it.name == name) {
            (known.bytes, known.peak) = (bytes, known.peak.max(bytes));
            return;
        }
        self.operators.push(OperatorNote { name, bytes, peak: bytes, can_spill });
        if self.operators.len() > OPERATORS {
            // Those that still hold bytes are what an explanation has to name.
            let worth = |it: &OperatorNote| (it.bytes > 0, it.peak);
            let largest = self.operators.iter().map(|it| it.peak).max();
            let least = (0..=OPERATORS).min_by_key(|index| {
                let operator = &self.operators[*index];
                (Some(operator.peak) == largest, worth(operator))
            });
            self.operators.remove(least.unwrap_or(0));
        }
    }

    /// The operator that is largest by some measure.
    pub fn largest(&self, by: fn(&OperatorNote) -> u64) -> Option<&OperatorNote> {
        self.operators.iter().max_by_key(|it| by(it))
    }

    /// The name of its largest operator, or else of the consumer that was short, and whether that
    /// one can spill.
    pub fn main_consumer(&self) -> Option<(Arc<str>, bool)> {
        let short = || {
            let why = self.shortfall.as_deref()?;
            Some((shorten(why.who.name()?), !self.refused))
        };
        let operator = self.largest(|it| it.peak).map(|it| (it.name.clone(), it.can_spill));
        operator.or_else(short).or_else(|| Some((self.spiller.clone()?, true)))
    }

    pub fn holder(&self, task: i64, name: Option<Arc<str>>) -> Holder {
        let label = self.label.as_ref();
        let (stage, partition) = (label.map(|it| it.stage), label.map(|it| it.partition));
        Holder { name, task: Some(task), stage, partition }
    }
}

/// Continues a line that names the task. A host's texts are quoted, so that they stay text.
impl fmt::Display for TaskNotes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(label) = &self.label {
            write!(f, " (stage {}, partition {}", label.stage, label.partition)?;
            if let Some(id) = label.sql_execution {
                write!(f, ", SQL execution {id}")?;
            }
            if let Some(description) = &label.description {
                write!(f, ", {description:?}")?;
            }
            write!(f, ")")?;
        }
        let mut holding: Vec<_> = self.operators.iter().filter(|it| it.bytes > 0).collect();
        holding.sort_by_key(|it| Reverse(it.bytes));
        holding.iter().try_for_each(|OperatorNote { name, bytes, can_spill, .. }| {
            let limitation = if *can_spill { "" } else { ", cannot spill" };
            write!(f, "\n    {name:?}: {}{limitation}", Size(*bytes))
        })
    }
}

pub(super) fn asker_can_spill(why: &Explanation) -> bool {
    why.holders.largest.iter().any(|holder| holder.can_spill && holder.who == why.who)
}

/// A host's text, cut to a length that a thousand executors can afford to keep.
pub(super) fn shorten(text: &str) -> Arc<str> {
    match text.char_indices().nth(TEXT_LENGTH) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
