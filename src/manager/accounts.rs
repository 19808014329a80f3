//! Who holds one mode's execution memory.

use std::sync::Arc;

use super::lease::{Lease, Reading};
use crate::error::CallbackResult;
use crate::id::Id;
use crate::map::{self, Map};
use crate::report::{Explanation, Who};

/// What the manager needs from a consumer or an owner. It calls only the first two under its lock.
pub(crate) trait Tenant: Send + Sync {
    fn name(&self) -> &Arc<str>;
    fn can_spill(&self) -> bool;
    fn spill(self: Arc<Self>, trigger: Option<Id>, bytes: u64) -> CallbackResult;
    /// Gives up its pages, and returns how many there were.
    fn reclaim_pages(&self) -> usize;
}

/// Names one holding within a mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AccountId {
    /// `None` for an owner.
    pub task: Option<i64>,
    /// `None` for the bytes that a task books directly.
    pub consumer: Option<Id>,
}

impl AccountId {
    pub fn direct(task: i64) -> AccountId {
        AccountId { task: Some(task), consumer: None }
    }
}

#[derive(Default)]
pub(super) struct Account {
    /// What it holds; with a lease, the most that it may.
    pub booked: u64,
    pub peak: u64,
    pub lease: Option<Lease>,
    pub tenant: Option<Arc<dyn Tenant>>,
    pub spilling: bool,
    /// The outermost callback within which it was last asked to spill in vain.
    pub barren_within: Option<Id>,
    /// Its latest request that fell short, without the holders.
    pub shortfall: Option<Box<Explanation>>,
}

impl Account {
    pub fn add(&mut self, bytes: u64) {
        self.booked += bytes;
        self.peak = self.peak.max(self.booked);
    }

    pub fn read(&self) -> Reading {
        let leased = self.lease.map(Lease::peek);
        Reading {
            held: leased.map_or(self.booked, |reading| reading.held),
            peak: leased.map_or(0, |reading| reading.peak).max(self.peak),
        }
    }

    pub fn can_spill(&self) -> bool {
        self.tenant.as_ref().is_some_and(|tenant| tenant.can_spill())
    }

    pub fn who(&self, task: Option<i64>) -> Who {
        let name = self.tenant.as_ref().map(|tenant| tenant.name().clone());
        match (task, name) {
            (Some(task), None) => Who::Task { task },
            (Some(task), Some(name)) => Who::Consumer { name, task },
            (None, name) => Who::Owner { name: name.unwrap_or_default() },
        }
    }
}

/// The accounts that share one cap: a task's, or all the owners'.
#[derive(Default)]
pub(super) struct Party {
    /// Tells this task from an earlier or later one with the same id.
    pub life: u64,
    /// Its accounts' bookings, and the bytes that its unfinished requests have found.
    pub booked: u64,
    pub peak: u64,
    /// The total width of its open leases.
    pub leased: u64,
    /// Whether it counts among the active tasks.
    pub active: bool,
    pub cancelled: bool,
    /// Its unfinished requests. They keep it active, and keep leases from opening.
    pub requests: u32,
    /// Rises with every release, so that a request can tell whether to ask the pool again.
    pub releases: u64,
    /// Rises with every grant made outside a callback. To a request that is spilling, that is a
    /// grant to another thread.
    pub grants: u64,
    pub direct: Account,
    pub consumers: Map<Id, Account>,
}

impl Party {
    pub fn account(&mut self, consumer: Option<Id>) -> Option<&mut Account> {
        match consumer {
            None => Some(&mut self.direct),
            Some(id) => self.consumers.get_mut(&id),
        }
    }

    pub fn accounts(&self) -> impl Iterator<Item = (Option<Id>, &Account)> {
        let consumers = self.consumers.iter().map(|(id, account)| (Some(*id), account));
        consumers.chain([(None, &self.direct)])
    }

    pub fn held(&self) -> u64 {
        if self.leased == 0 {
            return self.booked;
        }
        let spare = |(_, account): (_, &Account)| account.booked - account.read().held;
        self.booked - self.accounts().map(spare).sum::<u64>()
    }

    fn is_idle(&self) -> bool {
        !self.active && !self.cancelled && self.requests == 0 && self.consumers.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Parties {
    tasks: Map<i64, Party>,
    pub owners: Party,
    /// Where the last task was found. One call looks the same task up several times.
    recent: usize,
    lives: u64,
}

impl Parties {
    #[inline(always)]
    pub fn find(&mut self, task: Option<i64>) -> Option<&mut Party> {
        let Some(task) = task else {
            return Some(&mut self.owners);
        };
        if self.tasks.get_index(self.recent).is_none_or(|(id, _)| *id != task) {
            self.recent = self.index_of(task)?;
        }
        Some(&mut self.tasks[self.recent])
    }

    #[inline(never)]
    fn index_of(&self, task: i64) -> Option<usize> {
        self.tasks.get_index_of(&task)
    }

    /// A party that a request, a lease or a consumer keeps in the table.
    #[inline(always)]
    pub fn get(&mut self, task: Option<i64>) -> &mut Party {
        self.find(task).expect("a party in use stays in the table")
    }

    pub fn find_or_add(&mut self, task: Option<i64>) -> &mut Party {
        if let (None, Some(task)) = (self.find(task), task) {
            self.lives += 1;
            let party = Party { life: self.lives, ..Party::default() };
            self.recent = self.tasks.insert_full(task, party).0;
        }
        self.get(task)
    }

    pub fn account(&mut self, id: AccountId) -> Option<&mut Account> {
        self.find(id.task)?.account(id.consumer)
    }

    pub fn remove(&mut self, task: i64) -> Option<Party> {
        map::remove(&mut self.tasks, &task)
    }

    /// Forgets a task that has nothing to remember, because hosts need not end their tasks.
    pub fn tidy(&mut self, task: Option<i64>) {
        if let Some(id) = task
            && self.find(task).is_some_and(|party| party.is_idle())
        {
            self.remove(id);
        }
    }

    pub fn tasks_mut(&mut self) -> impl Iterator<Item = (i64, &mut Party)> {
        self.tasks.iter_mut().map(|(task, party)| (*task, party))
    }

    pub fn all(&self) -> impl Iterator<Item = (Option<i64>, &Party)> {
        let tasks = self.tasks.iter().map(|(task, party)| (Some(*task), party));
        tasks.chain([(None, &self.owners)])
    }
}
