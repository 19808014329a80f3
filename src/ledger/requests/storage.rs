//! Acquiring and releasing storage and unroll memory.
//!
//! A request takes free storage, then borrows free execution bytes, and then has other blocks
//! evicted. It never takes bytes that a task holds.

use super::waiting::{Sleep, Waiting};
use super::{Procedure, Step};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::books::{HoldingIndex, OWNERS};
use crate::ledger::callbacks::Evicting;
use crate::ledger::caller::Caller;
use crate::ledger::explaining::Shortfall;
use crate::ledger::queue::{Cause, Room};
use crate::mode::Mode;
use crate::policy::{Pools, StorageKind};
use crate::report::{Outcome, Who};

pub(crate) struct StorageRequest {
    kind: StorageKind,
    mode: Mode,
    block: u64,
    bytes: u64,
    /// Whether the evictor is yet to be called even if no bytes are missing.
    must_evict: bool,
    is_evicting: bool,
    waiting: Waiting,
    evicting: Evicting,
}

impl StorageRequest {
    pub fn new(kind: StorageKind, mode: Mode, block: u64, bytes: u64) -> StorageRequest {
        let (waiting, evicting) = (Waiting::new(mode, None), Evicting::default());
        StorageRequest {
            kind,
            mode,
            block,
            bytes,
            must_evict: false,
            is_evicting: false,
            waiting,
            evicting,
        }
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
        let totals = &ledger.books[self.mode];
        totals.pools.seen_by(!ledger.host.storage_lock || self.bytes > totals.swap_credit)
    }

    fn make_room(&mut self, ledger: &mut Ledger, caller: &dyn Caller) -> Result<Step> {
        let (mode, others) = (self.mode, ledger.callbacks[self.mode].meet_others(caller));
        if self.must_evict || !self.pools(ledger).covers_storage(self.bytes, others) {
            ledger.leases[mode].pause();
            ledger.close_leases(mode);
            self.evicting.met_others |= ledger.callbacks[mode].are_others_evicting(caller);
            if self.await_turn(ledger, caller) {
                return Ok(Step::Wait);
            }
        }
        if !self.pools(ledger).admits_storage(self.kind, self.bytes, others) {
            return Err(self.refuse(ledger, caller));
        }
        let pools = &mut ledger.books[mode].pools;
        pools.borrow_for_storage(pools.borrowable_for_storage(self.bytes, others));
        let bytes = self.pools(ledger).storage_eviction(self.kind, self.bytes, others);
        self.is_evicting =
            (std::mem::take(&mut self.must_evict) || bytes > 0) && ledger.host.evictor;
        match self.is_evicting {
            true => Ok(ledger.begin_eviction(
                mode,
                &self.evicting,
                Some(self.block),
                (bytes, self.bytes),
                caller,
            )),
            false => self.conclude(ledger, caller),
        }
    }

    /// Under a host's storage lock evictions do not overlap, and nobody may wait.
    fn await_turn(&mut self, ledger: &mut Ledger, caller: &dyn Caller) -> bool {
        if ledger.host.storage_lock
            || !ledger.callbacks[self.mode].must_await_turn(&mut self.evicting, caller)
        {
            return false;
        }
        self.evicting.freed = 0;
        let cause = Cause::Callback(if self.must_evict { Room::NoneWould } else { Room::Storage });
        let sleep = Sleep { who: self.who(), task: OWNERS, bytes: self.bytes, cause };
        self.waiting.await_callback(ledger, sleep, caller)
    }

    /// Accounts for the evictor's call, if one was made. Returns whether it was the last.
    fn end_eviction(&mut self, ledger: &mut Ledger, caller: &dyn Caller) -> bool {
        let who = self.who();
        std::mem::take(&mut self.is_evicting)
            && !ledger.end_eviction(self.mode, &mut self.evicting, &who, caller)
    }

    fn conclude(&mut self, ledger: &mut Ledger, caller: &dyn Caller) -> Result<Step> {
        let (mode, others) = (self.mode, ledger.callbacks[self.mode].meet_others(caller));
        if self.bytes > self.pools(ledger).storage_room(others) {
            return match !ledger.host.storage_lock && self.evicting.want_turn() {
                true => self.make_room(ledger, caller),
                false => Err(self.refuse(ledger, caller)),
            };
        }
        ledger.end_turn(mode, &mut self.evicting);
        let totals = &mut ledger.books[mode];
        totals.swap_credit = 0;
        totals.pools.book_storage(self.kind, self.bytes);
        totals.peaks.storage = totals.peaks.storage.max(totals.pools.storage_used());
        ledger.close_leases_if_unsafe(HoldingIndex { task: OWNERS, mode });
        ledger.offer_storage_lease(mode);
        Ok(Step::Done(self.bytes))
    }

    #[cold]
    pub fn refuse(&self, ledger: &mut Ledger, caller: &dyn Caller) -> Error {
        ledger.close_leases(self.mode);
        let (pools, others) = (self.pools(ledger), ledger.callbacks[self.mode].meet_others(caller));
        let (found, limit) = (pools.storage_room(others), pools.storage_bound(self.bytes));
        let shortfall = Shortfall::new(self.bytes, found, Outcome::Refused, limit);
        ledger.refuse_storage(self.mode, &self.who(), shortfall)
    }
}

impl Procedure for StorageRequest {
    fn next(
        &mut self,
        ledger: &mut Ledger,
        caller: &dyn Caller,
        storage_locked: bool,
    ) -> Result<Step> {
        if !storage_locked {
            return Ok(Step::LockStorage);
        }
        self.waiting.stop(ledger, caller);
        ledger.leases[self.mode].close_storage(&mut ledger.books);
        match self.end_eviction(ledger, caller) {
            true => self.conclude(ledger, caller),
            false => self.make_room(ledger, caller),
        }
    }

    fn abandon(&mut self, ledger: &mut Ledger, caller: &dyn Caller) {
        self.waiting.stop(ledger, caller);
        self.end_eviction(ledger, caller);
        ledger.end_turn(self.mode, &mut self.evicting);
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}

/// Has the off-heap blocks evicted that are over the ceiling, although nobody asks for their bytes.
pub(crate) struct TrimRequest {
    waiting: Waiting,
    /// Set while the evictor runs.
    evicting: Option<Evicting>,
}

impl TrimRequest {
    pub fn new() -> TrimRequest {
        TrimRequest { waiting: Waiting::new(Mode::OffHeap, None), evicting: None }
    }
}

impl Procedure for TrimRequest {
    fn next(
        &mut self,
        ledger: &mut Ledger,
        caller: &dyn Caller,
        storage_locked: bool,
    ) -> Result<Step> {
        let bytes = ledger.books[Mode::OffHeap].pools.storage_over_ceiling();
        if self.evicting.is_some() || bytes == 0 || !ledger.host.evictor {
            self.abandon(ledger, caller);
            return Ok(Step::Done(0));
        }
        if !storage_locked {
            return Ok(Step::LockStorage);
        }
        ledger.close_leases(Mode::OffHeap);
        let evicting = self.evicting.insert(Evicting::default());
        Ok(ledger.begin_eviction(Mode::OffHeap, evicting, None, (bytes, 0), caller))
    }

    fn abandon(&mut self, ledger: &mut Ledger, caller: &dyn Caller) {
        if let Some(mut evicting) = self.evicting.take() {
            let who = Who::Owner { name: "the process's memory limit".into() };
            ledger.end_eviction(Mode::OffHeap, &mut evicting, &who, caller);
        }
    }

    fn waiting(&self) -> &Waiting {
        &self.waiting
    }
}

impl Ledger {
    /// Returns the bytes released, which are no more than are held.
    pub fn release_storage(
        &mut self,
        kind: StorageKind,
        mode: Mode,
        bytes: u64,
        caller: &dyn Caller,
    ) -> u64 {
        self.leases[mode].close_storage(&mut self.books);
        let (totals, callbacks) = (&mut self.books[mode], &mut self.callbacks[mode]);
        let released = totals.pools.release_storage(kind, bytes);
        callbacks.note_release(released, totals.pools.storage_used(), caller);
        totals.swap_credit = totals.swap_credit.saturating_add(released);
        // With a host's lock the pool may not shrink here. The next execution request repays.
        if totals.pools.overdraft() > 0 && !self.host.storage_lock {
            let repaid = totals.pools.borrowable(0, callbacks.meet_others(caller));
            totals.pools.borrow_for_execution(repaid);
        }
        if released > 0 {
            self.offer_storage_lease(mode);
        }
        released
    }

    /// Keeps `kept` of `reserved` unroll bytes as storage and releases the rest.
    pub fn finish_unrolling(&mut self, mode: Mode, reserved: u64, kept: u64, caller: &dyn Caller) {
        self.books[mode].pools.finish_unrolling(reserved);
        self.release_storage(StorageKind::Block, mode, reserved - kept, caller);
    }

    /// Sets the most that both pools should hold together. Only elastic sharing heeds it.
    pub fn set_ceiling(&mut self, mode: Mode, ceiling: Option<u64>) {
        let (had_one, ceiling) = (self.has_ceiling(mode), ceiling.filter(|_| self.is_elastic()));
        self.books[mode].pools.set_ceiling(ceiling);
        if !had_one && self.has_ceiling(mode) {
            // A release within the storage lease may have been the first half of a swap.
            self.leases[mode].close_storage(&mut self.books);
            self.books[mode].swap_credit = u64::MAX;
        }
        self.close_leases_if_unsafe(HoldingIndex { task: OWNERS, mode });
    }

    pub fn has_ceiling(&self, mode: Mode) -> bool {
        self.books[mode].pools.ceiling().is_some()
    }
}
