//! Acquiring and releasing storage and unroll memory.

use super::callback::Eviction;
use super::state::Locked;
use super::{Key, Manager};
use crate::error::{Error, Result};
use crate::ledger::StorageKind;
use crate::mode::{Mode, Policy};
use crate::report::{Explanation, Outcome, Who};

impl Manager {
    /// Books `bytes` of storage for `block`, borrowing from execution and then evicting if need be.
    ///
    /// Answers [`Error::Refused`] if there is no room. Blocks evicted in vain stay evicted.
    #[inline(always)]
    pub fn acquire_storage(&self, mode: Mode, block: u64, bytes: u64) -> Result<()> {
        if Key::storage(self.id(), mode).acquire(bytes) {
            return Ok(());
        }
        self.acquire_stored(StorageKind::Block, mode, block, bytes)
    }

    /// Like [`Manager::acquire_storage`], for a block whose size is not known yet. The static
    /// policy limits how much unrolling may evict.
    pub fn acquire_unroll(&self, mode: Mode, block: u64, bytes: u64) -> Result<()> {
        self.acquire_stored(StorageKind::Unroll, mode, block, bytes)
    }

    /// Releases storage. Answers [`Error::OverReleased`] if less was held.
    #[inline(always)]
    pub fn release_storage(&self, mode: Mode, bytes: u64) -> Result<()> {
        if Key::storage(self.id(), mode).release(bytes) {
            return Ok(());
        }
        self.release_stored(StorageKind::Block, mode, bytes)
    }

    /// Releases unroll memory. Answers [`Error::OverReleased`] if storage held less.
    pub fn release_unroll(&self, mode: Mode, bytes: u64) -> Result<()> {
        self.release_stored(StorageKind::Unroll, mode, bytes)
    }

    /// Releases all storage and unroll memory, in both modes.
    pub fn release_all_storage(&self) -> Result<()> {
        let mut state = self.lock()?;
        for mode in Mode::ALL {
            state.release_storage(StorageKind::Unroll, mode, u64::MAX);
        }
        Ok(())
    }

    /// Keeps `kept` of `reserved` unroll bytes as storage and releases the rest, in one step.
    pub(crate) fn finish_unrolling(&self, mode: Mode, reserved: u64, kept: u64) -> Result<()> {
        let mut state = self.lock()?;
        state.book(mode).ledger.finish_unrolling(reserved);
        state.release_storage(StorageKind::Block, mode, reserved - kept);
        Ok(())
    }

    fn acquire_stored(&self, kind: StorageKind, mode: Mode, block: u64, bytes: u64) -> Result<()> {
        let mut state = self.lock()?;
        if self.config().policy == Policy::Static && mode == Mode::OffHeap {
            return Err(Error::InvalidArgument(
                "the static policy (spark.memory.useLegacyMode) has no off-heap storage".to_owned(),
            ));
        }
        state.under_storage_lock(|state| state.take_storage(kind, mode, block, bytes))
    }

    fn release_stored(&self, kind: StorageKind, mode: Mode, bytes: u64) -> Result<()> {
        let released = self.lock()?.release_storage(kind, mode, bytes);
        Error::check_release(bytes, released)
    }
}

impl Locked<'_> {
    fn take_storage(
        &mut self,
        kind: StorageKind,
        mode: Mode,
        block: u64,
        bytes: u64,
    ) -> Result<()> {
        self.book(mode).close_storage_lease();
        let mut freed = 0;
        loop {
            let book = self.book(mode);
            let others = book.evictions.claims_of_others();
            if !book.ledger.covers_storage(bytes, others) {
                book.recall_under_pressure();
            }
            if !book.ledger.admits_storage(kind, bytes, others) {
                return Err(self.refuse_storage(mode, block, bytes));
            }
            book.ledger.borrow_for_storage(bytes, others);
            let call = Eviction {
                mode,
                block: Some(block),
                bytes: book.ledger.storage_eviction(kind, bytes, others),
            };
            if call.bytes == 0 || !self.evict(call, bytes, &mut freed)? {
                break;
            }
        }

        let has_lock = self.hooks.storage_lock.is_some();
        let book = self.book(mode);
        if bytes > book.ledger.storage_free(book.evictions.claims_of_others()) {
            return Err(self.refuse_storage(mode, block, bytes));
        }
        book.ledger.book_storage(kind, bytes);
        book.storage_peak = book.storage_peak.max(book.ledger.storage_used);
        book.guard_leases(None);
        book.offer_storage_lease(has_lock);
        Ok(())
    }

    #[cold]
    fn refuse_storage(&mut self, mode: Mode, block: u64, bytes: u64) -> Error {
        self.counters.refusals += 1;
        let book = self.book(mode);
        book.recall_leases();
        let shortfall = Explanation {
            who: Who::Block { block },
            mode,
            asked: bytes,
            found: book.ledger.storage_free(book.evictions.claims_of_others()),
            outcome: Outcome::Refused,
            pressure: book.ledger.storage_pressure(bytes),
            holders: Default::default(),
            spills: Vec::new(),
        };
        book.storage_shortfall = Some(shortfall.clone());
        Error::Refused(Box::new(book.with_holders(shortfall)))
    }

    /// Returns the bytes released.
    fn release_storage(&mut self, kind: StorageKind, mode: Mode, bytes: u64) -> u64 {
        let has_lock = self.hooks.storage_lock.is_some();
        let book = self.book(mode);
        book.close_storage_lease();
        let released = book.ledger.release_storage(kind, bytes);
        book.evictions.note_release(released);
        // With a host's lock the pool may not shrink here. The next execution request repays.
        if book.ledger.overdraft() > 0 && !has_lock {
            let repaid = book.ledger.borrowable(0, book.evictions.claims_of_others());
            book.ledger.borrow_for_execution(repaid);
        }
        // An evictor that releases nothing must not wake the waiters, who would call it again.
        if released > 0 {
            book.waiters.wake_all();
            book.offer_storage_lease(has_lock);
        }
        released
    }
}
