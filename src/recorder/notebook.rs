//! The notes on the tasks that have not ended.
//!
//! Those of a task that has a label, or that the ledger knows, are kept until its end. But a host
//! need not end its tasks, so the others are swept from time to time.

use super::labels::{TaskLabel, TaskNotes};
use crate::error::{Error, Result};
use crate::limits::MAX_LABELLED_TASKS;
use crate::map::{self, Map};

/// The least number of tasks that get notes between two sweeps.
const BETWEEN_SWEEPS: usize = 2048;

#[derive(Default)]
pub(super) struct Notebook {
    /// With each task's notes, whether they began since the last sweep. That spares them once,
    /// because a task that has let go of its bytes may be about to end.
    tasks: Map<i64, (TaskNotes, bool)>,
    labelled: usize,
    added_since_sweep: usize,
}

impl Notebook {
    pub fn get(&self, task: i64) -> Option<&TaskNotes> {
        self.tasks.get(&task).map(|(notes, _)| notes)
    }

    pub fn get_mut(&mut self, task: i64) -> Option<&mut TaskNotes> {
        self.tasks.get_mut(&task).map(|(notes, _)| notes)
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &TaskNotes)> {
        self.tasks.iter().map(|(task, (notes, _))| (*task, notes))
    }

    pub fn get_or_add(&mut self, task: i64) -> &mut TaskNotes {
        let add = || {
            self.added_since_sweep += 1;
            (TaskNotes::default(), true)
        };
        &mut self.tasks.entry(task).or_insert_with(add).0
    }

    pub fn label(&mut self, task: i64, label: TaskLabel) -> Result<&mut TaskNotes> {
        if self.get(task).is_none_or(|notes| notes.label.is_none()) {
            let what = "the labelled tasks that have not ended";
            Error::check_limit(what, self.labelled as u64 + 1, MAX_LABELLED_TASKS as u64)?;
            self.labelled += 1;
        }
        let notes = self.get_or_add(task);
        notes.label = Some(label);
        Ok(notes)
    }

    pub fn remove(&mut self, task: i64) -> Option<TaskNotes> {
        let (notes, _) = map::remove(&mut self.tasks, &task)?;
        self.labelled -= usize::from(notes.label.is_some());
        Some(notes)
    }

    /// A sweep visits all notes, so it waits until a good part of them may be new.
    pub fn is_sweep_due(&self) -> bool {
        self.added_since_sweep >= BETWEEN_SWEEPS.max(self.tasks.len() / 2)
    }

    pub fn sweep(&mut self, mut is_live: impl FnMut(i64) -> bool) {
        self.added_since_sweep = 0;
        self.tasks.retain(|task, (notes, is_new)| {
            std::mem::take(is_new) || notes.label.is_some() || is_live(*task)
        });
        map::trim(&mut self.tasks);
    }
}
