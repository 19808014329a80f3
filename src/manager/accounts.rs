//! What tasks and consumers have in common: their accounts, and requests for execution memory.

use std::sync::Arc;
use std::time::Duration;

use super::Manager;
use super::request::Progress;
use super::this_thread::ThisThread;
use crate::error::Result;
use crate::id::Id;
use crate::ledger::{
    AccountId, AccountRef, ConsumerHooks, ExecutionRequest, Order, Spills, Started,
};
use crate::mode::{Grant, Mode, Trait};

impl Manager {
    /// Every request for execution memory that does not fit its lease comes here.
    pub(crate) fn request(&self, mode: Mode, account: AccountId, order: Order) -> Result<Progress> {
        let mut state = self.lock()?;
        match state.ledger.request(mode, account, order, &ThisThread)? {
            Started::Granted(bytes) => Ok(Progress::Done(bytes)),
            Started::Request(it) => self.start(&mut state, ExecutionRequest::new(it, order)),
        }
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
        self.request(mode, account, Order::new(grant, bytes, timeout))?.wait()
    }

    pub(crate) fn release(&self, mode: Mode, account: AccountId, bytes: u64) -> Result<()> {
        self.lock()?.ledger.release(mode, account, bytes)
    }

    pub(crate) fn transfer(
        &self,
        mode: Mode,
        from: AccountId,
        to: AccountId,
        bytes: u64,
    ) -> Result<()> {
        self.lock()?.ledger.transfer(mode, (from, to), bytes, &ThisThread)
    }

    /// Opens the account of a consumer of `task`, or of an owner. `opened` runs under the lock,
    /// before any other thread can find the account.
    pub(crate) fn open_account(
        &self,
        mode: Mode,
        task: Option<i64>,
        named: (Id, Arc<str>),
        spills: Spills,
        hooks: Arc<dyn ConsumerHooks>,
        opened: impl FnOnce(AccountRef),
    ) -> Result<()> {
        opened(self.lock()?.ledger.open_account(mode, task, named, spills, hooks));
        Ok(())
    }

    pub(crate) fn declare(&self, mode: Mode, account: AccountId, declared: Trait) -> Result<()> {
        self.lock()?.ledger.declare(mode, account, declared)
    }

    /// A closed manager has no leases.
    pub(crate) fn stop_leasing(&self, mode: Mode, account: AccountId) {
        if let Ok(mut state) = self.lock() {
            state.ledger.stop_leasing(mode, account);
        }
    }

    /// A closed manager has no accounts.
    pub(crate) fn close_account(&self, mode: Mode, account: AccountId) {
        if let Ok(mut state) = self.lock() {
            state.ledger.close_account(mode, account);
        }
    }
}
