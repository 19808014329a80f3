//! The `Conclude` stage, for a request that is still short when nobody is left to spill, and the
//! ways in which a request ends.

use std::time::{Duration, Instant};

use super::{ExecutionRequest, Flow, Place, Stage};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::account::Spills;
use crate::ledger::events::Event;
use crate::ledger::explaining::Shortfall;
use crate::ledger::leasing::Exact;
use crate::ledger::spilling::SpillPlan;
use crate::ledger::waiters::Cause;
use crate::mode::Grant;
use crate::report::{Explanation, Outcome};

/// How long a required request hopes for bytes that no running task holds: pinned blocks, or its
/// own task's consumers that spill when refused.
const PATIENCE: Duration = Duration::from_secs(2);

/// Nobody tells the ledger when a block is unpinned, so a hopeful request looks this often.
const POLL: Duration = Duration::from_millis(50);

/// Other requests' spills may follow each other without end, so one request outwaits only so many.
const MOST_WAITS_FOR_FOUND: u8 = 16;

impl ExecutionRequest {
    pub(super) fn conclude(&mut self, ledger: &mut Ledger, at: Place) -> Result<Flow> {
        let exact = ledger.recall_leases();
        if self.lift_ceiling(ledger, at) {
            return Ok(Flow::Go(Stage::Ask));
        }
        if self.has_been_disturbed(ledger) || self.is_required() {
            // Free bytes help only a request that would be allowed them.
            let needed = if self.grant == Grant::Partial { 1 } else { self.needed() };
            let lacks_free = ledger.allowance(exact, at.account, self.exempt) >= needed;
            if lacks_free
                && self.is_required()
                && !std::mem::replace(&mut self.may_evict_protected, true)
            {
                return Ok(Flow::Go(Stage::Reclaim));
            }
            if needed == 0 {
                return Ok(Flow::Done);
            }
            if lacks_free && self.evicting.want_turn() {
                return Ok(Flow::Go(Stage::Ask));
            }
            if let Some(flow) = self.await_found(ledger, at, lacks_free.then_some(needed)) {
                return Ok(flow);
            }
        }
        match self.grant {
            Grant::Required => self.wait_for_other_tasks(ledger, exact, at),
            Grant::Whole => Err(self.fail(ledger, at, Outcome::Refused)),
            _ => Ok(Flow::Done),
        }
    }

    /// Whether other threads' unfinished requests may be why this one is short.
    fn has_been_disturbed(&self, ledger: &Ledger) -> bool {
        self.evicting.met_others || ledger.found > self.found
    }

    /// The process's ceiling is there to make holders spill, so it yields to a request that has
    /// nothing left to spill. Returns whether it did so just now.
    pub(super) fn lift_ceiling(&mut self, ledger: &Ledger, at: Place) -> bool {
        let account = &ledger.accounts[at.account];
        let spills_by_itself = account.is_direct() || account.spills == Spills::WhenRefused;
        // A holder that can spill makes do with a short grant, even if it is its first.
        let makes_do = self.grant == Grant::Partial
            && self.found > 0
            && (spills_by_itself || account.has_spill_callback());
        let copes = makes_do || (spills_by_itself && account.booked() > 0);
        let lifted = ledger.pools.ceiling().is_some() && !self.exempt.ceiling && !copes;
        self.exempt.ceiling |= lifted;
        lifted
    }

    /// Waits for other threads' requests that hold found bytes while they spill, if this request
    /// might have had those bytes by coming first. It lacks `needed_free` free bytes, if any.
    fn await_found(
        &mut self,
        ledger: &mut Ledger,
        at: Place,
        needed_free: Option<u64>,
    ) -> Option<Flow> {
        let in_own_task = ledger.accounts[at.group].found > self.found;
        let would_do = needed_free.is_some_and(|needed| ledger.found - self.found >= needed);
        if !(in_own_task || would_do) || self.waits_for_found == MOST_WAITS_FOR_FOUND {
            return None;
        }
        self.waits_for_found += 1;
        self.await_callbacks(ledger, at)
    }

    fn wait_for_other_tasks(&mut self, ledger: &mut Ledger, _: Exact, at: Place) -> Result<Flow> {
        let (group, now) = (&ledger.accounts[at.group], Instant::now());
        let is_first = self.exempt.older_waiters || ledger.kept_from(at.group) == 0;
        let alone = is_first && ledger.held_by_other_tasks(group) == 0;
        let fits = ledger.fits_alone(Some(at.group), self.needed());
        let pinned = alone && fits && ledger.host.evictor && ledger.pools.evictable(true) > 0;
        let quiet_since = self.quiet_since(ledger, now);
        let hopeful =
            (pinned || ledger.may_free_while_waiting(at.account)) && now < quiet_since + PATIENCE;
        if !group.is_task() || !(hopeful || (fits && !alone)) {
            return Err(self.fail(ledger, at, Outcome::Refused));
        }

        ledger.check_may_wait(at.group)?;
        let given_up = quiet_since.checked_add(ledger.required_wait);
        let limit = given_up.into_iter().chain(hopeful.then(|| now + POLL)).min();
        self.sleep(ledger, at, Cause::Required { hopeful }, limit).ok_or_else(|| {
            let past_deadline = self.waiting.time_left() == Some(Duration::ZERO);
            self.fail(ledger, at, if past_deadline { Outcome::TimedOut } else { Outcome::Refused })
        })
    }

    /// Since when this request has waited with nothing being released.
    pub(super) fn quiet_since(&self, ledger: &Ledger, now: Instant) -> Instant {
        let first_wait = self.waiting.first_wait().unwrap_or(now);
        ledger.last_release.map_or(first_wait, |release| release.max(first_wait))
    }

    /// Books what was found to the account, and returns how much that is.
    pub(super) fn finish(&mut self, ledger: &mut Ledger, at: Place) -> u64 {
        ledger.end_turn(&mut self.evicting);
        let granted = self.hand_over(ledger, at.group);
        ledger.assign(at.account, granted);
        ledger.note_peaks(at.group);
        if granted < self.asked - self.slack {
            self.explain(ledger, at, Outcome::Short, granted, self.asked - granted);
        } else if self.is_required() && self.went_beyond_spark(ledger, at) {
            ledger.accounts[at.group].figures.required_grants += 1;
            let who = &ledger.accounts[at.account].who;
            ledger.events.record(Event::RequiredGrant { who, bytes: granted });
        }
        ledger.accounts[at.group].requests -= 1;
        ledger.after_grant(at.account, granted);
        granted
    }

    fn went_beyond_spark(&self, ledger: &Ledger, at: Place) -> bool {
        let group = &ledger.accounts[at.group];
        group.booked > ledger.share(group)
            || self.may_evict_protected
            || self.waiting.first_wait().is_some()
    }

    /// Gives back what was found, and says why it was not enough.
    pub(super) fn fail(&mut self, ledger: &mut Ledger, at: Place, outcome: Outcome) -> Error {
        self.fail_having_found(ledger, at, outcome, self.found)
    }

    #[cold]
    pub(super) fn fail_having_found(
        &mut self,
        ledger: &mut Ledger,
        at: Place,
        outcome: Outcome,
        found: u64,
    ) -> Error {
        self.give_back(ledger, at.group);
        let why = Box::new(self.explain(ledger, at, outcome, found, self.asked).clone());
        match outcome {
            Outcome::TimedOut => Error::TimedOut(why),
            Outcome::SteppedAside => {
                let task = &mut ledger.accounts[at.group];
                (task.admitted, task.figures.stepped_aside) = (false, true);
                Error::StepAside(why)
            }
            _ => Error::Refused(why),
        }
    }

    /// Records why the account lacks `missing` bytes.
    fn explain<'a>(
        &mut self,
        ledger: &'a mut Ledger,
        at: Place,
        outcome: Outcome,
        found: u64,
        missing: u64,
    ) -> &'a Explanation {
        let exact = ledger.recall_leases();
        ledger.note_need(exact, at.group, missing);
        let limit = ledger.binding_limit(exact, at.account, missing, self.exempt);
        let (spills, other_spills) =
            self.plan.as_mut().map(SpillPlan::take_records).unwrap_or_default();
        let shortfall =
            Shortfall { asked: self.asked, found, outcome, limit, spills, other_spills };
        ledger.record_shortfall(exact, at.account, shortfall)
    }
}
