//! What every request has in common: the steps that it asks the manager to take, how it sleeps,
//! and how it takes turns at the evictor.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::Ledger;
use super::account::{ConsumerHooks, GroupIndex};
use super::events::Event;
use super::waiters::{Cause, Ticket, Verdict, Waiter};
use crate::callback;
use crate::error::Result;
use crate::id::Id;
use crate::report::Who;

/// What the manager has to do for a request, with its lock left.
pub(crate) enum Step {
    /// Nothing more. The request has this many bytes.
    Done(u64),
    /// Sleep until the request is woken or its time is up.
    Wait,
    /// Take the host's storage lock. Keep it for as long as the next steps are evictions.
    LockStorage,
    /// Call the evictor. `block` needs the room, or else execution does.
    Evict {
        block: Option<u64>,
        bytes: u64,
    },
    Spill(SpillCall),
}

pub(crate) enum SpillCall {
    Consumer {
        hooks: Arc<dyn ConsumerHooks>,
        trigger: Option<Id>,
        bytes: u64,
    },
    /// Call the host's task spiller.
    Task {
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
    },
}

/// A request on the slow path. It is a value that can be left and resumed, so that its caller can
/// sleep wherever it likes.
pub(crate) trait Procedure: Send + Sync {
    /// Accounts for the last step, and decides the next. Anything may have changed meanwhile.
    ///
    /// After an error, or if a step fails, the manager calls `abandon`.
    fn next(&mut self, ledger: &mut Ledger, storage_locked: bool) -> Result<Step>;

    /// Ends the request with nothing new booked.
    fn abandon(&mut self, ledger: &mut Ledger);

    /// Whether the holder whose spill callback has just returned is gone.
    fn has_lost_spiller(&self, _: &Ledger) -> bool {
        false
    }

    fn waiting(&self) -> &Waiting;
}

/// A request's deadline, and its place among the waiters.
pub(crate) struct Waiting {
    timeout: Option<Duration>,
    /// The deadline counts from here. The clock is read only once a request has to wait.
    first_wait: Option<Instant>,
    /// When it first waited for another thread's eviction or spill.
    first_callback_wait: Option<Instant>,
    /// Set while it is listed. It sleeps until `until` at the latest.
    ticket: Option<Ticket>,
    until: Option<Instant>,
}

impl Waiting {
    pub(super) fn new(timeout: Option<Duration>) -> Waiting {
        Waiting { timeout, first_wait: None, first_callback_wait: None, ticket: None, until: None }
    }

    pub(super) fn first_wait(&self) -> Option<Instant> {
        self.first_wait
    }

    /// What is left of the deadline.
    pub(super) fn time_left(&self) -> Option<Duration> {
        let waited = self.first_wait.map_or(Duration::ZERO, |start| start.elapsed());
        self.timeout.map(|timeout| timeout.saturating_sub(waited))
    }
}

/// Who is about to wait, and for what.
pub(super) struct Sleep {
    pub who: Who,
    pub group: GroupIndex,
    pub cause: Cause,
    pub missing: u64,
    /// When to wake by itself, if that is before its deadline.
    pub limit: Option<Instant>,
}

/// How a request's evictions have gone. `evictions` explains claims and the turn.
#[derive(Default)]
pub(super) struct Evicting {
    /// Whether a call of the evictor is under way.
    pub in_callback: bool,
    /// Set once execution has planned an eviction. It then takes all the storage that is free.
    pub takes_all_free: bool,
    /// What its calls have freed, and it has not yet taken.
    pub freed: u64,
    /// Whether it has seen another thread's eviction.
    pub met_others: bool,
    turn: Turn,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Turn {
    #[default]
    NotWanted,
    Wanted,
    Held,
    Over,
}

impl Evicting {
    /// Asks for the turn if others may be why the request fell short. Returns whether it did.
    pub fn want_turn(&mut self) -> bool {
        let wanted = self.met_others && self.turn == Turn::NotWanted;
        if wanted {
            self.turn = Turn::Wanted;
        }
        wanted
    }

    pub fn wants_turn(&self) -> bool {
        matches!(self.turn, Turn::Wanted | Turn::Held)
    }
}

impl Ledger {
    /// Lists a request among the waiters. Returns `false` instead if its time is up.
    pub(super) fn sleep(&mut self, waiting: &mut Waiting, sleep: Sleep) -> bool {
        let Sleep { who, group, cause, missing, mut limit } = sleep;
        if waiting.timeout == Some(Duration::ZERO) {
            return false;
        }
        let now = Instant::now();
        if cause == Cause::Callback {
            limit = waiting.first_callback_wait.get_or_insert(now).checked_add(self.spill_wait);
        }
        let since = waiting.first_wait.unwrap_or(now);
        let deadline = waiting.timeout.and_then(|timeout| since.checked_add(timeout));
        waiting.until = deadline.into_iter().chain(limit).min();
        if waiting.until.is_some_and(|until| until <= now) {
            return false;
        }
        if waiting.first_wait.replace(since).is_none() {
            self.events.record(Event::WaitBegan { who: &who, bytes: missing });
        }
        if cause.needs_other_tasks() {
            self.accounts.update(group, |group| group.sleepers += 1);
        }
        let (age, held) = (self.accounts[group].age, self.accounts[group].booked);
        let (group, listed, verdict, waker) = (Some(group), now, None, None);
        let thread = callback::outermost().map(|_| callback::this_thread());
        let waiter = Waiter { who, group, cause, missing, since, listed, thread, verdict, waker };
        waiting.ticket = Some(self.waiters.add(age, held, waiter));
        true
    }

    /// Takes a request off the list of waiters, if it is on it, and returns what it was told.
    #[inline]
    pub(super) fn stop_waiting(&mut self, waiting: &mut Waiting) -> Option<(Cause, Verdict)> {
        let ticket = waiting.ticket.take()?;
        self.wake(ticket, Verdict::AskAgain);
        let waiter = self.waiters.remove(ticket);
        let nanos = waiter.listed.elapsed().as_nanos() as u64;
        self.events.record(Event::Slept { who: &waiter.who, nanos });
        if let Some(group) = waiter.group {
            let waited = &mut self.accounts[group].figures.wait_nanos;
            *waited = waited.saturating_add(nanos);
        }
        Some((waiter.cause, waiter.verdict?))
    }

    /// How much longer a request sleeps: zero if it has been woken, `Duration::MAX` if no time
    /// limits it.
    pub fn sleep_left(&mut self, waiting: &Waiting) -> Duration {
        if waiting.ticket.is_none_or(|ticket| self.waiters.get(ticket).verdict.is_some()) {
            return Duration::ZERO;
        }
        waiting.until.map_or(Duration::MAX, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Trades `waker` for the one that a sleeping request had.
    pub fn swap_waker(&mut self, waiting: &Waiting, waker: &mut Option<Waker>) {
        let waiter = waiting.ticket.map(|ticket| self.waiters.get(ticket));
        if let Some(waiter) = waiter.filter(|waiter| waiter.verdict.is_none()) {
            std::mem::swap(&mut waiter.waker, waker);
        }
    }

    /// Whether a request has to wait before it may evict: for the turn, which it then takes, and
    /// for the evictions that are under way.
    ///
    /// A request from inside a callback never waits, because it may be what the others wait for.
    pub(super) fn must_await_turn(&mut self, evicting: &mut Evicting) -> bool {
        if (!evicting.wants_turn() && !self.evictions.turn_taken) || callback::outermost().is_some()
        {
            return false;
        }
        if evicting.turn == Turn::Wanted && !self.evictions.turn_taken {
            (evicting.turn, self.evictions.turn_taken) = (Turn::Held, true);
        }
        evicting.turn != Turn::Held || self.evictions.any_on_other_threads()
    }

    #[inline]
    pub(super) fn end_turn(&mut self, evicting: &mut Evicting) {
        if evicting.turn == Turn::Held {
            self.evictions.turn_taken = false;
            self.wake_callback_waiters();
        }
        if evicting.wants_turn() {
            evicting.turn = Turn::Over;
        }
    }

    /// Registers a call of the evictor for `bytes`, on behalf of a request of `request` bytes.
    pub(super) fn begin_eviction(
        &mut self,
        evicting: &mut Evicting,
        block: Option<u64>,
        bytes: u64,
        request: u64,
    ) -> Step {
        evicting.in_callback = true;
        let for_execution = if block.is_none() { bytes } else { 0 };
        let target = self.pools.storage_used().saturating_sub(bytes);
        self.evictions.begin(for_execution, request, evicting.freed, target);
        Step::Evict { block, bytes }
    }

    /// What storage holds, and what it should hold when this thread's evictor returns.
    pub fn eviction_progress(&self) -> Option<(u64, u64)> {
        Some((self.pools.storage_used(), self.evictions.target()?))
    }

    /// Accounts for a call of the evictor. Returns whether to plan the eviction again: Spark calls
    /// its evictor once, but there no other thread can take the bytes that a request counted on.
    pub(super) fn end_eviction(&mut self, evicting: &mut Evicting, who: &Who) -> bool {
        evicting.in_callback = false;
        let done = self.evictions.end();
        self.events.record(Event::Evicted { who, freed: done.freed });
        self.wake_callback_waiters();
        evicting.freed = evicting.freed.saturating_add(done.freed);
        evicting.met_others |= done.overlapped;
        done.overlapped && (done.freed > 0 || done.reached_target)
    }
}
