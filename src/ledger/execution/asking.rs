//! The stages that ask the pools: `Ask`, `Reclaim` and `Settle`.

use std::time::Instant;

use super::{ExecutionRequest, Flow, Place, Stage};
use crate::callback;
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::group::Status;
use crate::ledger::leasing::Exact;
use crate::ledger::spilling::Among;
use crate::ledger::steps::Step;
use crate::ledger::waiters::Cause;
use crate::limits::MAX_BYTES;
use crate::mode::Grant;
use crate::policy::Reclaim;
use crate::report::Outcome;

impl ExecutionRequest {
    pub(super) fn ask(&mut self, ledger: &mut Ledger, at: Place) -> Result<Flow> {
        if let Some(flow) = self.queue(ledger, at) {
            return Ok(flow);
        }
        self.activated |= ledger.activate(at.group);
        ledger.evictions.meet_others();
        if self.grant == Grant::Force {
            return self.force(ledger, at);
        }
        if self.missing() <= ledger.assured(at.account) {
            self.take(ledger, at, self.missing());
            return Ok(Flow::Done);
        }

        let exact = ledger.recall_under_pressure();
        if self.grant != Grant::Partial
            && !std::mem::replace(&mut self.has_prospects, true)
            && let Some(most) = ledger.hopeless(exact, at.account, self.needed(), self.exempt)
        {
            return Err(self.fail_having_found(ledger, at, Outcome::Refused, self.found + most));
        }
        self.evicting.met_others |= ledger.evictions.any_on_other_threads();
        Ok(Flow::Go(Stage::Reclaim))
    }

    /// After a step aside, a task that holds nothing waits to be let in. The queue only delays:
    /// a request that may wait no longer goes ahead.
    fn queue(&mut self, ledger: &mut Ledger, at: Place) -> Option<Flow> {
        let task = &ledger.accounts[at.group];
        if !ledger.admission.is_restricted() || task.admitted || !task.is_task() {
            return None;
        }
        if ledger.accounts.counts().holding_tasks == 0 && ledger.waiters.is_empty() {
            ledger.admission.lift();
            return None;
        }
        let may_queue = self.grant != Grant::Force
            && task.restartable
            && task.status == Status::Running
            && callback::outermost().is_none();
        if may_queue && (ledger.vacancies() == 0 || ledger.waiters.asleep(Cause::Admission) > 0) {
            let limit = self.quiet_since(ledger, Instant::now()).checked_add(ledger.required_wait);
            if let Some(flow) = self.sleep(ledger, at, Cause::Admission, limit) {
                return Some(flow);
            }
        }
        ledger.accounts[at.group].admitted = true;
        // The time in the queue does not count towards a required request's patience.
        ledger.note_signs_of_life();
        None
    }

    /// Takes free bytes of either pool, and books the rest as an overdraft.
    fn force(&mut self, ledger: &mut Ledger, at: Place) -> Result<Flow> {
        if self.asked > ledger.pools.without_ceiling().execution_free() {
            ledger.recall_under_pressure();
            let booked = ledger.pools.execution_used().saturating_add(self.asked);
            Error::check_limit("the bytes booked for execution", booked, MAX_BYTES)?;
            let borrowed = ledger.pools.borrowable(self.asked, ledger.evictions.meet_others());
            if borrowed > 0 && !at.storage_locked {
                return Ok(Flow::Take(Step::LockStorage, Stage::Ask));
            }
            ledger.pools.borrow_for_execution(borrowed);
        }
        self.take(ledger, at, self.asked);
        Ok(Flow::Done)
    }

    pub(super) fn reclaim(&mut self, ledger: &mut Ledger, at: Place) -> Flow {
        ledger.recall_leases();
        let (pools, others) = (ledger.pools_for(self.exempt), ledger.evictions.meet_others());
        // Bytes that are kept for older waiters have to be found again for this request.
        let kept = if self.exempt.older_waiters { 0 } else { ledger.kept_from(at.group) };
        let wanted = self.missing().saturating_add(kept);
        let plan = match self.is_required() && !self.may_evict_protected {
            // A required request spills before it evicts.
            true => match pools.borrowable(wanted, others) {
                0 => Reclaim::Nothing,
                bytes => Reclaim::Borrow(bytes),
            },
            false => pools.reclaim(wanted, others, self.is_required()),
        };
        if (matches!(plan, Reclaim::Evict(_)) || self.evicting.wants_turn())
            && ledger.must_await_turn(&mut self.evicting)
            && let Some(flow) = self.await_callbacks(ledger, at)
        {
            return flow;
        }
        match plan {
            Reclaim::Nothing => {}
            _ if !at.storage_locked => return Flow::Take(Step::LockStorage, Stage::Reclaim),
            Reclaim::Borrow(bytes) => ledger.borrow_storage(bytes, others),
            Reclaim::Evict(bytes) => {
                self.evicting.takes_all_free = true;
                if ledger.host.evictor {
                    self.evicting_for = Some(ledger.accounts[at.account].who.clone());
                    let missing = self.missing();
                    let step = ledger.begin_eviction(&mut self.evicting, None, bytes, missing);
                    return Flow::Take(step, Stage::Settle);
                }
            }
        }
        Flow::Go(Stage::Settle)
    }

    pub(super) fn settle(&mut self, ledger: &mut Ledger, at: Place) -> Result<Flow> {
        let exact = ledger.recall_leases();
        // As in Spark, execution takes all the storage that is free after an eviction.
        if std::mem::take(&mut self.evicting.takes_all_free) && at.storage_locked {
            let free = ledger.pools.storage_free(ledger.evictions.meet_others());
            ledger.pools.borrow_for_execution(free);
        }
        self.evicting.freed = 0;
        ledger.end_turn(&mut self.evicting);

        let room = self.room(ledger, exact, at);
        if room == self.missing() {
            self.take(ledger, at, room);
            return Ok(Flow::Done);
        }
        if self.is_required() || !ledger.accounts[at.group].is_task() {
            self.take(ledger, at, room);
            return Ok(Flow::Go(Stage::Spill));
        }
        // Taking back comes before waiting, and before the task's own spills.
        if ledger.accounts.any_spills_for_any_task()
            && let Some(flow) = self.spill_one(ledger, exact, at, Among::Borrowers, room)
        {
            return Ok(flow);
        }
        self.wait_for_floor(ledger, exact, at, room)
    }

    /// Waits if taking `room` would leave the task below its floor. Otherwise takes it.
    fn wait_for_floor(
        &mut self,
        ledger: &mut Ledger,
        exact: Exact,
        at: Place,
        room: u64,
    ) -> Result<Flow> {
        ledger.note_need(exact, at.group, self.missing());
        let allowance = ledger.allowance(exact, at.account, self.exempt);
        let waits = self.waits_for_floor
            && ledger.should_wait_for_floor(&ledger.accounts[at.group], room, allowance);
        if !waits {
            self.take(ledger, at, room);
            return Ok(Flow::Go(Stage::Spill));
        }
        if self.evicting.want_turn() {
            return Ok(Flow::Go(Stage::Ask));
        }
        ledger.check_may_wait(at.group)?;
        match self.sleep(ledger, at, Cause::Floor, None) {
            Some(flow) => Ok(flow),
            None if self.lift_ceiling(ledger, at) => Ok(Flow::Go(Stage::Ask)),
            None => Err(self.fail(ledger, at, Outcome::TimedOut)),
        }
    }
}
