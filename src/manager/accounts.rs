//! What tasks and consumers have in common: their accounts, and requests for execution memory.

use std::sync::Arc;
use std::time::Duration;

use super::Manager;
use super::request::Progress;
use crate::error::Result;
use crate::id::Id;
use crate::ledger::{AccountId, AccountRef, AtOnce, ConsumerHooks, ExecutionRequest, Spills};
use crate::mode::{Grant, Mode, Trait};

impl Manager {
    /// Every request for execution memory that does not fit its lease comes here.
    pub(crate) fn request(
        &self,
        mode: Mode,
        account: AccountId,
        grant: Grant,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        self.request_with_slack(mode, account, grant, (bytes, 0), timeout)
    }

    /// A required request may be granted up to `slack` bytes short.
    #[inline]
    pub(super) fn request_with_slack(
        &self,
        mode: Mode,
        account: AccountId,
        grant: Grant,
        (bytes, slack): (u64, u64),
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        let mut state = self.lock()?;
        let ledger = state.ledger(mode);
        let found = match ledger.answer_at_once(account, grant, bytes)? {
            AtOnce::Granted(bytes) => return Ok(Progress::Done(bytes)),
            AtOnce::Unanswered(found) => found,
        };
        let request = ExecutionRequest::begin(ledger, (account, found), grant, bytes, timeout);
        self.start(&mut state, mode, request.with_slack(slack))
    }

    /// Out of line, so that what a Rust caller inlines is only the lease.
    #[inline(never)]
    pub(crate) fn acquire(
        &self,
        mode: Mode,
        account: AccountId,
        grant: Grant,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<u64> {
        self.request(mode, account, grant, bytes, timeout)?.wait()
    }

    pub(crate) fn release(&self, mode: Mode, account: AccountId, bytes: u64) -> Result<()> {
        self.lock()?.ledger(mode).release(account, bytes)
    }

    pub(crate) fn transfer(
        &self,
        mode: Mode,
        from: AccountId,
        to: AccountId,
        bytes: u64,
    ) -> Result<()> {
        self.lock()?.ledger(mode).transfer(from, to, bytes)
    }

    /// Opens the account of a consumer of `task`, or of an owner. `opened` runs under the lock,
    /// before any other thread can find the account.
    pub(crate) fn open_account(
        &self,
        mode: Mode,
        task: Option<i64>,
        (id, name): (Id, Arc<str>),
        spills: Spills,
        hooks: Arc<dyn ConsumerHooks>,
        opened: impl FnOnce(AccountRef),
    ) -> Result<()> {
        opened(self.lock()?.ledger(mode).open_account(task, id, name, spills, hooks));
        Ok(())
    }

    pub(crate) fn declare(&self, mode: Mode, account: AccountId, declared: Trait) -> Result<()> {
        self.lock()?.ledger(mode).declare(account, declared)
    }

    /// A closed manager has no leases.
    pub(crate) fn stop_leasing(&self, mode: Mode, account: AccountId) {
        if let Ok(mut state) = self.lock() {
            state.ledger(mode).stop_leasing(account);
        }
    }

    /// A closed manager has no accounts.
    pub(crate) fn close_account(&self, mode: Mode, account: AccountId) {
        if let Ok(mut state) = self.lock() {
            state.ledger(mode).close_account(account);
        }
    }
}
