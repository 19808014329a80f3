//! One request for execution memory that did not fit its lease.
//!
//! Most are answered by `at_once`. The others go through these stages,
//! each of which may need the manager to take a `Step` before the request goes on:
//!
//! | stage | does | file |
//! |---|---|---|
//! | `Ask` | queues after a step aside; takes the bytes if they fit; refuses a hopeless request | `asking` |
//! | `Reclaim` | borrows free storage, and has blocks evicted | `asking` |
//! | `Settle` | takes what there is room for, asks borrowers to give back, or waits for the floor | `asking` |
//! | `Spill` | asks one holder to spill, and goes back to `Ask` if that freed bytes | `spills` |
//! | `Conclude` | finds a last way, waits if the request is required, or answers | `concluding` |
//!
//! A required request spills before it evicts. So `Reclaim` at first only borrows for it, and
//! `Conclude` sends it back there once nobody is left to spill.
//!
//! The bytes *found* on the way are booked to the task, and to the account only at the end. A
//! request gives them back before it sleeps, so a sleeper holds nothing that it did not hold before.
//!
//! Example: a task holds its whole share of 600, of which a sort has 400. Its join asks for 100.
//! `Settle` finds room for 0. `Spill` asks the sort, which frees 400. `Ask` now takes 100.

mod asking;
mod concluding;
mod spills;

use std::time::Duration;

use super::Ledger;
use super::account::{AccountId, AccountIndex, AccountRef, GroupIndex};
use super::leasing::Exact;
use super::requester::Requester;
use super::room::Exemptions;
use super::spilling::{Among, SpillPlan};
use super::steps::{Evicting, Procedure, Sleep, Step, Waiting};
use super::waiters::{Cause, Verdict};
use crate::error::Result;
use crate::mode::Grant;
use crate::report::{Outcome, Who};

pub(crate) struct ExecutionRequest {
    requester: Requester,
    grant: Grant,
    asked: u64,
    /// How many of those a required request can do without, rather than wait or fail.
    slack: u64,
    found: u64,
    /// The stage to go on with once the manager has taken its step.
    stage: Stage,
    exempt: Exemptions,
    waiting: Waiting,
    evicting: Evicting,
    /// Who asks, kept while the evictor runs because that may free the account.
    evicting_for: Option<Who>,
    plan: Option<SpillPlan>,
    /// The task's count of releases when the running spill began.
    releases: u64,
    /// Whether this request made its task active.
    activated: bool,
    /// Whether it has been found not to be hopeless since it last slept.
    has_prospects: bool,
    /// Set once a required request has spilled all that it can. Cleared when it sleeps.
    may_evict_protected: bool,
    /// Cleared to end a deadlock.
    waits_for_floor: bool,
    /// How often it has waited for bytes that other requests had found.
    waits_for_found: u8,
}

#[derive(Clone, Copy)]
enum Stage {
    Ask,
    Reclaim,
    Settle,
    Spill,
    Conclude,
}

/// What one stage decides.
enum Flow {
    Go(Stage),
    /// The manager has to take a step, after which the request goes on with this stage.
    Take(Step, Stage),
    Done,
}

/// Where the request stands while the manager's lock stays held.
#[derive(Clone, Copy)]
struct Place {
    account: AccountIndex,
    group: GroupIndex,
    storage_locked: bool,
}

impl ExecutionRequest {
    /// Begins a request, which must be taken to its end or abandoned.
    #[inline]
    pub fn begin(
        ledger: &mut Ledger,
        (id, account): (AccountId, AccountRef),
        grant: Grant,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> ExecutionRequest {
        let required = grant == Grant::Required;
        ExecutionRequest {
            requester: Requester::register(ledger, id, account.index),
            grant,
            asked: bytes,
            slack: 0,
            found: 0,
            stage: Stage::Ask,
            exempt: Exemptions { shares: required, ceiling: required, older_waiters: false },
            waiting: Waiting::new(timeout),
            evicting: Evicting::default(),
            evicting_for: None,
            plan: None,
            releases: 0,
            activated: false,
            has_prospects: false,
            may_evict_protected: false,
            waits_for_floor: true,
            waits_for_found: 0,
        }
    }

    pub fn with_slack(self, slack: u64) -> ExecutionRequest {
        ExecutionRequest { slack, ..self }
    }

    fn missing(&self) -> u64 {
        self.asked - self.found
    }

    /// The missing bytes that it cannot do without.
    fn needed(&self) -> u64 {
        self.missing().saturating_sub(self.slack)
    }

    fn is_required(&self) -> bool {
        self.grant == Grant::Required
    }

    fn take(&mut self, ledger: &mut Ledger, at: Place, bytes: u64) {
        self.found += bytes;
        ledger.found += bytes;
        ledger.accounts[at.group].found += bytes;
        ledger.credit(at.group, bytes);
        ledger.recall_if_unsafe(at.group);
    }

    /// Takes the found bytes out of the counts of found bytes. They stay booked to the group.
    fn hand_over(&mut self, ledger: &mut Ledger, group: GroupIndex) -> u64 {
        let found = std::mem::take(&mut self.found);
        ledger.found -= found;
        ledger.accounts[group].found -= found;
        found
    }

    fn give_back(&mut self, ledger: &mut Ledger, group: GroupIndex) {
        let found = self.hand_over(ledger, group);
        ledger.debit(group, found);
    }

    /// Goes to sleep, unless the request's time is up.
    fn sleep(
        &mut self,
        ledger: &mut Ledger,
        at: Place,
        cause: Cause,
        limit: Option<std::time::Instant>,
    ) -> Option<Flow> {
        let (who, group) = (ledger.accounts[at.account].who.clone(), at.group);
        let missing = self.asked - self.slack;
        if !ledger.sleep(&mut self.waiting, Sleep { who, group, cause, missing, limit }) {
            return None;
        }
        self.give_back(ledger, group);
        // In Spark this request would be blocked on a lock, and so not lower the others' shares.
        let task = &ledger.accounts[group];
        let is_newcomer =
            self.activated && task.booked == 0 && task.requests == 1 && !task.deprived;
        if cause == Cause::Callback && is_newcomer {
            ledger.accounts.update(group, |task| task.active = false);
        }
        (self.evicting.freed, self.has_prospects, self.may_evict_protected) = (0, false, false);
        if let Some(plan) = self.plan.as_mut().filter(|_| cause != Cause::Callback) {
            plan.start_over();
        }
        Some(Flow::Take(Step::Wait, Stage::Ask))
    }

    /// Sleeps until another thread's eviction or spill has ended, if this request may.
    fn await_callbacks(&mut self, ledger: &mut Ledger, at: Place) -> Option<Flow> {
        let allowed = ledger.may_await_callbacks(at.account);
        allowed.then(|| self.sleep(ledger, at, Cause::Callback, None))?
    }

    /// Accounts for the step that the manager has taken, and returns what a sleeper was told.
    #[inline]
    fn end_step(&mut self, ledger: &mut Ledger) -> Option<(Cause, Verdict)> {
        if self.found > 0 {
            // Other requests may have seen these bytes meanwhile, and be waiting for their fate.
            ledger.wake_callback_waiters();
        }
        if let Some(who) = self.evicting_for.take()
            && ledger.end_eviction(&mut self.evicting, &who)
        {
            self.stage = Stage::Reclaim;
        }
        if let Some(among) = self.plan.as_mut().and_then(|plan| plan.end_call(ledger)) {
            // Other threads of the task were not held up, and may have released meanwhile too.
            let releases = self.requester.group(ledger).map(|it| ledger.accounts[it].releases);
            if among != Among::OwnTask || releases != Some(self.releases) {
                self.stage = Stage::Ask;
            }
        }
        ledger.stop_waiting(&mut self.waiting)
    }

    fn obey(&mut self, ledger: &mut Ledger, at: Place, told: (Cause, Verdict)) -> Result<()> {
        ledger.check_may_wait(at.group)?;
        self.exempt.older_waiters = told.0.is_required() && told.1 == Verdict::GoAhead;
        match told {
            (Cause::Admission, Verdict::GoAhead) => ledger.accounts[at.group].admitted = true,
            (_, Verdict::StopWaiting) => self.waits_for_floor = false,
            (_, Verdict::StepAside) => return Err(self.fail(ledger, at, Outcome::SteppedAside)),
            (_, Verdict::Refuse) => {
                ledger.accounts[at.group].figures.could_not_step_aside = true;
                return Err(self.fail(ledger, at, Outcome::Refused));
            }
            (_, Verdict::AskAgain | Verdict::GoAhead) => {}
        }
        Ok(())
    }

    /// The bytes that the request can take now.
    fn room(&self, ledger: &Ledger, exact: Exact, at: Place) -> u64 {
        self.missing().min(ledger.room(exact, at.account, self.exempt))
    }
}

impl Procedure for ExecutionRequest {
    fn next(&mut self, ledger: &mut Ledger, storage_locked: bool) -> Result<Step> {
        let told = self.end_step(ledger);
        let account = self.requester.account(ledger)?;
        let at = Place { account, group: ledger.accounts[account].group, storage_locked };
        ledger.check_status(at.group)?;
        told.map_or(Ok(()), |told| self.obey(ledger, at, told))?;
        loop {
            let flow = match self.stage {
                Stage::Ask => self.ask(ledger, at)?,
                Stage::Reclaim => self.reclaim(ledger, at),
                Stage::Settle => self.settle(ledger, at)?,
                Stage::Spill => self.spill(ledger, at),
                Stage::Conclude => self.conclude(ledger, at)?,
            };
            match flow {
                Flow::Go(stage) => self.stage = stage,
                Flow::Take(step, stage) => {
                    self.stage = stage;
                    if let Step::Wait = step {
                        ledger.check_may_wait(at.group)?;
                    }
                    return Ok(step);
                }
                Flow::Done => return Ok(Step::Done(self.finish(ledger, at))),
            }
        }
    }

    fn abandon(&mut self, ledger: &mut Ledger) {
        self.end_step(ledger);
        ledger.end_turn(&mut self.evicting);
        if let Some(group) = self.requester.group(ledger) {
            ledger.accounts[group].requests -= 1;
            self.give_back(ledger, group);
            ledger.forget_if_idle(group);
        }
    }

    fn has_lost_spiller(&self, ledger: &Ledger) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.has_lost_holder(ledger))
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}
