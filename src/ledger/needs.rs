//! What recent tasks have needed in one mode, and what follows for the tasks that run now.
//!
//! If eight tasks each need 70% of the pool, seven step aside for the oldest. Were they then free to
//! take its next bytes, they would step aside again, many times over. So after a step aside memory
//! is *scarce*: what recent tasks needed is *reserved* for the oldest task that is still growing by
//! required requests, and the others run in the rest.

use std::collections::BTreeMap;

use super::books::{Books, HoldingIndex};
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
}

#[derive(Default)]
struct Scarcity {
    /// The books' serial number when it began. Tasks that ran then have taken their bytes already,
    /// and holding them back would save no restart.
    began: u64,
    /// What the tasks that grew needed in the end. It fades with each that needs less.
    need: u64,
    /// The growing tasks, by age.
    growing: BTreeMap<u64, Growth>,
    /// When a task last grew.
    latest: Option<Time>,
}

/// A task's latest required request.
#[derive(Clone, Copy)]
pub(super) struct Growth {
    pub at: HoldingIndex,
    pub held: u64,
    /// What the task needs at the least.
    pub need: u64,
    /// When the request was made or, while it sleeps, will be made again.
    pub time: Time,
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

    pub fn note_step_aside(&mut self, books: &Books) {
        let began = books.latest_serial();
        self.scarcity.get_or_insert(Scarcity { began, ..Scarcity::default() }).latest = None;
    }

    /// Notes that the task of this age grows, or with `None` that it has stopped.
    pub fn note_growth(&mut self, age: u64, growth: Option<Growth>) {
        match (&mut self.scarcity, growth) {
            (None, _) => {}
            (Some(scarcity), None) => _ = scarcity.growing.remove(&age),
            (Some(scarcity), Some(growth)) => {
                scarcity.latest = scarcity.latest.max(Some(growth.time));
                scarcity.growing.insert(age, growth);
            }
        }
    }

    /// Notes what a task that has finished needed. Of that, `required` was by required requests.
    pub fn note_finished(&mut self, need: u64, required: u64) {
        self.recent.rotate_right(1);
        self.recent[0] = need;
        let mut sorted = self.recent;
        sorted.sort_unstable();
        self.typical = sorted[RECENT_TASKS / 2];
        if let Some(scarcity) = self.scarcity.as_mut().filter(|_| required > 0) {
            scarcity.need = required.max(scarcity.need - scarcity.need / 4);
        }
    }

    /// Forgets the tasks that have stopped asking, and ends a scarcity that nobody feels any more.
    pub fn pass_time(&mut self, now: Time) {
        let Some(scarcity) = &mut self.scarcity else {
            return;
        };
        scarcity.growing.retain(|_, growth| now < growth.time.saturating_add(Patience::GROWTH));
        if now >= scarcity.latest.get_or_insert(now).saturating_add(Patience::SCARCITY) {
            self.scarcity = None;
        }
    }

    /// The bytes that are reserved for a task older than this one.
    #[inline]
    pub fn reserved_from(&self, at: HoldingIndex, books: &Books) -> u64 {
        let Some(scarcity) =
            self.scarcity.as_ref().filter(|it| books[at.task].started() > it.began)
        else {
            return 0;
        };
        let age = books[at.task].age;
        // A hash table that doubles frees a third of what it held, and has not shrunk.
        let grows = |it: &&Growth| books[it.at].booked() >= it.held - it.held / 3;
        scarcity.growing.range(..age).map(|(_, it)| it).find(grows).map_or(0, |oldest| {
            // Of a task that has outgrown the others, only its end will tell.
            let has_outgrown = oldest.need > scarcity.need;
            let expected = if has_outgrown { oldest.need.saturating_mul(2) } else { scarcity.need };
            let most = books[oldest.at.mode].pools.most_for_one_task();
            expected.min(most).saturating_sub(books[oldest.at].booked())
        })
    }
}
