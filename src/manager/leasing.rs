//! When leases open, how wide, and when they are taken back.
//!
//! Every holding inside a lease must be one that Spark would grant at once, moving no pool. So a
//! lease is cut from its pool's free bytes, and no task with a lease has booked more than the cap
//! that would apply if every such task were active and storage had filled its own lease.

use super::accounts::AccountId;
use super::book::Book;
use super::lease::{Key, Lease, REACH};
use crate::ledger::StorageKind;
use crate::map::{self, Map};

/// Up to this many open leases, a slow grant reads them all to find the exact peaks.
const FEW_LEASES: usize = 32;

/// Up to this many open leases, those of tasks that hold nothing are left alone.
const FIRST_SWEEP: usize = 1024;

/// After a request that did not fit, this many chances to open a lease are let pass. Under
/// lasting pressure each would be recalled before it had been used.
const PAUSE: u8 = 4;

#[derive(Default)]
pub(super) struct Leases {
    /// Execution leases, by line.
    open: Map<usize, (AccountId, Lease)>,
    pub storage: Option<Lease>,
    /// The total width of `open`.
    width: u64,
    /// No task with an open lease has booked more.
    ceiling: u64,
    /// The length of `open` after the last sweep.
    swept: usize,
    paused: u8,
}

impl Leases {
    pub fn execution(&self) -> impl Iterator<Item = (AccountId, Lease)> {
        self.open.values().copied()
    }
}

impl Book {
    /// A release on the fast path wakes nobody, credits no eviction and repays no overdraft.
    fn may_lease(&mut self) -> bool {
        if self.leases.paused > 0 {
            self.leases.paused -= 1;
            return false;
        }
        self.waiters.is_empty() && self.evictions.is_empty() && self.ledger.overdraft() == 0
    }

    /// Opens a lease if one is safe, for an account that has just moved by `step` bytes.
    pub fn offer_lease(&mut self, id: AccountId, step: u64) {
        if step == 0 || !self.may_lease() {
            return;
        }
        let party = self.parties.get(id.task);
        if party.requests > 0 || party.cancelled {
            return;
        }
        let account = party.account(id.consumer).expect("it has just moved");
        let (held, peak) = (account.booked, account.peak);

        // Twice the peak lets a growing holder double between slow calls. Beyond its last step
        // it gets a fair part only, or it would soon be recalled for the sake of another.
        let taker = self.taker(id.task);
        let assured = self.ledger.execution_assured(taker);
        let fair = (self.ledger.execution_free() / self.active_tasks.max(1)).min(assured / 2);
        let spare = (peak.saturating_mul(2) - held).min(fair.max(step)).min(assured).min(REACH);
        if held + spare == 0 {
            return;
        }

        self.credit(id.task, spare);
        let booked = id.task.map_or(0, |_| self.parties.get(id.task).booked);
        let safe = self.ledger.allows_holding(self.leases.ceiling.max(booked), self.active_tasks);
        let key = match (id.consumer, id.task) {
            (Some(consumer), _) => Key::consumer(consumer),
            (None, task) => {
                Key::task(self.manager, self.mode, task.expect("no consumer, so a task"))
            }
        };
        let Some(lease) = safe.then(|| self.open_line(key, held, spare, false)).flatten() else {
            return self.debit(id.task, spare);
        };

        let party = self.parties.get(id.task);
        party.leased += lease.width();
        let account = party.account(id.consumer).expect("it has just moved");
        account.booked += spare;
        account.lease = Some(lease);
        self.leases.open.insert(lease.line(), (id, lease));
        self.leases.width += lease.width();
        self.leases.ceiling = self.leases.ceiling.max(booked);
        if self.leases.open.len() > FIRST_SWEEP.max(2 * self.leases.swept) {
            self.sweep();
        }
    }

    /// Opens a lease on the free storage, if that is safe.
    pub fn offer_storage_lease(&mut self, needs_storage_lock: bool) {
        let Some(spare) = self.ledger.storage_assured().filter(|_| self.may_lease()) else {
            return;
        };
        let (held, spare) = (self.ledger.storage_used, spare.min(REACH));
        self.ledger.book_storage(StorageKind::Block, spare);
        if self.ledger.allows_holding(self.leases.ceiling, self.active_tasks) {
            let key = Key::storage(self.manager, self.mode);
            self.leases.storage = self.open_line(key, held, spare, needs_storage_lock);
        }
        if self.leases.storage.is_none() {
            self.ledger.release_storage(StorageKind::Block, spare);
        }
    }

    /// If the key's lines are all taken, the holder that is busy now displaces one that was.
    fn open_line(&mut self, key: Key, held: u64, spare: u64, locked: bool) -> Option<Lease> {
        Lease::open(key, held, spare, locked).or_else(|| {
            let (displaced, _) = *key.probes().find_map(|line| self.leases.open.get(&line))?;
            self.recall_lease(displaced);
            Lease::open(key, held, spare, locked)
        })
    }

    /// Makes one account's booking exact. Its party stays in the table.
    pub fn close_lease(&mut self, id: AccountId) {
        let Some(party) = self.parties.find(id.task).filter(|party| party.leased > 0) else {
            return;
        };
        let Some(account) = party.account(id.consumer) else {
            return;
        };
        let Some(lease) = account.lease.take() else {
            return;
        };
        let reading = lease.close();
        account.booked = reading.held;
        account.peak = account.peak.max(reading.peak);
        party.peak = party.peak.max(reading.peak);
        party.leased -= lease.width();
        self.execution_peak = self.execution_peak.max(reading.peak);

        map::remove(&mut self.leases.open, &lease.line());
        self.leases.width -= lease.width();
        if self.leases.open.is_empty() {
            (self.leases.ceiling, self.leases.swept) = (0, 0);
        }
        self.debit(id.task, lease.top() - reading.held);
    }

    pub fn close_storage_lease(&mut self) {
        if let Some(lease) = self.leases.storage.take() {
            let reading = lease.close();
            self.storage_peak = self.storage_peak.max(reading.peak);
            self.ledger.release_storage(StorageKind::Block, lease.top() - reading.held);
        }
    }

    /// Makes the bookings of one task exact. It stays in the table.
    pub fn close_leases_of(&mut self, task: i64) {
        let task = Some(task);
        self.close_lease(AccountId { task, consumer: None });
        let mut index = 0;
        while let Some(party) = self.parties.find(task).filter(|party| party.leased > 0) {
            let consumer = party.consumers.get_index(index).expect("a lease is some account's");
            let consumer = Some(*consumer.0);
            self.close_lease(AccountId { task, consumer });
            index += 1;
        }
    }

    fn recall_lease(&mut self, id: AccountId) {
        self.close_lease(id);
        self.parties.tidy(id.task);
    }

    /// Makes every figure exact. Each lease was opened by a slow call, which pays for this.
    pub fn recall_leases(&mut self) {
        self.close_storage_lease();
        while let Some((_, &(id, _))) = self.leases.open.last() {
            self.recall_lease(id);
        }
    }

    /// Makes every figure exact for a request that does not fit the overstated ones.
    pub fn recall_under_pressure(&mut self) {
        self.leases.paused = PAUSE;
        self.recall_leases();
    }

    /// Takes the leases back if a booking, `task`'s or storage's, has made one unsafe.
    pub fn guard_leases(&mut self, task: Option<i64>) {
        if self.leases.open.is_empty() && self.ledger.overdraft() == 0 {
            return;
        }
        let party = self.parties.get(task);
        if task.is_some() && party.leased > 0 {
            self.leases.ceiling = self.leases.ceiling.max(party.booked);
        }
        if !self.ledger.allows_holding(self.leases.ceiling, self.active_tasks) {
            self.recall_leases();
        }
    }

    /// Forgets the tasks that only an empty lease keeps in the table.
    fn sweep(&mut self) {
        let is_empty =
            |(id, lease): &(AccountId, Lease)| id.consumer.is_none() && lease.peek().held == 0;
        let empty: Vec<_> = self.leases.execution().filter(is_empty).collect();
        for (id, _) in empty {
            self.recall_lease(id);
        }
        self.leases.swept = self.leases.open.len();
    }

    /// Raises the peaks of the pool and of `task` to what they are known to hold.
    pub fn note_peaks(&mut self, task: Option<i64>) {
        let party = self.parties.get(task);
        if self.ledger.execution_used <= self.execution_peak && party.booked <= party.peak {
            return;
        }
        let (mut spare, mut own_spare) = (self.leases.width, party.leased);
        if self.leases.open.len() <= FEW_LEASES {
            (spare, own_spare) = (0, 0);
            for (id, lease) in self.leases.execution() {
                let unused = lease.top() - lease.peek().held;
                spare += unused;
                own_spare += if id.task == task { unused } else { 0 };
            }
        }
        party.peak = party.peak.max(party.booked - own_spare);
        let used = (self.ledger.execution_used - spare).max(party.peak);
        self.execution_peak = self.execution_peak.max(used);
    }
}
