//! Ties an unfinished request to its account and its task, either of which may be gone whenever
//! the manager's lock has been left.

use super::Ledger;
use super::account::{AccountId, AccountIndex, AccountRef, GroupIndex};
use super::accounts::OWNERS;
use super::group::Status;
use super::tasks::closed;
use crate::callback;
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Requester {
    id: AccountId,
    account: AccountRef,
    /// The task's direct account, which lasts exactly as long as the task. `None` for an owner.
    task: Option<AccountRef>,
}

impl Requester {
    /// Counts a request with the account's group, which then stays in the table and gets no lease.
    /// The request must lower `Group::requests` again, unless its task ends first.
    pub fn register(ledger: &mut Ledger, id: AccountId, account: AccountIndex) -> Requester {
        let index = ledger.accounts[account].group;
        ledger.renew_age(index);
        let group = &mut ledger.accounts[index];
        group.requests += 1;
        let direct = group.is_task().then(|| group.accounts[0]);
        let task = direct.map(|direct| ledger.accounts.reference(direct));
        Requester { id, account: ledger.accounts.reference(account), task }
    }

    /// The request's group, unless its task has ended. That takes its found bytes with it.
    #[inline]
    pub fn group(&self, ledger: &Ledger) -> Option<GroupIndex> {
        let Some(task) = self.task else {
            return Some(OWNERS);
        };
        ledger.accounts.follow(task).map(|direct| ledger.accounts[direct].group)
    }

    /// The request's account, or why the request is cancelled.
    #[inline]
    pub fn account(&self, ledger: &Ledger) -> Result<AccountIndex> {
        match (self.group(ledger), self.id) {
            (None, AccountId::Consumer(task, _)) => Err(closed(AccountId::Direct(task))),
            (None, id) => Err(closed(id)),
            (Some(_), id) => ledger.accounts.follow(self.account).ok_or_else(|| closed(id)),
        }
    }
}

impl Ledger {
    /// Whether a request of this account may wait for another thread's callback. From inside a
    /// callback, or from a holder that is being spilled, that callback may need the asker's lock.
    pub(super) fn may_await_callbacks(&self, account: AccountIndex) -> bool {
        self.accounts[account].spilling == 0 && callback::outermost().is_none()
    }

    /// Fails if the group's task has been interrupted, or worse.
    pub(super) fn check_may_wait(&self, group: GroupIndex) -> Result<()> {
        let task = &self.accounts[group];
        match task.task().filter(|_| task.status == Status::Interrupted) {
            Some(task) => Err(Error::Cancelled(format!("task {task} was interrupted"))),
            None => self.check_status(group),
        }
    }
}
