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
    /// The least that a task held when it had to step aside.
    smallest_aside: u64,
    /// The tasks that have grown, by age.
    growing: BTreeMap<u64, Growing>,
    /// When one of them was last seen that has made a required request.
    felt: Option<Time>,
}

/// A task's latest request.
#[derive(Clone, Copy)]
pub(super) struct Growth {
    pub task: TaskRef,
    pub held: u64,
    /// What the task needs at the least.
    pub need: u64,
    /// Whether it has made a required request.
    pub has_required: bool,
    /// Whether it has waited for so long that it keeps nothing from younger tasks.
    pub yields: bool,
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

    pub fn note_step_aside(&mut self, books: &Books, held: u64) {
        let began = books.latest_serial();
        let scarcity = self.scarcity.get_or_insert(Scarcity {
            began,
            smallest_aside: held,
            ..Scarcity::default()
        });
        (scarcity.felt, scarcity.smallest_aside) = (None, scarcity.smallest_aside.min(held));
    }

    pub fn smallest_aside(&self) -> u64 {
        self.scarcity.as_ref().map_or(0, |it| it.smallest_aside)
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    pub fn note_stall(&mut self) {
        self.is_stalled = true;
    }

    /// Notes a request of the task of this age.
    pub fn note_growth(&mut self, age: u64, latest: Growth) {
        let Some(scarcity) = &mut self.scarcity else {
            return;
        };
        let pause = |it: &Growing| match it.has_stopped {
            true => it.longest_pause.max(latest.time.saturating_sub(it.latest.time)),
            false => it.longest_pause,
        };
        let longest_pause = scarcity.growing.get(&age).map_or(Duration::ZERO, pause);
        scarcity.growing.insert(age, Growing { latest, longest_pause, has_stopped: false });
    }

    /// Notes what that task holds once its request is answered.
    #[inline]
    pub fn note_grant(&mut self, age: u64, held: u64) {
        if let Some(growing) = self.scarcity.as_mut().and_then(|it| it.growing.get_mut(&age)) {
            growing.latest.held = held;
        }
    }

    pub fn note_end(&mut self, age: u64) {
        self.scarcity.iter_mut().for_each(|it| _ = it.growing.remove(&age));
    }

    /// Notes what a task that has finished needed. A small one says nothing of the large ones.
    pub fn note_finished(&mut self, need: u64, is_small: bool) {
        self.is_stalled = false;
        self.recent.rotate_right(1);
        self.recent[0] = need;
        let mut sorted = self.recent;
        sorted.sort_unstable();
        self.typical = sorted[RECENT_TASKS / 2];
        if let Some(scarcity) = self.scarcity.as_mut().filter(|_| !is_small) {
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
            it.has_stopped |= pause >= Patience::before_growth_ends(it.longest_pause);
            pause < Patience::LONGEST_PAUSE
        });
        let is_felt = scarcity.growing.values().any(|it| it.latest.has_required);
        scarcity.felt = scarcity.felt.filter(|_| !is_felt);
        if now.saturating_sub(*scarcity.felt.get_or_insert(now)) >= Patience::SCARCITY {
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
        let most = books[at.mode].pools.most_for_one_task();
        let reserved = |(age, Growing { latest, has_stopped, .. }): (&u64, &Growing)| {
            // A task that is not open gets a new age whenever it has held nothing.
            let task = books.follow_task(latest.task).filter(|it| books[*it].age == *age)?;
            let held = books[HoldingIndex { task, ..at }].booked();
            // Of a task that has outgrown the others, only its end will tell.
            let expected = if latest.need > scarcity.need { most } else { scarcity.need.min(most) };
            // A hash table that doubles frees a third of what it held, and has not shrunk.
            let has_shrunk = held < latest.held - latest.held / 3;
            (!has_shrunk && !has_stopped && !latest.yields).then(|| expected.saturating_sub(held))
        };
        scarcity.growing.range(..task.age).filter_map(reserved).fold(0, u64::saturating_add)
    }
}
