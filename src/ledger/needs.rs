//! What recent tasks have needed in one mode, and what follows for the tasks that run now.
//!
//! If eight tasks each need 70% of the pool, seven step aside for the oldest. Were they then free to
//! take its next bytes, they would step aside again, many times over. So after a step aside memory
//! is *scarce*: what recent tasks needed is *reserved* for each task that is still growing, oldest
//! first, and younger ones run in the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use super::books::{Books, HoldingIndex, Task, TaskRef};
use super::caller::Time;
use crate::policy::Patience;

/// How many of the tasks that ended last decide what is typical.
const RECENT_TASKS: usize = 5;

#[derive(Default)]
pub(super) struct Needs {
    /// Newest first.
    recent: [u64; RECENT_TASKS],
    typical: u64,
    scarcity: Option<Scarcity>,
    /// Whether a task has been restarted at a time-out, and none has finished since.
    is_stalled: bool,
}

#[derive(Default)]
struct Scarcity {
    /// The books' serial number when it began. Tasks that ran then have taken their bytes already,
    /// and holding them back would save no restart.
    began: u64,
    /// What the tasks that grew needed in the end. It fades with each that needs less.
    need: u64,
    /// The tasks that have grown, by age.
    growing: BTreeMap<u64, Growing>,
    /// When a task last grew.
    latest: Option<Time>,
}

/// A task's latest request.
#[derive(Clone, Copy)]
pub(super) struct Growth {
    pub task: TaskRef,
    pub held: u64,
    /// What the task needs at the least.
    pub need: u64,
    /// When the request was made or, while it sleeps, will be made again.
    pub time: Time,
}

struct Growing {
    latest: Growth,
    /// The longest time between two of its requests.
    longest_pause: Duration,
    has_stopped: bool,
}

impl Needs {
    /// The median, which ignores the odd heavy task.
    pub fn typical(&self) -> u64 {
        self.typical
    }

    #[inline]
    pub fn is_scarce(&self) -> bool {
        self.scarcity.is_some()
    }

    /// Whether a task has started since memory became scarce.
    pub fn is_newcomer(&self, task: &Task) -> bool {
        self.scarcity.as_ref().is_some_and(|it| task.started() > it.began)
    }

    pub fn note_step_aside(&mut self, books: &Books) {
        let began = books.latest_serial();
        self.scarcity.get_or_insert(Scarcity { began, ..Scarcity::default() }).latest = None;
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    pub fn note_stall(&mut self) {
        self.is_stalled = true;
    }

    /// Notes that the task of this age grows, or with `None` that it has stopped.
    pub fn note_growth(&mut self, age: u64, growth: Option<Growth>) {
        match (&mut self.scarcity, growth) {
            (None, _) => {}
            (Some(scarcity), None) => _ = scarcity.growing.remove(&age),
            (Some(scarcity), Some(latest)) => {
                scarcity.latest = scarcity.latest.max(Some(latest.time));
                let pause = |it: &Growing| match it.has_stopped {
                    true => it.longest_pause.max(latest.time.saturating_sub(it.latest.time)),
                    false => it.longest_pause,
                };
                let longest_pause = scarcity.growing.get(&age).map_or(Duration::ZERO, pause);
                scarcity.growing.insert(age, Growing { latest, longest_pause, has_stopped: false });
            }
        }
    }

    /// Notes what a task that has finished needed. `required` says that it could not do with less.
    pub fn note_finished(&mut self, need: u64, required: bool) {
        self.is_stalled = false;
        self.recent.rotate_right(1);
        self.recent[0] = need;
        let mut sorted = self.recent;
        sorted.sort_unstable();
        self.typical = sorted[RECENT_TASKS / 2];
        if let Some(scarcity) = self.scarcity.as_mut().filter(|_| required) {
            scarcity.need = need.max(scarcity.need - scarcity.need / 4);
        }
    }

    /// Notes which tasks have stopped asking, and ends a scarcity that nobody feels any more.
    pub fn pass_time(&mut self, now: Time) {
        let Some(scarcity) = &mut self.scarcity else {
            return;
        };
        scarcity.growing.retain(|_, it| {
            let pause = now.saturating_sub(it.latest.time);
            it.has_stopped = pause >= Patience::before_growth_ends(it.longest_pause);
            pause < Patience::LONGEST_PAUSE
        });
        let latest = *scarcity.latest.get_or_insert(now);
        if scarcity.growing.is_empty() && now.saturating_sub(latest) >= Patience::SCARCITY {
            self.scarcity = None;
        }
    }

    /// The bytes that are reserved for the growing tasks that are older than this one.
    #[inline]
    pub fn reserved_from(&self, at: HoldingIndex, books: &Books) -> u64 {
        let task = &books[at.task];
        let Some(scarcity) = self.scarcity.as_ref().filter(|_| self.is_newcomer(task)) else {
            return 0;
        };
        let reserved = |Growing { latest, has_stopped, .. }: &Growing| {
            let task = books.follow_task(latest.task).filter(|_| !has_stopped)?;
            let held = books[HoldingIndex { task, ..at }].booked();
            // Of a task that has outgrown the others, only its end will tell.
            let has_outgrown = latest.need > scarcity.need;
            let expected = if has_outgrown { latest.need.saturating_mul(2) } else { scarcity.need };
            // A hash table that doubles frees a third of what it held, and has not shrunk.
            let has_shrunk = held < latest.held - latest.held / 3;
            (!has_shrunk).then(|| {
                expected.min(books[at.mode].pools.most_for_one_task()).saturating_sub(held)
            })
        };
        scarcity
            .growing
            .range(..task.age)
            .filter_map(|(_, it)| reserved(it))
            .fold(0, u64::saturating_add)
    }
}
