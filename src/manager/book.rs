//! One mode's ledger together with its holders, kept in step.

use super::accounts::{AccountId, Parties};
use super::eviction::Evictions;
use super::leasing::Leases;
use super::waiting::Waiters;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::ledger::{Ledger, Taker};
use crate::mode::Mode;
use crate::report::Explanation;

/// The ledger books each open lease at its top, so it overstates what is held and how many
/// tasks are active. A request that fits even so is answered as it is. For any other,
/// `recall_leases` first makes the figures exact.
pub(super) struct Book {
    pub manager: Id,
    pub mode: Mode,
    pub ledger: Ledger,
    pub parties: Parties,
    pub active_tasks: u64,
    pub leases: Leases,
    pub waiters: Waiters,
    pub evictions: Evictions,
    pub storage_peak: u64,
    pub execution_peak: u64,
    /// The latest refusal of storage, without the holders.
    pub storage_shortfall: Option<Explanation>,
}

impl Book {
    pub fn new(manager: Id, mode: Mode, config: &Config) -> Book {
        Book {
            manager,
            mode,
            ledger: Ledger::new(config.policy, config.layout(mode)),
            parties: Parties::default(),
            active_tasks: 0,
            leases: Leases::default(),
            waiters: Waiters::default(),
            evictions: Evictions::default(),
            storage_peak: 0,
            execution_peak: 0,
            storage_shortfall: None,
        }
    }

    /// The party as the ledger sees it once it is active.
    pub fn taker(&mut self, task: Option<i64>) -> Taker {
        let party = self.parties.get(task);
        match task {
            Some(_) => Taker::Task {
                held: party.booked,
                tasks: self.active_tasks + u64::from(!party.active),
            },
            None => Taker::Owner,
        }
    }

    /// Counts a task among the active ones, which lowers the floor that others wait for.
    pub fn activate(&mut self, task: Option<i64>) {
        let party = self.parties.get(task);
        if task.is_some() && !party.active {
            party.active = true;
            self.active_tasks += 1;
            self.waiters.wake_all();
        }
    }

    /// Books bytes to a party. The caller assigns them to one of its accounts, now or later.
    pub fn credit(&mut self, task: Option<i64>, bytes: u64) {
        self.activate(task);
        self.parties.get(task).booked += bytes;
        self.ledger.execution_used += bytes;
        if task.is_none() {
            self.ledger.owners_used += bytes;
        }
    }

    /// Undoes a credit. A task that is left with nothing, and asks for nothing, is not active.
    pub fn debit(&mut self, task: Option<i64>, bytes: u64) {
        let party = self.parties.get(task);
        party.booked -= bytes;
        self.ledger.execution_used -= bytes;
        if task.is_none() {
            self.ledger.owners_used -= bytes;
        }
        let leaves = party.active && party.booked == 0 && party.requests == 0;
        if leaves {
            party.active = false;
            self.active_tasks -= 1;
        }
        if leaves || bytes > 0 {
            self.waiters.wake_all();
        }
    }

    /// Takes up to `bytes` from an account and returns what it held, if it exists.
    pub fn withdraw(&mut self, id: AccountId, bytes: u64) -> Option<u64> {
        self.close_lease(id);
        let party = self.parties.find(id.task)?;
        let account = party.account(id.consumer)?;
        let held = account.booked;
        let released = bytes.min(held);
        account.booked -= released;
        party.releases += u64::from(released > 0);
        self.debit(id.task, released);
        Some(held)
    }

    pub fn release(&mut self, id: AccountId, bytes: u64) -> Result<()> {
        let held = self.withdraw(id, bytes).unwrap_or(0);
        self.offer_lease(id, bytes.min(held));
        self.parties.tidy(id.task);
        Error::check_release(bytes, held)
    }

    /// Fails if the account may take no more bytes.
    pub fn check_open(&mut self, id: AccountId) -> Result<()> {
        let party = self.parties.find(id.task);
        let cancelled = party.as_ref().is_some_and(|party| party.cancelled);
        let exists = id.consumer.is_none()
            || party.is_some_and(|party| party.account(id.consumer).is_some());
        Err(Error::Cancelled(match id.task {
            _ if exists && !cancelled => return Ok(()),
            Some(task) if exists => format!("task {task} was cancelled"),
            Some(task) => format!("task {task} has ended, or its consumer was freed"),
            None => "the owner was freed".to_owned(),
        }))
    }
}

impl Drop for Book {
    /// The lines of the leases belong to the process.
    fn drop(&mut self) {
        self.recall_leases();
    }
}
