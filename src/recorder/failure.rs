//! What to tell of a task that has failed.

use std::fmt::Write;

use super::journal::Journal;
use super::labels::{TaskNotes, shorten};
use crate::report::Explanation;

/// What a host can tell of the reason for a task's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It did not get memory that it had asked the manager for.
    Pool,
    /// The Java heap ran out.
    Heap,
    /// The task was killed, or will start again.
    Killed,
    /// Anything else. A refusal of one of its consumers, with no spill since, still counts as
    /// [`Fault::Pool`].
    Unknown,
}

/// The most bytes kept of an explanation. Consumers' names can be long.
const KEPT_BYTES: usize = 4096;

impl Journal {
    /// The explanation that best accounts for a failure: a consumer's, or else `direct`.
    pub(crate) fn shortfall_of(
        &self,
        task: i64,
        direct: Option<Explanation>,
    ) -> Option<Explanation> {
        let of_consumer = self.known(task).and_then(|notes| notes.shortfall.as_deref().cloned());
        if self.was_refused(task) { of_consumer } else { direct.or(of_consumer) }
    }

    pub(crate) fn was_refused(&self, task: i64) -> bool {
        self.known(task).is_some_and(|notes| notes.refused)
    }

    pub(crate) fn note_cut_short(&mut self, task: i64) {
        self.notes(task).cut_short = true;
    }

    /// The text for a log. It adds to the ledger's explanation what the host said of each task.
    pub(crate) fn describe_failure(
        &self,
        task: i64,
        fault: Fault,
        error: &str,
        why: Option<&Explanation>,
    ) -> String {
        let reason = match fault {
            Fault::Heap => "because the Java heap ran out, whose objects the ledger does not book",
            Fault::Pool => "for lack of memory",
            Fault::Killed | Fault::Unknown => "after it had been short of memory",
        };
        let mut text = format!("Task {task} failed {reason}: {:?}", shorten(error));
        let mut tasks = vec![task];
        if let Some(why) = why {
            let _ = write!(text, "\n{why}");
            for other in why.holders.largest.iter().filter_map(|holder| holder.who.task()) {
                if !tasks.contains(&other) {
                    tasks.push(other);
                }
            }
        } else if fault == Fault::Pool {
            text += "\nThe ledger granted all that the task asked for, so its engine refused by a \
                     limit of its own, such as an operator's part of the task's share.";
        }
        let described = |notes: &&TaskNotes| notes.label.is_some() || !notes.operators.is_empty();
        let mut heading = "\nThese tasks are:";
        for task in tasks {
            if let Some(notes) = self.known(task).filter(described) {
                let _ = write!(text, "{}\n  task {task}{notes}", std::mem::take(&mut heading));
            }
        }
        text
    }

    /// Adds the details to a failure that the ledger has just recorded.
    pub(crate) fn detail_failure(&mut self, task: i64, fault: Fault, text: &str) {
        let failure = self.notes(task).failure.get_or_insert_default();
        failure.of_heap = fault == Fault::Heap;
        failure.explanation = shorten_explanation(text);
    }
}

pub(super) fn shorten_explanation(text: &str) -> String {
    text[..text.floor_char_boundary(KEPT_BYTES)].to_owned()
}
