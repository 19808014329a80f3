//! The `Wait` stage: how long a request waits for other tasks, and what it does meanwhile.
//!
//! A request that waits as it would in Spark sleeps until it is woken. Any other also wakes now and
//! then, and goes through its stages again. So all that depends on time happens in its own calls.

use std::time::Duration;

use super::{ExecutionRequest, Flow, Place};
use crate::error::Result;
use crate::ledger::Ledger;
use crate::ledger::books::{HoldingIndex, Status};
use crate::ledger::caller::Time;
use crate::ledger::queue::{Cause, Wish};
use crate::ledger::requests::Step;
use crate::ledger::requests::waiting::{Quiet, Sleep};
use crate::ledger::stepping_aside::Plea;
use crate::policy::{Patience, Reach, View, bounds};
use crate::report::Outcome;

impl ExecutionRequest {
    /// Returns `quiet_for`, which visits every active task.
    pub(super) fn review_standing(
        &mut self,
        ledger: &Ledger,
        at: HoldingIndex,
        now: Time,
    ) -> Duration {
        let quiet = self.quiet_for(ledger, now);
        let task_quiet = self.task_quiet.lasted(ledger.books[at].releases, now);
        self.standing.overdue = self.waited(now) >= Patience::OVERDUE;
        self.standing.has_lost_hope = task_quiet >= Patience::HOPE;
        self.standing.yields = quiet >= ledger.settings.patience.before_yielding();
        quiet
    }

    fn waited(&self, now: Time) -> Duration {
        self.waiting.first_wait().map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }

    /// For how long nothing has been released by the tasks that ran when it first had to wait.
    /// Later ones do not count, or a stream of them would put off its time-out for ever.
    fn quiet_for(&mut self, ledger: &Ledger, now: Time) -> Duration {
        let serial = *self.waits_from.get_or_insert(ledger.books.latest_serial());
        self.quiet.lasted(ledger.books.progress(self.requester.mode, serial), now)
    }

    pub(super) fn wait(&mut self, ledger: &mut Ledger, place: Place<'_>) -> Result<Flow> {
        let Place { account, at, caller, .. } = place;
        if self.gives_up {
            return Ok(Flow::Next);
        }
        if self.evicting.want_turn() {
            return Ok(Flow::StartOver);
        }
        ledger.check_status(at.task, Status::Interrupted)?;
        if self.waiting.is_past_deadline(caller) {
            return self.run_out_of_time(ledger, place, Outcome::TimedOut);
        }

        // From here on it is judged as the queue will judge it, so the two cannot disagree.
        self.give_back(ledger, at);
        ledger.close_all_leases();
        let (now, patience) = (caller.now(), ledger.settings.patience);
        let mut quiet = self.review_standing(ledger, at, now);
        self.standing.goes_ahead = false;
        let mut wish = Wish {
            account: ledger.books.reference(account),
            ask: self.ask,
            standing: self.standing,
            unevicted: ledger.books[at.mode].pools.storage_used(),
            waits_as_in_spark: false,
            awaited: 0,
            bars_others: false,
            held: ledger.books[at].booked(),
        };
        let claims = ledger.callbacks[at.mode].meet_others(caller);
        let view = ledger.sleepers_view(&wish, claims, ledger.kept_from(at));
        let lent = ledger.lent_to_others(at);
        let view = View { lent, ..view.expect("its account is open") }.reclaimed(&self.ask, 0);
        let bounds = bounds(&view, &self.ask);
        if !bounds.waits() {
            return Ok(self.take(ledger, place));
        }
        wish.awaited = bounds.awaited();

        wish.waits_as_in_spark = bounds.waits_as_in_spark();
        let may_be_unpinned =
            view.has_evictor && view.pools.evictable(self.ask.reach == Reach::Required) > 0;
        let can_recall = ledger.host.loan_recaller && lent > 0;
        let retries = may_be_unpinned || can_recall || view.kept.reserved > 0;
        let (lacks, is_within_share) = (bounds.lacks(), wish.awaited <= bounds.within_share());
        let waited = self.waited(now);
        let mut alarm = Duration::MAX;
        if !wish.waits_as_in_spark {
            let (since, has_timed_out) = (now - waited, quiet >= patience.time_out);
            let insists = wish.insists();
            if ledger.make_way_for(&Plea {
                at,
                lacks,
                insists,
                is_within_share,
                since,
                waited,
                has_timed_out,
            }) {
                self.quiet = Quiet::default();
                quiet = self.quiet_for(ledger, now);
            } else if has_timed_out {
                return match self.take(ledger, place) {
                    Flow::Next => self.run_out_of_time(ledger, place, Outcome::Refused),
                    done => Ok(done),
                };
            }
            alarm = patience.time_out - quiet;
        }
        if retries {
            alarm = alarm.min(Patience::before_retry(waited));
        } else if !wish.waits_as_in_spark {
            alarm = alarm.min(Patience::before_retry(waited).max(Patience::OVERDUE));
        }

        let alarm = now.saturating_add(alarm);
        self.note_growth(ledger, at, if wish.waits_as_in_spark { now } else { alarm });
        ledger.books[at].raise_need(self.ask.most);
        self.plan.iter_mut().for_each(|plan| plan.start_over());
        let bytes = if self.ask.least > 0 { self.ask.least } else { self.ask.most };
        let sleep = Sleep {
            who: ledger.books[account].who.clone(),
            task: at.task,
            bytes,
            cause: Cause::Tasks(wish),
        };
        self.waiting.sleep(ledger, sleep, (now, alarm), caller);
        Ok(Flow::Take(Step::Wait))
    }

    /// A reserve only delays, so the request first tries once more without regard to it. But a short
    /// deadline does not let a task back into the bytes that it has stepped aside from.
    fn run_out_of_time(
        &mut self,
        ledger: &mut Ledger,
        place: Place<'_>,
        outcome: Outcome,
    ) -> Result<Flow> {
        let is_scarce = ledger.needs[place.at.mode].is_scarce();
        let stays_out = outcome == Outcome::TimedOut && ledger.books[place.at.task].is_rerun;
        if is_scarce && !stays_out && !std::mem::replace(&mut self.standing.passes_reserve, true) {
            return Ok(Flow::StartOver);
        }
        // A due request that can use any number of bytes takes what there is.
        let takes_any = self.ask.reach == Reach::Due && self.ask.least == 0;
        match outcome {
            Outcome::TimedOut if !takes_any => Err(self.fail(ledger, place, outcome, self.found)),
            _ => Ok(Flow::Next),
        }
    }
}
