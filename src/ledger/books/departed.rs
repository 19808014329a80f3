//! What is remembered of tasks that hold nothing and are no longer in the table.
//!
//! A cancel or an interrupt lasts until its task's release, so none is forgotten. But it may come
//! after the task's end, and then no release follows. So each costs only a bit, among neighbours.
//!
//! A retired task stays retired for good, and only the latest are remembered by id. Of older ones
//! only the range of their ids is kept, which is enough for a host whose ids rise: a task in that
//! range that is still running was opened, and so is in the table.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::task::Status;
use crate::error::{Error, Result};
use crate::limits::{MAX_STOPPED_TASKS, REMEMBERED_TASKS};
use crate::map::{self, Map};
use crate::mode::PerMode;

#[derive(Default)]
pub(crate) struct Departed {
    interrupted: IdSet,
    cancelled: IdSet,
    newly_retired: Map<i64, ()>,
    earlier_retired: Map<i64, ()>,
    long_retired: Option<RangeInclusive<i64>>,
    /// The latest tasks that stepped aside. Ids rise, so the first is the one to forget.
    stepped_aside: BTreeMap<i64, EarlierRun>,
}

/// What a task that stepped aside leaves to its rerun.
#[derive(Clone, Copy)]
pub(crate) struct EarlierRun {
    pub age: Option<u64>,
    pub needs: PerMode<u64>,
}

impl Departed {
    pub fn status(&self, task: i64) -> Status {
        if self.cancelled.contains(task) {
            Status::Cancelled
        } else if self.interrupted.contains(task) {
            Status::Interrupted
        } else if self.newly_retired.contains_key(&task)
            || self.earlier_retired.contains_key(&task)
            || self.long_retired.as_ref().is_some_and(|ids| ids.contains(&task))
        {
            Status::Retired
        } else {
            Status::Running
        }
    }

    /// Cancels or interrupts a task, unless remembering that would pass the limit.
    pub fn restrict(&mut self, task: i64, status: Status) -> Result<()> {
        let (sets, before) = ([&self.interrupted, &self.cancelled], self.status(task));
        if before == Status::Running && !sets.iter().any(|it| it.has_word_of(task)) {
            let words: usize = sets.iter().map(|it| it.0.len()).sum();
            let what = "the cancelled and interrupted tasks that were never released";
            Error::check_limit(what, words as u64 + 1, MAX_STOPPED_TASKS as u64)?;
        }
        if before < status {
            self.set(task, status);
        }
        Ok(())
    }

    pub fn keep_for_rerun(&mut self, task: i64, run: EarlierRun) {
        if self.stepped_aside.len() == REMEMBERED_TASKS {
            self.stepped_aside.pop_first();
        }
        self.stepped_aside.insert(task, run);
    }

    pub fn take_for_rerun(&mut self, task: i64) -> Option<EarlierRun> {
        self.stepped_aside.remove(&task)
    }

    pub fn set(&mut self, task: i64, status: Status) {
        self.interrupted.set(task, status == Status::Interrupted);
        self.cancelled.set(task, status == Status::Cancelled);
        map::remove(&mut self.earlier_retired, &task);
        if status != Status::Retired {
            map::remove(&mut self.newly_retired, &task);
            return;
        }
        if self.newly_retired.len() == REMEMBERED_TASKS {
            let newly = std::mem::take(&mut self.newly_retired);
            let forgotten = std::mem::replace(&mut self.earlier_retired, newly);
            // Negative ids are left to a host's own uses, which would otherwise widen the range.
            for task in forgotten.into_keys().filter(|task| *task >= 0) {
                let ids = self.long_retired.take().unwrap_or(task..=task);
                self.long_retired = Some(task.min(*ids.start())..=task.max(*ids.end()));
            }
        }
        self.newly_retired.insert(task, ());
    }
}

/// Ids as bits, with 64 neighbours to a word.
#[derive(Default)]
struct IdSet(Map<i64, u64>);

impl IdSet {
    fn word_and_bit(id: i64) -> (i64, u64) {
        (id >> 6, 1 << (id & 63))
    }

    fn has_word_of(&self, id: i64) -> bool {
        self.0.contains_key(&IdSet::word_and_bit(id).0)
    }

    fn contains(&self, id: i64) -> bool {
        let (word, bit) = IdSet::word_and_bit(id);
        self.0.get(&word).is_some_and(|bits| bits & bit != 0)
    }

    fn set(&mut self, id: i64, present: bool) {
        let (word, bit) = IdSet::word_and_bit(id);
        if present {
            *self.0.entry(word).or_default() |= bit;
        } else if let Some(bits) = self.0.get_mut(&word) {
            *bits &= !bit;
            if *bits == 0 {
                map::remove(&mut self.0, &word);
            }
        }
    }
}
