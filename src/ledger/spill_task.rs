//! Makes a task's consumers spill for the host, which has consumers of its own and finds them short.

use super::Ledger;
use super::account::{AccountId, GroupIndex};
use super::requester::Requester;
use super::spilling::{Among, SpillPlan};
use super::steps::{Procedure, Sleep, Step, Waiting};
use super::waiters::Cause;
use crate::error::Result;

pub(crate) struct SpillRequest {
    requester: Requester,
    asked: u64,
    held_before: u64,
    plan: SpillPlan,
    waiting: Waiting,
}

impl SpillRequest {
    /// `None` if the task's consumers hold nothing.
    pub fn begin(ledger: &mut Ledger, task: i64, asked: u64) -> Option<SpillRequest> {
        let group = ledger.accounts.find_task(task).filter(|_| ledger.consumer_usage(task) > 0)?;
        let direct = ledger.accounts[group].accounts[0];
        let requester = Requester::register(ledger, AccountId::Direct(task), direct);
        ledger.close_leases_of(group);
        let (held_before, plan) = (held_by_consumers(ledger, group), SpillPlan::new());
        Some(SpillRequest { requester, asked, held_before, plan, waiting: Waiting::new(None) })
    }
}

fn held_by_consumers(ledger: &Ledger, group: GroupIndex) -> u64 {
    let group = &ledger.accounts[group];
    group.booked - group.found - ledger.accounts[group.accounts[0]].booked()
}

impl Procedure for SpillRequest {
    fn next(&mut self, ledger: &mut Ledger, _storage_locked: bool) -> Result<Step> {
        let has_slept = ledger.stop_waiting(&mut self.waiting).is_some();
        self.plan.end_call(ledger);
        let (direct, exact) = (self.requester.account(ledger)?, ledger.recall_leases());
        let group = ledger.accounts[direct].group;
        if has_slept {
            ledger.check_may_wait(group)?;
        }
        let freed = self.held_before.saturating_sub(held_by_consumers(ledger, group));
        let missing = self.asked.saturating_sub(freed);
        while missing > 0
            && let Some(choice) = self.plan.choose(ledger, exact, direct, Among::OwnTask, missing)
        {
            if !choice.is_busy(ledger) {
                return Ok(Step::Spill(self.plan.begin_call(ledger, choice, direct, None)));
            }
            let who = ledger.accounts[direct].who.clone();
            let sleep = Sleep { who, group, cause: Cause::Callback, missing, limit: None };
            if ledger.may_await_callbacks(direct) && ledger.sleep(&mut self.waiting, sleep) {
                return ledger.check_may_wait(group).map(|()| Step::Wait);
            }
            self.plan.pass_over(ledger, choice);
        }
        self.abandon(ledger);
        Ok(Step::Done(freed))
    }

    fn abandon(&mut self, ledger: &mut Ledger) {
        ledger.stop_waiting(&mut self.waiting);
        self.plan.end_call(ledger);
        if let Some(group) = self.requester.group(ledger) {
            ledger.accounts[group].requests -= 1;
            ledger.debit(group, 0);
            ledger.forget_if_idle(group);
        }
    }

    fn has_lost_spiller(&self, ledger: &Ledger) -> bool {
        self.plan.has_lost_holder(ledger)
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}
