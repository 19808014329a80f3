//! The requests that wait in one mode, oldest task first.
//!
//! A request is listed from its decision to wait until it decides again, woken or not. Both happen
//! under the manager's lock, so no release can fall between them unseen.

use std::collections::BTreeMap;
use std::task::Waker;

use super::books::{AccountRef, TaskRef};
use super::caller::Time;
use crate::policy::{Ask, Kept, Reach};
use crate::report::Who;

/// Orders waiters by the age of their task, and then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub age: u64,
    serial: u64,
}

pub(super) struct Waiter {
    pub who: Who,
    pub task: TaskRef,
    pub bytes: u64,
    pub cause: Cause,
    /// When its request first waited, and when it last went back to waiting.
    pub since: Time,
    pub listed: Time,
    /// Its thread, if the request comes from inside a callback.
    pub thread: Option<usize>,
    /// `None` while it sleeps.
    pub verdict: Option<Verdict>,
    pub waker: Option<Waker>,
}

#[derive(Clone, Copy)]
pub(super) enum Cause {
    /// It waits for other tasks to release.
    Tasks(Wish),
    /// It waits for another thread's eviction or spill, unless there is room for it before that ends.
    Callback(Room),
}

/// The room that would end a wait for a callback.
#[derive(Clone, Copy)]
pub(super) enum Room {
    Execution(AccountRef, Ask, Standing),
    Storage,
    NoneWould,
}

impl Waiter {
    pub fn wish(&self) -> Option<&Wish> {
        match &self.cause {
            Cause::Tasks(wish) => Some(wish),
            Cause::Callback(_) => None,
        }
    }
}

/// All that is needed to judge a sleeping request again.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub account: AccountRef,
    /// The whole request, because a sleeper has given back what it had found.
    pub ask: Ask,
    pub standing: Standing,
    /// What storage held when the request had evicted all that it could.
    pub unevicted: u64,
    /// Such a wait has no time-out, and makes nobody step aside.
    pub waits_as_in_spark: bool,
    /// The room that it waited for when it went to sleep, and what its task held then.
    pub awaited: u64,
    pub held: u64,
    /// Whether only overdue requests may pass it.
    pub bars_others: bool,
}

/// What a request's waiting so far has earned or cost it. `Patience` has the times.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Standing {
    pub overdue: bool,
    pub has_lost_hope: bool,
    /// It keeps no bytes from younger tasks.
    pub yields: bool,
    /// Its time is up, so it may take what is reserved for a growing task.
    pub passes_reserve: bool,
    /// It may take free bytes whoever has a claim on them.
    pub goes_ahead: bool,
}

/// What a woken request is told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    AskAgain,
    GoAhead,
    /// Stop waiting, to end a deadlock.
    GiveUp,
}

impl Wish {
    /// Whether its task may fail without the bytes.
    pub fn insists(&self) -> bool {
        self.ask.reach != Reach::Ordinary
    }

    /// Adds what it keeps from younger tasks. As in Spark, a wait for the floor keeps nothing.
    pub fn add_claim_to(&self, kept: &mut Kept) {
        if self.insists() && !self.standing.yields {
            kept.awaited = kept.awaited.saturating_add(self.awaited);
            let need = self.held.saturating_add(self.awaited);
            kept.need = if self.bars_others { u64::MAX } else { kept.need.max(need) };
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    listed: BTreeMap<Ticket, Waiter>,
    serials: u64,
    /// How many wait for bytes, and how many of those insist.
    wishing: usize,
    insisting: usize,
    /// Wakers are the host's code, so they are called, and dropped, after the lock is left.
    due: Vec<Waker>,
}

impl Queue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    #[inline]
    pub fn has_wishes(&self) -> bool {
        self.wishing > 0
    }

    #[inline]
    pub fn has_due_wakers(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Ticket, &Waiter)> {
        self.listed.iter().map(|(ticket, waiter)| (*ticket, waiter))
    }

    /// The requests that wait for bytes, woken or not.
    pub fn wishes(&self) -> impl Iterator<Item = (Ticket, &Waiter, &Wish)> {
        self.iter().filter_map(|(ticket, waiter)| Some((ticket, waiter, waiter.wish()?)))
    }

    fn insisting(&self) -> impl Iterator<Item = (Ticket, &Waiter, &Wish)> {
        self.wishes().filter(|(.., wish)| wish.insists()).take(self.insisting)
    }

    /// What older waiters keep from a task of this age.
    #[inline]
    pub fn kept_from(&self, age: u64) -> Kept {
        let mut kept = Kept::default();
        if self.insisting > 0 {
            let older = self.insisting().take_while(|(ticket, ..)| ticket.age < age);
            older.for_each(|(.., wish)| wish.add_claim_to(&mut kept));
        }
        kept
    }

    /// What the required requests of the task of this age wait for.
    pub fn required_by(&self, age: u64) -> u64 {
        let wishes = self.listed.range(Queue::tickets_of(age)).filter_map(|(_, it)| it.wish());
        let required = wishes.filter(|wish| wish.ask.reach == Reach::Required);
        required.fold(0, |sum, wish| sum.saturating_add(wish.awaited))
    }

    fn tickets_of(age: u64) -> std::ops::RangeInclusive<Ticket> {
        Ticket { age, serial: 0 }..=Ticket { age, serial: u64::MAX }
    }

    pub fn add(&mut self, age: u64, waiter: Waiter) -> Ticket {
        self.serials += 1;
        self.wishing += usize::from(waiter.wish().is_some());
        self.insisting += usize::from(waiter.wish().is_some_and(|wish| wish.insists()));
        let ticket = Ticket { age, serial: self.serials };
        self.listed.insert(ticket, waiter);
        ticket
    }

    pub fn remove(&mut self, ticket: Ticket) -> Waiter {
        let mut waiter = self.listed.remove(&ticket).expect("a request removes its waiter once");
        self.wishing -= usize::from(waiter.wish().is_some());
        self.insisting -= usize::from(waiter.wish().is_some_and(|wish| wish.insists()));
        self.due.extend(waiter.waker.take());
        waiter
    }

    /// The waiter with this ticket, unless it has been woken.
    pub fn sleeper(&mut self, ticket: Ticket) -> Option<&mut Waiter> {
        self.listed.get_mut(&ticket).filter(|waiter| waiter.verdict.is_none())
    }

    pub fn let_none_pass(&mut self, ticket: Ticket) {
        if let Some(Waiter { cause: Cause::Tasks(wish), .. }) = self.sleeper(ticket) {
            wish.bars_others = true;
        }
    }

    pub fn wake(&mut self, ticket: Ticket, verdict: Verdict) {
        if let Some(sleeper) = self.sleeper(ticket) {
            sleeper.verdict = Some(verdict);
            let waker = sleeper.waker.take();
            self.due.extend(waker);
        }
    }

    /// Wakes the requests of the task of this age, because something about it has changed.
    pub fn wake_task(&mut self, age: u64) {
        let tickets: Vec<_> = self.listed.range(Queue::tickets_of(age)).map(|it| *it.0).collect();
        tickets.into_iter().for_each(|ticket| self.wake(ticket, Verdict::AskAgain));
    }

    /// Wakes the requests that wait for other threads' evictions and spills. There is one at most
    /// for each thread, and only they can tell whether their wait is over.
    #[inline]
    pub fn wake_callback_waiters(&mut self) {
        if self.listed.len() > self.wishing {
            let waiters = self.iter().filter(|(_, waiter)| waiter.wish().is_none());
            let tickets: Vec<_> = waiters.map(|(ticket, _)| ticket).collect();
            tickets.into_iter().for_each(|ticket| self.wake(ticket, Verdict::AskAgain));
        }
    }

    pub fn take_due_wakers(&mut self) -> Vec<Waker> {
        std::mem::take(&mut self.due)
    }

    /// Wakes everyone for good, because the ledger has stopped.
    pub fn abandon(&mut self) {
        let listed = std::mem::take(&mut self.listed);
        self.due.extend(listed.into_values().filter_map(|waiter| waiter.waker));
    }
}
