//! Acquiring and releasing storage and unroll memory.
//!
//! A request takes free storage, then borrows free execution bytes, and then has other blocks
//! evicted. It never takes bytes that a task holds.

use super::Ledger;
use super::accounts::OWNERS;
use super::explaining::Shortfall;
use super::steps::{Evicting, Procedure, Sleep, Step, Waiting};
use super::waiters::Cause;
use crate::error::{Error, Result};
use crate::policy::{Pools, StorageKind};
use crate::report::{Outcome, Who};

pub(crate) struct StorageRequest {
    kind: StorageKind,
    block: u64,
    bytes: u64,
    /// Whether the evictor is yet to be called even if no bytes are missing.
    must_evict: bool,
    waiting: Waiting,
    evicting: Evicting,
}

impl StorageRequest {
    pub fn new(kind: StorageKind, block: u64, bytes: u64) -> StorageRequest {
        let (waiting, evicting) = (Waiting::new(None), Evicting::default());
        StorageRequest { kind, block, bytes, must_evict: false, waiting, evicting }
    }

    /// For a block store, which can run out of records before it runs out of bytes.
    pub fn evicting_anyway(self) -> StorageRequest {
        StorageRequest { must_evict: true, ..self }
    }

    fn who(&self) -> Who {
        Who::Block { block: self.block }
    }

    /// A host with a storage lock releases unroll memory, acquires it again as storage, and
    /// counts on success. So a ceiling does not bind bytes that have just been released.
    fn pools(&self, ledger: &Ledger) -> Pools {
        let swapping = ledger.host.storage_lock && self.bytes <= ledger.storage_swap_credit;
        if swapping { ledger.pools.without_ceiling() } else { ledger.pools }
    }

    fn make_room(&mut self, ledger: &mut Ledger) -> Result<Step> {
        let others = ledger.evictions.meet_others();
        if self.must_evict || !self.pools(ledger).covers_storage(self.bytes, others) {
            ledger.recall_under_pressure();
            self.evicting.met_others |= ledger.evictions.any_on_other_threads();
            if self.await_turn(ledger) {
                return Ok(Step::Wait);
            }
        }
        if !self.pools(ledger).admits_storage(self.kind, self.bytes, others) {
            return Err(self.refuse(ledger));
        }
        ledger.pools.borrow_for_storage(ledger.pools.borrowable_for_storage(self.bytes, others));
        let must_evict = std::mem::take(&mut self.must_evict);
        match self.pools(ledger).storage_eviction(self.kind, self.bytes, others) {
            bytes if (bytes > 0 || must_evict) && ledger.host.evictor => {
                Ok(ledger.begin_eviction(&mut self.evicting, Some(self.block), bytes, self.bytes))
            }
            _ => self.conclude(ledger),
        }
    }

    /// Under a host's storage lock evictions do not overlap, and nobody may wait.
    fn await_turn(&mut self, ledger: &mut Ledger) -> bool {
        if ledger.host.storage_lock || !ledger.must_await_turn(&mut self.evicting) {
            return false;
        }
        self.evicting.freed = 0;
        let (who, missing) = (self.who(), self.bytes);
        let sleep = Sleep { who, group: OWNERS, cause: Cause::Callback, missing, limit: None };
        ledger.sleep(&mut self.waiting, sleep)
    }

    fn conclude(&mut self, ledger: &mut Ledger) -> Result<Step> {
        let others = ledger.evictions.meet_others();
        if self.bytes > self.pools(ledger).storage_room(others) {
            let retry = !ledger.host.storage_lock && self.evicting.want_turn();
            return if retry { self.make_room(ledger) } else { Err(self.refuse(ledger)) };
        }
        ledger.end_turn(&mut self.evicting);
        ledger.storage_swap_credit = 0;
        ledger.pools.book_storage(self.kind, self.bytes);
        ledger.storage_peak = ledger.storage_peak.max(ledger.pools.storage_used());
        ledger.recall_if_unsafe(OWNERS);
        ledger.offer_storage_lease();
        Ok(Step::Done(self.bytes))
    }

    #[cold]
    pub fn refuse(&self, ledger: &mut Ledger) -> Error {
        let exact = ledger.recall_leases();
        let (pools, others) = (self.pools(ledger), ledger.evictions.meet_others());
        let shortfall = Shortfall {
            asked: self.bytes,
            found: pools.storage_room(others),
            outcome: Outcome::Refused,
            limit: pools.storage_bound(self.bytes),
            spills: Vec::new(),
            other_spills: 0,
        };
        Error::Refused(ledger.record_storage_refusal(exact, &self.who(), shortfall).clone().into())
    }
}

impl Procedure for StorageRequest {
    fn next(&mut self, ledger: &mut Ledger, storage_locked: bool) -> Result<Step> {
        if !storage_locked {
            return Ok(Step::LockStorage);
        }
        ledger.stop_waiting(&mut self.waiting);
        ledger.close_storage_lease();
        ledger.leases.border_moves = 0;
        let who = self.who();
        match self.evicting.in_callback && !ledger.end_eviction(&mut self.evicting, &who) {
            true => self.conclude(ledger),
            false => self.make_room(ledger),
        }
    }

    fn abandon(&mut self, ledger: &mut Ledger) {
        ledger.stop_waiting(&mut self.waiting);
        if self.evicting.in_callback {
            let who = self.who();
            ledger.end_eviction(&mut self.evicting, &who);
        }
        ledger.end_turn(&mut self.evicting);
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}

/// Has the blocks evicted that are over the ceiling, although nobody asks for their bytes.
pub(crate) struct TrimRequest {
    waiting: Waiting,
    evicting: Evicting,
}

impl TrimRequest {
    pub fn new() -> TrimRequest {
        TrimRequest { waiting: Waiting::new(None), evicting: Evicting::default() }
    }
}

impl Procedure for TrimRequest {
    fn next(&mut self, ledger: &mut Ledger, storage_locked: bool) -> Result<Step> {
        let bytes = ledger.pools.storage_over_ceiling();
        if self.evicting.in_callback || bytes == 0 || !ledger.host.evictor {
            self.abandon(ledger);
            return Ok(Step::Done(self.evicting.freed));
        }
        if !storage_locked {
            return Ok(Step::LockStorage);
        }
        ledger.recall_leases();
        Ok(ledger.begin_eviction(&mut self.evicting, None, bytes, 0))
    }

    fn abandon(&mut self, ledger: &mut Ledger) {
        if self.evicting.in_callback {
            let who = Who::Owner { name: "the process's memory limit".into() };
            ledger.end_eviction(&mut self.evicting, &who);
        }
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}

impl Ledger {
    /// Returns the bytes released, which are no more than are held.
    pub fn release_storage(&mut self, kind: StorageKind, bytes: u64) -> u64 {
        self.close_storage_lease();
        let released = self.pools.release_storage(kind, bytes);
        self.evictions.note_release(released, self.pools.storage_used());
        self.storage_swap_credit = self.storage_swap_credit.saturating_add(released);
        // With a host's lock the pool may not shrink here. The next execution request repays.
        if self.pools.overdraft() > 0 && !self.host.storage_lock {
            let repaid = self.pools.borrowable(0, self.evictions.meet_others());
            self.pools.borrow_for_execution(repaid);
        }
        if released > 0 {
            self.note_release();
            self.offer_storage_lease();
        }
        released
    }

    /// Keeps `kept` of `reserved` unroll bytes as storage and releases the rest.
    pub fn finish_unrolling(&mut self, reserved: u64, kept: u64) {
        self.pools.finish_unrolling(reserved);
        self.release_storage(StorageKind::Block, reserved - kept);
    }

    /// What storage holds, and how much of that is over the ceiling.
    pub fn storage_to_trim(&mut self) -> (u64, u64) {
        self.close_storage_lease();
        (self.pools.storage_used(), self.pools.storage_over_ceiling())
    }

    /// Sets the most that both pools should hold together. Only elastic sharing heeds it.
    pub fn set_ceiling(&mut self, ceiling: Option<u64>) {
        let before = self.pools.ceiling();
        self.pools.set_ceiling(ceiling.filter(|_| self.shares.is_elastic()));
        if before.is_none() && self.pools.ceiling().is_some() {
            // A release within the storage lease may have been the first half of a swap.
            self.close_storage_lease();
            self.storage_swap_credit = u64::MAX;
        }
        self.recall_if_unsafe(OWNERS);
    }
}
