//! One task's off-heap memory, in a Rust `Manager` or behind another copy's function table.

use std::time::Duration;

use datafusion_common::Result;
use memledger::c::mm_handle;
use memledger::{Consumer, Error, Grant, Manager, Mode, Shortcut, Trait};

use crate::denial::{Answer, Denial, external};
use crate::table::Table;

pub(crate) enum Ledger {
    Own(Manager),
    Attached(Table),
}

/// A consumer in either kind of ledger. Dropping it frees it.
pub(crate) enum Account {
    Own(Consumer),
    Attached(Table, mm_handle),
}

impl Ledger {
    pub fn open(&self, task: i64, name: &str) -> Result<Account> {
        match self {
            Ledger::Own(manager) => Consumer::new(manager, Mode::OffHeap, task, name)
                .map(Account::Own)
                .map_err(external),
            Ledger::Attached(table) => Ok(Account::Attached(*table, table.open(task, name)?)),
        }
    }

    pub fn share(&self, task: i64) -> Result<u64> {
        match self {
            Ledger::Own(manager) => manager.task_share(Mode::OffHeap, task).map_err(external),
            Ledger::Attached(table) => table.share(task),
        }
    }

    pub fn set_limit(&self, task: i64, bytes: Option<u64>) -> Result<()> {
        match self {
            Ledger::Own(it) => it.set_task_limit(Mode::OffHeap, task, bytes).map_err(external),
            Ledger::Attached(table) => table.set_limit(task, bytes),
        }
    }

    /// Asks, without waiting, for the account with this [key](Account::key). `None` means that
    /// nothing was asked, because only the account itself can answer.
    #[inline]
    pub fn acquire_by_key(&self, key: u64, bytes: u64, grant: Grant) -> Option<Answer> {
        match self {
            Ledger::Own(_) => Shortcut::from_bits(key)?.try_acquire(bytes).then_some(Ok(())),
            Ledger::Attached(table) => Some(table.acquire(key, bytes, grant, Duration::ZERO)),
        }
    }

    /// Returns whether the bytes were released.
    #[inline]
    pub fn release_by_key(&self, key: u64, bytes: u64) -> bool {
        match self {
            Ledger::Own(_) => Shortcut::from_bits(key).is_some_and(|it| it.try_release(bytes)),
            Ledger::Attached(table) => {
                table.release(key, bytes);
                true
            }
        }
    }
}

impl Account {
    /// A number through which most calls can be made without a reference to this account.
    pub fn key(&self) -> u64 {
        match self {
            Account::Own(consumer) => consumer.shortcut().to_bits(),
            Account::Attached(_, handle) => *handle,
        }
    }

    pub fn declare(&self, declared: Trait) -> Result<()> {
        match self {
            Account::Own(consumer) => consumer.declare(declared).map_err(external),
            Account::Attached(table, handle) => table.declare(*handle, declared),
        }
    }

    pub fn acquire(&self, bytes: u64, grant: Grant, wait: Duration) -> Answer {
        let granted = match self {
            Account::Own(consumer) => consumer.acquire(bytes, grant, Some(wait)),
            Account::Attached(table, handle) => return table.acquire(*handle, bytes, grant, wait),
        };
        granted.map(drop).map_err(|error| match error {
            Error::Refused(why) => Denial::Refused(why.to_string()),
            Error::StepAside(why) => Denial::SteppedAside(why.to_string()),
            Error::TimedOut(why) => Denial::TimedOut(why.to_string()),
            error => Denial::Failed(external(error)),
        })
    }

    /// This falls short only after the task's or the manager's end, which has released the bytes.
    pub fn release(&self, bytes: u64) {
        match self {
            Account::Own(consumer) => drop(consumer.release(bytes)),
            Account::Attached(table, handle) => table.release(*handle, bytes),
        }
    }

    /// A consumer of a closed manager holds nothing.
    pub fn usage(&self) -> u64 {
        match self {
            Account::Own(consumer) => consumer.usage().unwrap_or(0),
            Account::Attached(table, handle) => table.usage(*handle).unwrap_or(0),
        }
    }

    pub fn peak(&self) -> u64 {
        match self {
            Account::Own(consumer) => consumer.peak().unwrap_or(0),
            Account::Attached(table, handle) => table.peak(*handle).unwrap_or(0),
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if let Account::Attached(table, handle) = self {
            table.free(*handle);
        }
    }
}
