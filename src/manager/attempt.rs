//! One execution request on the slow path: ask the pool, spill, wait, and ask again.
//!
//! It is a value that can be left and resumed, so that its caller can wait where it likes.

use std::time::{Duration, Instant};

use super::accounts::AccountId;
use super::book::Book;
use super::callback;
use super::spilling::Spilling;
use super::state::{Locked, State};
use super::waiting::{Cause, Ticket, Waiter};
use crate::error::{Error, Result};
use crate::ledger::{Claims, Decision, Reclaim};
use crate::limits::MAX_BYTES;
use crate::mode::Mode;
use crate::report::{Explanation, Outcome};

/// What a consumer's request accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// Whatever can be found, even nothing, as in Spark.
    Partial,
    /// All of it, or [`Error::Refused`] and nothing held.
    Whole,
    /// Memory that already exists. It takes what is free and books the rest as an overdraft,
    /// and never waits, spills or evicts.
    Force,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Goal {
    Acquire(Grant),
    /// Only make the task's consumers release.
    Spill,
}

/// What a request does next.
pub(super) enum Step {
    AskPool,
    Spill,
    Wait,
    TimeOut,
    Finish,
}

pub(super) struct Attempt {
    pub mode: Mode,
    pub account: AccountId,
    pub goal: Goal,
    pub asked: u64,
    /// Booked to the party and to no account until the end, so a self-spill cannot free it.
    /// For [`Goal::Spill`], what has been released.
    pub found: u64,
    life: u64,
    timeout: Option<Duration>,
    /// The clock is read only once a request has to wait.
    first_wait: Option<Instant>,
    pub waiting: Option<Waiting>,
    pub spilling: Option<Spilling>,
}

#[derive(Clone, Copy)]
pub(super) struct Waiting {
    pub ticket: Ticket,
    pub until: Option<Instant>,
}

impl Attempt {
    /// Registers a request with its party. It must then be advanced to its end, or abandoned.
    pub fn begin(
        book: &mut Book,
        account: AccountId,
        goal: Goal,
        asked: u64,
        timeout: Option<Duration>,
    ) -> Attempt {
        let party = book.parties.find_or_add(account.task);
        party.requests += 1;
        let life = party.life;
        book.close_lease(account);
        Attempt {
            mode: book.mode,
            account,
            goal,
            asked,
            found: 0,
            life,
            timeout,
            first_wait: None,
            waiting: None,
            spilling: None,
        }
    }

    /// Runs until the request has an answer or must wait, which is `None`.
    pub fn advance(&mut self, state: &mut Locked<'_>) -> Result<Option<u64>> {
        let mut step = Ok(Step::AskPool);
        loop {
            step = match step {
                Ok(Step::AskPool) => self.ask_pool(state),
                Ok(Step::Spill) => self.spill(state),
                Ok(Step::Wait) => return Ok(None),
                Ok(Step::TimeOut) => Err(Error::TimedOut(self.fail(state, Outcome::TimedOut))),
                Ok(Step::Finish)
                    if self.goal == Goal::Acquire(Grant::Whole) && self.missing() > 0 =>
                {
                    Err(Error::Refused(self.fail(state, Outcome::Refused)))
                }
                Ok(Step::Finish) => return Ok(Some(self.finish(state))),
                Err(error) => {
                    self.abandon(state);
                    return Err(error);
                }
            };
        }
    }

    /// Advances a waiting request, if it has been woken or its time is up.
    pub fn resume(&mut self, state: &mut Locked<'_>) -> Result<Option<u64>> {
        if let Some(Waiting { ticket, until }) = self.waiting
            && state.book(self.mode).waiters.is_asleep(ticket)
            && until.is_none_or(|until| Instant::now() < until)
        {
            return Ok(None);
        }
        self.stop_waiting(state);
        self.check(state).inspect_err(|_| self.abandon(state))?;
        self.advance(state)
    }

    pub fn missing(&self) -> u64 {
        self.asked.saturating_sub(self.found)
    }

    /// Fails if the request lost its manager, task or consumer while the lock was left.
    pub fn check(&self, state: &mut State) -> Result<()> {
        state.check_not_closed()?;
        let book = state.book(self.mode);
        match (self.is_alive(book), self.account.task, self.goal) {
            (false, Some(task), _) => Err(Error::Cancelled(format!("task {task} has ended"))),
            (_, _, Goal::Spill) => Ok(()),
            _ => book.check_open(self.account),
        }
    }

    /// A task's end takes its unfinished requests' bytes with it.
    fn is_alive(&self, book: &mut Book) -> bool {
        book.parties.find(self.account.task).is_some_and(|party| party.life == self.life)
    }

    fn ask_pool(&mut self, state: &mut Locked<'_>) -> Result<Step> {
        let Goal::Acquire(grant) = self.goal else {
            return Ok(Step::Spill);
        };
        let (book, missing) = (state.book(self.mode), self.missing());
        book.activate(self.account.task);
        let others = book.evictions.claims_of_others();
        let taker = book.taker(self.account.task);
        let assured = match grant {
            Grant::Force => book.ledger.execution_free(),
            _ => book.ledger.execution_assured(taker),
        };
        if missing <= assured {
            return Ok(self.take(book, missing));
        }

        book.recall_under_pressure();
        let needs_storage = match grant {
            Grant::Force => book.ledger.borrowable(missing, others) > 0,
            _ => book.ledger.reclaim(missing, others) != Reclaim::Nothing,
        };
        if !needs_storage {
            return self.settle(state, others != Claims::default());
        }
        let step = state.under_storage_lock(|state| {
            self.check(state)?;
            state.book(self.mode).recall_leases();
            let held_back = grant != Grant::Force && state.reclaim_storage(self.mode, missing)?;
            self.check(state)?;
            self.settle(state, held_back)
        })?;
        self.check(state).map(|()| step)
    }

    /// Takes the ledger's answer, from exact figures.
    fn settle(&mut self, state: &mut State, held_back: bool) -> Result<Step> {
        let (book, missing) = (state.book(self.mode), self.missing());
        if self.goal == Goal::Acquire(Grant::Force) {
            let booked = book.ledger.execution_used.saturating_add(missing);
            Error::check_limit("the bytes booked for execution", booked, MAX_BYTES)?;
            let free = book.ledger.borrowable(missing, book.evictions.claims_of_others());
            book.ledger.borrow_for_execution(free);
            return Ok(self.take(book, missing));
        }
        let taker = book.taker(self.account.task);
        Ok(match book.ledger.decide(missing, taker) {
            Decision::Grant(bytes) => self.take(book, bytes),
            // The evictions that it held back for are over, and will wake nobody any more.
            Decision::Wait if held_back && book.evictions.is_empty() => Step::AskPool,
            Decision::Wait => {
                let cause = if held_back { Cause::PoolOrEviction } else { Cause::Pool };
                if self.wait(state, cause, None) { Step::Wait } else { Step::TimeOut }
            }
        })
    }

    fn take(&mut self, book: &mut Book, bytes: u64) -> Step {
        self.found += bytes;
        book.credit(self.account.task, bytes);
        book.guard_leases(self.account.task);
        // As in Spark, only a task's consumers make others spill.
        let may_spill = self.account.task.is_some() && self.account.consumer.is_some();
        if self.missing() > 0 && may_spill { Step::Spill } else { Step::Finish }
    }

    /// Joins the waiters, unless the request's deadline or `limit` has passed.
    pub fn wait(&mut self, state: &mut State, cause: Cause, limit: Option<Instant>) -> bool {
        if self.timeout == Some(Duration::ZERO) {
            return false;
        }
        let now = Instant::now();
        let start = self.first_wait.unwrap_or(now);
        let deadline = self.timeout.and_then(|timeout| start.checked_add(timeout));
        let until = deadline.into_iter().chain(limit).min();
        if until.is_some_and(|until| until <= now) {
            return false;
        }
        state.counters.waits += u64::from(self.first_wait.replace(start).is_none());

        let book = state.book(self.mode);
        let account = book.parties.account(self.account).expect("checked under this lock");
        let ticket = book.waiters.add(Waiter {
            who: account.who(self.account.task),
            bytes: self.missing(),
            since: start,
            listed: now,
            cause,
        });
        self.waiting = Some(Waiting { ticket, until });
        true
    }

    fn stop_waiting(&mut self, state: &mut State) {
        if let Some(Waiting { ticket, .. }) = self.waiting.take()
            && let Some(waiter) = state.book(self.mode).waiters.remove(ticket)
        {
            let waited = waiter.listed.elapsed().as_nanos() as u64;
            state.counters.wait_nanos = state.counters.wait_nanos.saturating_add(waited);
        }
    }

    fn finish(&mut self, state: &mut State) -> u64 {
        if self.goal == Goal::Spill {
            self.abandon(state);
            return self.found;
        }
        if self.missing() > 0 {
            state.counters.short_grants += 1;
            self.record_shortfall(state.book(self.mode), Outcome::Short, self.found);
        }
        let book = state.book(self.mode);
        let party = book.parties.get(self.account.task);
        party.account(self.account.consumer).expect("checked under this lock").add(self.found);
        party.requests -= 1;
        // Only a request that is still under way looks at this.
        if party.requests > 0 && self.found > 0 && callback::outermost().is_none() {
            party.grants += 1;
        }
        book.note_peaks(self.account.task);
        book.offer_lease(self.account, self.found);
        self.found
    }

    /// Gives back what was found, and says why it was not enough.
    #[cold]
    fn fail(&mut self, state: &mut State, outcome: Outcome) -> Box<Explanation> {
        match outcome {
            Outcome::TimedOut => state.counters.time_outs += 1,
            _ => state.counters.refusals += 1,
        }
        let book = state.book(self.mode);
        let found = std::mem::take(&mut self.found);
        book.debit(self.account.task, found);
        let shortfall = self.record_shortfall(book, outcome, found).clone();
        Box::new(book.with_holders(shortfall))
    }

    fn record_shortfall<'a>(
        &mut self,
        book: &'a mut Book,
        outcome: Outcome,
        found: u64,
    ) -> &'a Explanation {
        book.recall_leases();
        let taker = book.taker(self.account.task);
        let account = book.parties.account(self.account).expect("checked under this lock");
        let shortfall = Explanation {
            who: account.who(self.account.task),
            mode: self.mode,
            asked: self.asked,
            found,
            outcome,
            pressure: book.ledger.execution_pressure(self.missing(), taker),
            holders: Default::default(),
            spills: self.spilling.take().map(|spilling| spilling.records).unwrap_or_default(),
        };
        // A task at its cap falls short on every call, so its box is used again.
        let boxed = match account.shortfall.take() {
            Some(mut boxed) => {
                *boxed = shortfall;
                boxed
            }
            None => Box::new(shortfall),
        };
        account.shortfall.insert(boxed)
    }

    /// Ends the request with nothing new booked. A task left empty-handed is not active.
    pub fn abandon(&mut self, state: &mut State) {
        self.stop_waiting(state);
        let closed = state.closed;
        let book = state.book(self.mode);
        if !closed && self.is_alive(book) {
            book.parties.get(self.account.task).requests -= 1;
            let booked = if self.goal == Goal::Spill { 0 } else { self.found };
            book.debit(self.account.task, booked);
            book.parties.tidy(self.account.task);
        }
    }
}
