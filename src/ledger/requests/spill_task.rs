//! Makes a task's consumers spill for the host, which has consumers of its own and finds them short.

use super::requester::Requester;
use super::spill_plan::{Among, SpillPlan};
use super::waiting::{Sleep, Waiting};
use super::{Procedure, Step};
use crate::error::Result;
use crate::ledger::Ledger;
use crate::ledger::books::{AccountId, AccountIndex, Books, Status};
use crate::ledger::caller::Caller;
use crate::ledger::queue::{Cause, Room};
use crate::mode::Mode;

pub(crate) struct SpillRequest {
    requester: Requester,
    asked: u64,
    held_before: u64,
    plan: SpillPlan,
    waiting: Waiting,
}

impl SpillRequest {
    /// `None` if the task's consumers hold nothing.
    pub fn begin(ledger: &mut Ledger, mode: Mode, task: i64, asked: u64) -> Option<SpillRequest> {
        let id = Some(AccountId::Direct(task)).filter(|_| ledger.consumer_usage(mode, task) > 0)?;
        let direct = ledger.books.find(mode, id)?;
        let requester = Requester::register(&mut ledger.books, id, direct);
        ledger.close_leases_of(ledger.books[direct].at());
        let (held_before, plan) = (held_beside(&ledger.books, direct), SpillPlan::new(mode));
        Some(SpillRequest {
            requester,
            asked,
            held_before,
            plan,
            waiting: Waiting::new(mode, None),
        })
    }
}

/// What the consumers of a direct account's task hold.
fn held_beside(books: &Books, direct: AccountIndex) -> u64 {
    let holding = &books[books[direct].at()];
    holding.booked() - holding.found() - books[direct].booked()
}

impl Procedure for SpillRequest {
    fn next(&mut self, ledger: &mut Ledger, caller: &dyn Caller, _: bool) -> Result<Step> {
        let has_slept = self.waiting.stop(ledger, caller).is_some();
        self.plan.end_call(ledger, caller);
        let direct = self.requester.account(&ledger.books)?;
        let task = ledger.books[direct].at().task;
        if has_slept {
            ledger.check_status(task, Status::Interrupted)?;
        }
        let freed = self.held_before.saturating_sub(held_beside(&ledger.books, direct));
        let bytes = self.asked.saturating_sub(freed);
        while bytes > 0
            && let Some(choice) = self.plan.choose(ledger, direct, (Among::OwnTask, bytes), caller)
        {
            if !choice.is_busy(ledger) {
                return Ok(Step::Spill(self.plan.begin_call(ledger, choice, direct, None, caller)));
            }
            let sleep = Sleep {
                who: ledger.books[direct].who.clone(),
                task,
                bytes,
                cause: Cause::Callback(Room::NoneWould),
            };
            if ledger.books[direct].spilling == 0
                && self.waiting.await_callback(ledger, sleep, caller)
            {
                return ledger.check_status(task, Status::Interrupted).map(|()| Step::Wait);
            }
            self.plan.pass_over(ledger, choice);
        }
        self.abandon(ledger, caller);
        Ok(Step::Done(freed))
    }

    fn abandon(&mut self, ledger: &mut Ledger, caller: &dyn Caller) {
        self.waiting.stop(ledger, caller);
        self.plan.end_call(ledger, caller);
        self.requester.unregister(&mut ledger.books, 0);
    }

    fn has_lost_spiller(&self, ledger: &Ledger) -> bool {
        self.plan.has_lost_holder(ledger)
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}
