//! The accounts of consumers and owners: opening, moving and closing them.

use std::sync::Arc;
use std::time::Duration;

use super::accounts::{Account, AccountId, Tenant};
use super::attempt::{Goal, Grant};
use super::state::Locked;
use super::{Manager, Progress};
use crate::error::{Error, Result};
use crate::id::Id;
use crate::map;
use crate::mode::Mode;
use crate::size::Size;

impl Manager {
    pub(crate) fn open_account(
        &self,
        mode: Mode,
        task: Option<i64>,
        id: Id,
        tenant: Arc<dyn Tenant>,
    ) -> Result<()> {
        let mut state = self.lock()?;
        let account = Account { tenant: Some(tenant), ..Account::default() };
        state.book(mode).parties.find_or_add(task).consumers.insert(id, account);
        Ok(())
    }

    /// Releases what the account holds and cancels its requests. It may be closed already.
    pub(crate) fn close_account(&self, mode: Mode, task: Option<i64>, id: Id) {
        let account = AccountId { task, consumer: Some(id) };
        let mut state = Locked::new(self);
        let book = state.book(mode);
        // Only a release takes a task that was granted nothing out of the active ones.
        match book.parties.account(account).map(|account| account.booked) {
            None => return,
            Some(0) => {}
            Some(_) => _ = book.withdraw(account, u64::MAX),
        }
        map::remove(&mut book.parties.get(task).consumers, &id);
        book.parties.tidy(task);
        book.waiters.wake_all();
    }

    pub(crate) fn request(
        &self,
        mode: Mode,
        account: AccountId,
        grant: Grant,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        let mut state = self.lock()?;
        state.book(mode).check_open(account)?;
        state.start(mode, account, Goal::Acquire(grant), bytes, timeout)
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
        self.lock()?.book(mode).release(account, bytes)
    }

    /// Moves bytes under one hold of the lock. They exist already, so no cap applies.
    pub(crate) fn transfer(
        &self,
        mode: Mode,
        from: AccountId,
        to: AccountId,
        bytes: u64,
    ) -> Result<()> {
        let mut state = self.lock()?;
        let book = state.book(mode);
        book.check_open(to)?;
        book.close_lease(from);
        book.close_lease(to);
        let held = book.parties.account(from).map_or(0, |account| account.booked);
        if bytes > held {
            let (bytes, held) = (Size(bytes), Size(held));
            return Err(Error::InvalidArgument(format!(
                "cannot transfer {bytes:#} from a holder of {held:#}"
            )));
        }
        if bytes > 0 {
            book.withdraw(from, bytes);
            book.credit(to.task, bytes);
            book.parties.account(to).expect("checked above").add(bytes);
            book.note_peaks(to.task);
            book.guard_leases(to.task);
        }
        Ok(())
    }
}
