//! Who gives way when waiting alone will not serve a request.
//!
//! **At once,** if the running tasks could not serve the oldest request even by ending. One that
//! waits as it would in Spark does not count. The mildest remedy is tried first:
//!
//! 1. A holder whose request fits the free bytes takes them, although they were kept for an older
//!    one. It may finish, and then releases more than it took.
//! 2. A holder that waits for its floor is granted short instead, which makes it spill.
//! 3. Younger holders step aside, the youngest first, and only those whose bytes are needed. Small
//!    ones go last, since their reruns may pass older tasks and take the same bytes again.
//! 4. If none can start again, a task past its share gives way, even the oldest: Spark would have
//!    failed that one, and served the others. Failing that, the youngest is refused.
//!
//! Example: three tasks hold 400 each of 1200 bytes, and each requires 100 more. The youngest is
//! told to step aside. Once it has freed its 400, the other two are served.
//!
//! **After a while,** a waiter makes running tasks step aside too. See `make_way_for`.

use std::cmp::Reverse;
use std::time::Duration;

use super::Ledger;
use super::books::{Aside, HoldingIndex, TaskIndex};
use super::caller::Time;
use super::queue::{Ticket, Verdict, Wish};
use crate::mode::{Mode, PerMode};
use crate::policy::{Claims, Kept, bounds, needed};

/// A request that only other tasks can serve.
#[derive(Clone, Copy)]
struct Sleeper {
    ticket: Ticket,
    at: HoldingIndex,
    wish: Wish,
    /// What other tasks must release for it, were no bytes kept for older ones.
    lacks: u64,
}

/// A request that is about to sleep again.
pub(super) struct Plea {
    pub at: HoldingIndex,
    pub lacks: u64,
    /// Whether its task may fail without the bytes, and whether they are within its share.
    pub insists: bool,
    pub is_within_share: bool,
    pub since: Time,
    pub waited: Duration,
    pub has_timed_out: bool,
}

impl Ledger {
    /// Applies one remedy, if one is called for. Returns whether it did.
    pub(super) fn end_deadlock(&mut self) -> bool {
        let oldest = Mode::ALL.map(|mode| {
            let mut wishes = self.queues[mode].wishes();
            wishes.find(|(.., wish)| !wish.waits_as_in_spark).map(|(ticket, ..)| (mode, ticket))
        });
        if oldest == [None, None] {
            return false;
        }
        let sleepers = self.sleepers();
        let running = self.held_beside(&sleepers);
        let is_oldest = |it: &&Sleeper| oldest.contains(&Some((it.at.mode, it.ticket)));
        let is_stuck = |it: &&Sleeper| {
            it.lacks.max(1) > running[it.at.mode].saturating_sub(self.leases[it.at.mode].width())
        };
        let stuck: Vec<_> = sleepers.iter().filter(is_oldest).filter(is_stuck).collect();
        stuck.iter().for_each(|it| self.leases[it.at.mode].set_margin(None));
        if !stuck.is_empty() && self.leases.iter().any(|leases| !leases.is_empty()) {
            self.close_all_leases();
            return self.end_deadlock();
        }
        if stuck.is_empty() || self.is_any_callback_awake() {
            return false;
        }
        // A milder remedy in one mode may end the wait in the other.
        let mut unserved = Vec::new();
        stuck.into_iter().any(|it| {
            self.let_one_go_ahead(it, &sleepers) || self.give_way(it, &sleepers, &mut unserved)
        }) || unserved.iter().any(|(stuck, holders)| self.blame_one(stuck, holders))
    }

    /// The requests of the tasks that will release nothing until one of them is served, oldest first.
    fn sleepers(&self) -> Vec<Sleeper> {
        let (mut sleepers, mut awake) = (Vec::new(), Vec::new());
        for mode in Mode::ALL {
            let pools = self.books[mode].pools.without_ceiling();
            for (ticket, waiter, wish) in self.queues[mode].wishes() {
                let claims = self.callbacks[mode].claims_against(waiter.thread);
                let view = self.sleepers_view(wish, claims, Kept::default());
                let evictable = self.evictable_for(wish, mode).min(pools.evictable(true));
                let awaited = view.map_or(0, |it| bounds(&it, &wish.ask).awaited());
                let wanted = awaited.max(wish.awaited).saturating_add(pools.overdraft());
                let lacks = wanted.saturating_sub(pools.free(claims) + evictable);
                // Its own task's spillers may yet serve it.
                let is_asleep = view.is_some_and(|it| it.hoped_for < lacks.max(1));
                match self.books.follow_task(waiter.task) {
                    Some(task) if is_asleep && waiter.verdict.is_none() => {
                        let at = HoldingIndex { task, mode };
                        sleepers.push(Sleeper { ticket, at, wish: *wish, lacks });
                    }
                    _ => awake.push(ticket.age),
                }
            }
        }
        sleepers.retain(|it| !awake.contains(&it.ticket.age));
        sleepers.sort_by_key(|it| it.ticket.age);
        sleepers
    }

    /// What the tasks hold that have none of these requests.
    fn held_beside(&self, sleepers: &[Sleeper]) -> PerMode<u64> {
        PerMode::new(|mode| {
            let tasks = sleepers.chunk_by(|one, next| one.at.task == next.at.task);
            let asleep: u64 = tasks.map(|it| self.held(it[0].at.task, mode)).sum();
            self.books[mode].pools.held_by_tasks() - asleep
        })
    }

    fn held(&self, task: TaskIndex, mode: Mode) -> u64 {
        self.books[HoldingIndex { task, mode }].booked()
    }

    /// A callback may yet release something, unless it sleeps in a request of its own.
    fn is_any_callback_awake(&self) -> bool {
        let is_asleep = |thread| {
            let mut waiters = self.queues.iter().flat_map(|queue| queue.wishes());
            waiters.any(|(_, it, _)| it.thread == Some(thread) && it.verdict.is_none())
        };
        !self.callbacks.iter().flat_map(|it| it.threads()).all(is_asleep)
    }

    fn let_one_go_ahead(&mut self, stuck: &Sleeper, sleepers: &[Sleeper]) -> bool {
        let holders = sleepers.iter().filter(|it| self.held(it.at.task, stuck.at.mode) > 0);
        for Sleeper { ticket, at, mut wish, .. } in holders.copied().collect::<Vec<_>>() {
            wish.standing.goes_ahead = true;
            let view = self.sleepers_view(&wish, Claims::default(), Kept::default());
            let view = view.map(|it| it.reclaimed(&wish.ask, self.evictable_for(&wish, at.mode)));
            if view.is_some_and(|view| !bounds(&view, &wish.ask).waits()) {
                self.queues[at.mode].wake(ticket, Verdict::GoAhead);
                return true;
            }
        }
        false
    }

    /// If no younger task can give way, this adds `stuck` to `unserved`, with the holders in its way.
    fn give_way(
        &mut self,
        stuck: &Sleeper,
        sleepers: &[Sleeper],
        unserved: &mut Vec<(Sleeper, Vec<Sleeper>)>,
    ) -> bool {
        // A sleeper that the running tasks can serve will run, and release, in its turn.
        let (mut left, mode) = (sleepers.to_vec(), stuck.at.mode);
        let coming = loop {
            let coming = self.held_beside(&left);
            match left.iter().find(|it| it.lacks <= coming[it.at.mode]).map(|it| it.at.task) {
                Some(task) if task == stuck.at.task => return false,
                Some(task) => left.retain(|it| it.at.task != task),
                None => break coming[mode],
            }
        };
        left.retain(|it| it.at.task != stuck.at.task && self.held(it.at.task, mode) > 0);
        if let Some(makes_do) = left.iter().chain([stuck]).find(|it| !it.wish.insists()) {
            self.queues[makes_do.at.mode].wake(makes_do.ticket, Verdict::GiveUp);
            return true;
        }

        let can_go =
            |it: &&Sleeper| it.ticket.age > stuck.ticket.age && self.books[it.at.task].restartable;
        let holding = |it: &Sleeper| (it.at.task, self.held(it.at.task, mode));
        let mut holders: Vec<_> = left.iter().rev().filter(can_go).map(holding).collect();
        holders.dedup();
        holders.sort_by_key(|(_, held)| *held < self.books[mode].pools.small());
        // Even too few may help, by ending their pins or by serving another. But that is tried once.
        let has_not_tried =
            |it: &&(TaskIndex, u64)| !self.needs[mode].is_newcomer(&self.books[it.0]);
        let youngest = || holders.iter().find(has_not_tried).map(|it| vec![it.0]);
        let Some(mut aside) = needed(&holders, stuck.lacks - coming).or_else(youngest) else {
            unserved.push((*stuck, left));
            return false;
        };
        // Counting on the running tasks is also tried only once: they may be waiting for the victim.
        if aside.iter().any(|it| self.needs[mode].is_newcomer(&self.books[*it])) {
            let Some(enough) = needed(&holders, stuck.lacks) else {
                return false;
            };
            aside = enough;
        }
        // What they free must not go to their own reruns, however little those ask for at first.
        self.queues[mode].let_none_pass(stuck.ticket);
        aside.into_iter().for_each(|task| self.tell_to_step_aside(HoldingIndex { task, mode }));
        true
    }

    /// The last remedy, when no younger task can step aside for `stuck`.
    fn blame_one(&mut self, stuck: &Sleeper, holders: &[Sleeper]) -> bool {
        let past_share = |it: &Sleeper| self.books.past_share(it.at) > 0;
        let outgrows_share =
            |it: &Sleeper| it.wish.held.saturating_add(it.wish.awaited) > self.books.share(it.at);
        let other = holders.iter().filter(|it| !self.books[it.at.task].restartable);
        let other = other.max_by_key(|it| (past_share(it), outgrows_share(it), it.ticket.age));
        let other_is_greedy = other.is_some_and(outgrows_share);
        let is_blocked = |it: &&Sleeper| self.held(stuck.at.task, it.at.mode) > 0;
        // An older task is among the holders if it waits as it would in Spark.
        let older = holders.iter().filter(is_blocked).find(|it| it.ticket.age < stuck.ticket.age);
        let blocked = other.filter(|it| past_share(stuck) && is_blocked(it));
        let blocked = blocked.or(older.filter(|_| !other_is_greedy));

        if let Some(blocked) = blocked.filter(|_| self.books[stuck.at.task].restartable) {
            self.books[stuck.at.task].has_lost_its_place = true;
            self.tell_to_step_aside(HoldingIndex { mode: blocked.at.mode, ..stuck.at });
            return true;
        }
        let Some(refused) = blocked.filter(|_| !other_is_greedy).map(|_| stuck).or(other) else {
            return false;
        };
        self.books[refused.at].figures.could_not_step_aside = true;
        self.queues[refused.at.mode].wake(refused.ticket, Verdict::GiveUp);
        true
    }

    /// Makes tasks step aside for a request that has waited as long as they had run, if their bytes
    /// would serve it. Returns whether it did.
    ///
    /// Borrowers go first, for a request within its share. Younger tasks follow, for one that
    /// insists. When that has timed out, older ones that are running go too, and lose their place:
    /// they may be waiting for a younger one, outside the ledger. The oldest holder is spared unless
    /// several tasks wait, and is spared again until some task has finished.
    pub(super) fn make_way_for(&mut self, plea: &Plea) -> bool {
        let (books, patience, mode) = (&self.books, self.settings.patience, plea.at.mode);
        if plea.waited < patience.before_restart(Duration::ZERO) {
            return false;
        }
        let holders = || books.active(mode).filter(|at| books[*at].booked() > 0);
        let leaving = holders().filter(|at| books[at.task].aside != Aside::No);
        let lacks = plea.lacks.saturating_sub(leaving.map(|at| books[at].booked()).sum());
        let (age, oldest) = (books[plea.at.task].age, holders().map(|at| books[at.task].age).min());
        let others_wait =
            self.queues.iter().flat_map(|it| it.wishes()).any(|(it, ..)| it.age != age);
        let spares_oldest = !others_wait || self.needs[mode].is_stalled();
        let is_borrower = |at: HoldingIndex| {
            let loan = books[at].loan;
            plea.is_within_share && loan.taken && !loan.required && books.past_share(at) > 0
        };
        let may_go = |at: &HoldingIndex| {
            let task = &books[at.task];
            let is_spared = Some(task.age) == oldest && spares_oldest;
            let is_stalled = plea.has_timed_out && !task.has_requests() && !is_spared;
            let is_outranked = task.age > age || is_stalled;
            let is_able = *at != plea.at && task.restartable && task.aside == Aside::No;
            is_able && (is_borrower(*at) || (plea.insists && is_outranked))
        };
        let mut able: Vec<_> =
            holders().filter(may_go).map(|at| (at, books[at].booked())).collect();
        let small = books[mode].pools.small();
        able.sort_by_key(|(at, held)| {
            Reverse((is_borrower(*at), *held >= small, books[at.task].age))
        });

        let has_had_its_time = |at: &HoldingIndex| {
            plea.waited >= patience.before_restart(plea.since.saturating_sub(books[at.task].began))
        };
        let chosen = needed(&able, lacks).filter(|it| lacks > 0 && it.iter().all(has_had_its_time));
        for &at in chosen.iter().flatten() {
            if plea.has_timed_out && self.books[at.task].age < age {
                self.books[at.task].has_lost_its_place = true;
                self.needs[mode].note_stall();
            }
            self.tell_to_step_aside(at);
        }
        chosen.is_some()
    }

    /// Its host hears of that from a request of the task, waiting or new, or from `check_step_aside`.
    fn tell_to_step_aside(&mut self, at: HoldingIndex) {
        self.books[at.task].aside = Aside::Told(at.mode);
        self.needs[at.mode].note_step_aside(&self.books, self.books[at].booked());
        self.close_all_leases();
        self.wake_task(at.task);
    }

    pub(super) fn wake_task(&mut self, task: TaskIndex) {
        if self.books[task].has_requests() {
            let age = self.books[task].age;
            self.queues.each_mut().into_iter().for_each(|queue| queue.wake_task(age));
        }
    }

    /// Whether the task is to step aside now. An order lapses once nobody waits for its bytes.
    pub(super) fn hears_of_step_aside(&mut self, task: TaskIndex) -> bool {
        if let Aside::Told(mode) = self.books[task].aside {
            let is_wanted = self.held(task, mode) > 0 && self.queues[mode].has_wishes();
            self.books[task].aside = if is_wanted { Aside::Heard } else { Aside::No };
        }
        self.books[task].aside == Aside::Heard
    }
}
