//! One request for execution memory that did not fit its lease.
//!
//! It goes through the [`Stage`]s of its reach, in order, until it has its bytes. It starts over
//! whenever they may have come: after a sleep, and after a spill that freed some.
//!
//! The bytes *found* on the way are booked to the task, and to the account only at the end. A
//! request gives them back before it sleeps, so a sleeper holds nothing that it did not hold before.
//!
//! Example: a task holds its whole share of 600, of which a sort has 400. Its join asks for 100.
//! `Take` finds room for 0. `SpillOwn` asks the sort, which frees 400. `Take` now takes 100.

mod sleeping;
mod stages;

use std::time::Duration;

use super::requester::Requester;
use super::spill_plan::{Among, SpillPlan};
use super::waiting::{Quiet, Waiting};
use super::{Procedure, Step};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::books::{AccountId, AccountIndex, Aside, HoldingIndex, OWNERS, Status};
use crate::ledger::callbacks::Evicting;
use crate::ledger::caller::{Caller, Time};
use crate::ledger::events::Event;
use crate::ledger::explaining::Shortfall;
use crate::ledger::needs::Growth;
use crate::ledger::queue::{Standing, Verdict};
use crate::mode::{Grant, Mode};
use crate::policy::{Ask, Reach, View, bounds};
use crate::report::{Limit, Outcome, Who};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Refuses a request that no eviction and no spill could serve, before it disturbs anything.
    Screen,
    /// Takes free storage.
    Borrow,
    /// Takes free storage, and has blocks evicted.
    Evict,
    /// Takes what there is room for.
    Take,
    /// Asks owners, and other tasks that are past their shares, to give back.
    Recall,
    SpillOwn,
    SpillOthers,
    /// Waits for other threads' requests, if they may be why this one is short.
    Outwait,
    /// Waits for other tasks, if `bounds` says so.
    Wait,
    /// Goes on with the stages of `Reach::Due`, unless the holder survives a short grant.
    Insist,
    /// Books the rest as an overdraft.
    Overdraw,
}

fn stages(reach: Reach) -> &'static [Stage] {
    use Stage::*;
    match reach {
        Reach::Ordinary => &[Screen, Evict, Take, Recall, Wait, SpillOwn, Outwait, Insist],
        Reach::Due => &[Evict, Take, Recall, Outwait, Wait],
        Reach::Required => {
            &[Screen, Borrow, Take, SpillOwn, SpillOthers, Evict, Take, Outwait, Wait]
        }
        Reach::Forced => &[Borrow, Overdraw],
    }
}

/// What a caller asks for.
#[derive(Clone, Copy)]
pub(crate) struct Order {
    pub ask: Ask,
    pub timeout: Option<Duration>,
}

impl Order {
    #[inline]
    pub fn new(grant: Grant, bytes: u64, timeout: Option<Duration>) -> Order {
        let (reach, least) = match grant {
            Grant::Partial => (Reach::Ordinary, 0),
            Grant::Whole => (Reach::Ordinary, bytes),
            Grant::Required => (Reach::Required, bytes),
            Grant::Force => (Reach::Forced, bytes),
        };
        Order { ask: Ask { reach, least, most: bytes }, timeout }
    }
}

pub(crate) enum Started {
    Granted(u64),
    /// It must be made an [`ExecutionRequest`], and taken to its end or abandoned.
    Request(Requester),
}

pub(crate) struct ExecutionRequest {
    requester: Requester,
    /// The whole request, whatever it has found.
    ask: Ask,
    found: u64,
    /// Its place among the stages of its reach.
    position: usize,
    /// What the latest `Take` learnt from `bounds`, if that left the request short.
    short: Short,
    standing: Standing,
    waiting: Waiting,
    /// How long it has seen no release, and none by its own task.
    quiet: Quiet,
    task_quiet: Quiet,
    /// The books' serial number when it first had to wait.
    waits_from: Option<u64>,
    evicting: Evicting,
    /// Who asks, kept while the evictor runs because that may free the account.
    evicting_for: Option<Who>,
    plan: Option<Box<SpillPlan>>,
    /// Whether this request made its task active.
    activated: bool,
    /// Whether it was required, and could not have had its bytes as an ordinary request.
    passes_sharing: bool,
    /// Whether it has been told to pass its next `Wait`, to end a deadlock.
    gives_up: bool,
    /// How often it has waited for bytes that other requests had found.
    waits_for_found: u8,
}

#[derive(Clone, Copy, Default)]
struct Short {
    waits: bool,
    /// Whether too few bytes are free, whoever has a claim on them.
    lacks_free: bool,
    /// How many more bytes the rules would allow it, and how many of those Spark would.
    allowed: u64,
    within_share: u64,
}

/// What one stage decides.
enum Flow {
    Next,
    StartOver,
    /// The manager has to take a step, after which the request is at the same stage.
    Take(Step),
    Done,
}

/// Where the request stands while the manager's lock stays held.
#[derive(Clone, Copy)]
struct Place<'a> {
    account: AccountIndex,
    at: HoldingIndex,
    caller: &'a dyn Caller,
    storage_locked: bool,
}

impl Ledger {
    /// Grants a request that fits the overstated view, or else begins it.
    #[inline]
    pub fn request(
        &mut self,
        mode: Mode,
        id: AccountId,
        order: Order,
        caller: &dyn Caller,
    ) -> Result<Started> {
        let (index, bytes) = (self.find_open(mode, id)?, order.ask.most);
        if bytes == 0 {
            return Ok(Started::Granted(0));
        }
        let at = self.books[index].at();
        self.close_lease(index);
        self.books.renew(at.task, caller);
        let task = &mut self.books[at.task];
        if task.aside == Aside::Heard && !task.has_requests() {
            task.aside = Aside::No;
        }
        if task.aside == Aside::No && !self.needs[mode].is_scarce() {
            // What a required request takes past the sharing has to be noted, on exact figures.
            let reach = Some(order.ask.reach).filter(|it| *it == Reach::Forced);
            let ask = Ask { reach: reach.unwrap_or(Reach::Ordinary), ..order.ask };
            let claims = self.callbacks[mode].meet_others(caller);
            if bounds(&self.overstated_view(index, claims, self.kept_from(at)), &ask).room()
                == bytes
            {
                self.grant(index, bytes, caller);
                return Ok(Started::Granted(bytes));
            }
        }
        self.leases[mode].pause();
        self.close_leases(mode);
        Ok(Started::Request(Requester::register(&mut self.books, id, index)))
    }

    #[inline]
    fn grant(&mut self, index: AccountIndex, bytes: u64, caller: &dyn Caller) {
        self.book(index, bytes);
        let at = self.books[index].at();
        if self.books[at].requests > 0 && caller.callback().is_none() {
            self.books[at].grants += 1;
        }
        self.offer_lease(index, bytes);
    }
}

impl ExecutionRequest {
    #[inline(always)]
    pub fn new(requester: Requester, order: Order) -> ExecutionRequest {
        ExecutionRequest {
            requester,
            ask: order.ask,
            found: 0,
            position: 0,
            short: Short::default(),
            standing: Standing::default(),
            waiting: Waiting::new(requester.mode, order.timeout),
            quiet: Quiet::default(),
            task_quiet: Quiet::default(),
            waits_from: None,
            evicting: Evicting::default(),
            evicting_for: None,
            plan: None,
            activated: false,
            passes_sharing: false,
            gives_up: false,
            waits_for_found: 0,
        }
    }

    /// What it still lacks.
    #[inline]
    fn missing(&self) -> Ask {
        let Ask { reach, least, most } = self.ask;
        Ask { reach, least: least.saturating_sub(self.found), most: most - self.found }
    }

    #[inline]
    fn view<'a>(&self, ledger: &'a mut Ledger, place: Place<'_>) -> View<'a> {
        let claims = ledger.callbacks[place.at.mode].meet_others(place.caller);
        let kept = ledger.kept_from(place.at);
        ledger.exact_view(place.account, (self.ask.reach, self.standing), claims, kept)
    }

    fn give_back(&mut self, ledger: &mut Ledger, at: HoldingIndex) {
        ledger.books.remove_found(at, std::mem::take(&mut self.found));
    }

    /// Accounts for the step that the manager has taken. Returns whether that was a sleep.
    #[inline]
    fn end_step(&mut self, ledger: &mut Ledger, caller: &dyn Caller) -> bool {
        let mode = self.requester.mode;
        if self.found > 0 {
            // Other requests may have seen these bytes meanwhile, and be waiting for their fate.
            ledger.queues[mode].wake_callback_waiters();
        }
        if let Some(who) = self.evicting_for.take()
            && !ledger.end_eviction(mode, &mut self.evicting, &who, caller)
        {
            self.take_free_storage(ledger, caller);
            self.position += 1;
        }
        let spilled = self.plan.as_mut().and_then(|plan| plan.end_call(ledger, caller));
        if spilled.is_some_and(|(among, released)| released || among != Among::OwnTask) {
            self.start_over();
        }
        let Some(verdict) = self.waiting.stop(ledger, caller) else {
            return false;
        };
        self.standing.goes_ahead = verdict == Verdict::GoAhead;
        self.gives_up |= verdict == Verdict::GiveUp;
        self.position = 0;
        true
    }

    /// Goes back to the first stage that can find bytes.
    fn start_over(&mut self) {
        self.position = usize::from(stages(self.ask.reach)[0] == Stage::Screen);
    }

    /// Tells `Needs` that the task grows, as of `time`. A small one does not count. Ordinary requests
    /// do, because a host may make required ones only past the share.
    fn note_growth(&self, ledger: &mut Ledger, at: HoldingIndex, time: Time) {
        let holding = &ledger.books[at];
        let held = holding.booked() - holding.found();
        let need = held.saturating_add(self.ask.least).max(holding.known_need);
        if at.task == OWNERS || need < ledger.books[at.mode].pools.small() {
            return;
        }
        if self.ask.reach == Reach::Required {
            ledger.books[at].known_need = need;
        }
        let (task, has_required) =
            (ledger.books.task_ref(at.task), ledger.books[at].known_need > 0);
        let growth = Growth { task, held, need, has_required, yields: self.standing.yields, time };
        ledger.needs[at.mode].note_growth(ledger.books[at.task].age, growth);
    }

    /// Books what was found to the account, and returns how much that is.
    fn finish(&mut self, ledger: &mut Ledger, place: Place<'_>) -> u64 {
        let (Place { account, at, .. }, granted) = (place, self.found);
        let is_required = self.ask.reach == Reach::Required;
        let is_past_share = || at.task != OWNERS && ledger.books.past_share(at) > 0;
        if granted > 0 && self.ask.reach != Reach::Forced && is_past_share() {
            let loan = &mut ledger.books[at].loan;
            loan.required |= is_required && (!loan.taken || self.passes_sharing);
            loan.taken = true;
        }
        let limit = (granted < self.ask.most && !is_required).then(|| self.binding(ledger, place));
        ledger.end_turn(at.mode, &mut self.evicting);
        self.give_back(ledger, at);
        ledger.books[at].requests -= 1;
        match granted {
            0 => ledger.books.note_empty_handed(account),
            _ => ledger.grant(account, granted, place.caller),
        }
        ledger.needs[at.mode].note_grant(ledger.books[at.task].age, ledger.books[at].booked());
        if let Some(limit) = limit {
            ledger.close_leases(at.mode);
            ledger.books[at].raise_need(self.ask.most - granted);
            let shortfall = self.shortfall(granted, Outcome::Short, limit);
            ledger.record_shortfall(account, shortfall);
        } else if is_required && self.went_beyond_spark(ledger, at) {
            ledger.books[at].figures.required_grants += 1;
            let who = &ledger.books[account].who;
            ledger.events[at.mode].record(Event::RequiredGrant { who, bytes: granted });
        }
        granted
    }

    fn went_beyond_spark(&self, ledger: &Ledger, at: HoldingIndex) -> bool {
        let has_evicted = stages(self.ask.reach)[..self.position].contains(&Stage::Evict);
        ledger.books.past_share(at) > ledger.books[at].leased
            || has_evicted
            || self.waiting.first_wait().is_some()
    }

    fn binding(&self, ledger: &mut Ledger, place: Place<'_>) -> Limit {
        bounds(&self.view(ledger, place), &self.missing()).binding()
    }

    fn shortfall(&mut self, found: u64, outcome: Outcome, limit: Limit) -> Shortfall {
        let spills = self.plan.as_mut().map(|plan| plan.take_records()).unwrap_or_default();
        Shortfall { asked: self.ask.most, found, outcome, limit, spills }
    }

    /// Gives back what was found, and says why `found` bytes were not enough.
    #[cold]
    fn fail(
        &mut self,
        ledger: &mut Ledger,
        place: Place<'_>,
        outcome: Outcome,
        found: u64,
    ) -> Error {
        self.give_back(ledger, place.at);
        ledger.books[place.at].raise_need(self.ask.most);
        let view = self.view(ledger, place);
        let limit = match bounds(&view, &self.ask) {
            // A task may have to step aside whatever it asks for.
            fits if fits.room() == self.ask.most => Limit::OlderWaiter { kept: view.held },
            bounds => bounds.binding(),
        };
        ledger.fail(place.account, self.shortfall(found, outcome, limit))
    }
}

impl Procedure for ExecutionRequest {
    fn next(
        &mut self,
        ledger: &mut Ledger,
        caller: &dyn Caller,
        storage_locked: bool,
    ) -> Result<Step> {
        ledger.close_leases(self.requester.mode);
        let has_slept = self.end_step(ledger, caller);
        let account = self.requester.account(&ledger.books)?;
        let place = Place { account, at: ledger.books[account].at(), caller, storage_locked };
        let (task, mode) = (place.at.task, place.at.mode);
        ledger
            .check_status(task, if has_slept { Status::Interrupted } else { Status::Cancelled })?;
        if ledger.needs[mode].is_scarce() {
            ledger.needs[mode].pass_time(caller.now());
            self.note_growth(ledger, place.at, caller.now());
        }
        if self.ask.reach != Reach::Forced && ledger.hears_of_step_aside(task) {
            return Err(self.fail(ledger, place, Outcome::SteppedAside, 0));
        }
        self.activated |= ledger.books.activate(place.at);
        self.evicting.met_others |= ledger.callbacks[mode].are_others_evicting(caller);
        if has_slept {
            self.review_standing(ledger, place.at, caller.now());
        }

        while let Some(&stage) = stages(self.ask.reach).get(self.position) {
            match self.run(stage, ledger, place)? {
                Flow::Next => self.position += 1,
                Flow::StartOver => self.start_over(),
                Flow::Take(Step::Wait) => {
                    return ledger.check_status(task, Status::Interrupted).map(|()| Step::Wait);
                }
                Flow::Take(step) => return Ok(step),
                Flow::Done => break,
            }
        }
        match self.found >= self.ask.least {
            true => Ok(Step::Done(self.finish(ledger, place))),
            false => Err(self.fail(ledger, place, Outcome::Refused, self.found)),
        }
    }

    fn abandon(&mut self, ledger: &mut Ledger, caller: &dyn Caller) {
        let mode = self.requester.mode;
        if let Some(who) = self.evicting_for.take() {
            ledger.end_eviction(mode, &mut self.evicting, &who, caller);
        }
        self.end_step(ledger, caller);
        ledger.end_turn(mode, &mut self.evicting);
        self.requester.unregister(&mut ledger.books, self.found);
    }

    fn has_lost_spiller(&self, ledger: &Ledger) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.has_lost_holder(ledger))
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}
