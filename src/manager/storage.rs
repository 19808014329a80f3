//! Acquiring and releasing storage and unroll memory.

use super::Manager;
use super::request::holding;
use super::this_thread::ThisThread;
use crate::error::{Error, Result};
use crate::fast_path::Key;
use crate::ledger::StorageRequest;
use crate::mode::{Mode, Policy};
use crate::policy::StorageKind;
use crate::sync::lock_busy;

impl Manager {
    /// Books `bytes` of storage for `block`, borrowing from execution and then evicting if need be.
    ///
    /// Answers [`Error::Refused`] if there is no room. Blocks evicted in vain stay evicted.
    #[inline(always)]
    pub fn acquire_storage(&self, mode: Mode, block: u64, bytes: u64) -> Result<()> {
        if Key::storage(self.id(), mode).acquire_without_storage_lock(bytes) {
            return Ok(());
        }
        self.acquire_stored(StorageKind::Block, mode, block, bytes, None)
    }

    /// Like [`Manager::acquire_storage`], for a block whose size is not known yet. The static
    /// policy limits how much unrolling may evict.
    pub fn acquire_unroll(&self, mode: Mode, block: u64, bytes: u64) -> Result<()> {
        self.acquire_stored(StorageKind::Unroll, mode, block, bytes, None)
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
        let ledger = &mut self.lock()?.ledger;
        for mode in Mode::ALL {
            ledger.release_storage(StorageKind::Unroll, mode, u64::MAX, &ThisThread);
        }
        Ok(())
    }

    /// Keeps `kept` of `reserved` unroll bytes as storage and releases the rest, in one step.
    pub(crate) fn finish_unrolling(&self, mode: Mode, reserved: u64, kept: u64) -> Result<()> {
        self.lock()?.ledger.finish_unrolling(mode, reserved, kept, &ThisThread);
        Ok(())
    }

    /// What storage holds, and what it should hold when this thread's evictor returns.
    ///
    /// It wakes no waiter and so runs none of the host's code. A store calls it under its own lock.
    pub(crate) fn eviction_progress(&self, mode: Mode) -> Option<(u64, u64)> {
        lock_busy(&self.0.state).ledger.eviction_progress(mode, &ThisThread)
    }

    /// Records and explains the refusal of a block that its store has no record for.
    pub(crate) fn refuse_block(&self, mode: Mode, block: u64, bytes: u64) -> Error {
        let request = StorageRequest::new(StorageKind::Block, mode, block, bytes);
        self.lock().map_or_else(
            |closed| closed,
            |mut state| request.refuse(&mut state.ledger, &ThisThread),
        )
    }

    /// The slow path of a storage request. It calls `asleep` with `true` before it waits for other
    /// threads' evictions or for the host's storage lock, and with `false` after.
    pub(crate) fn acquire_stored(
        &self,
        kind: StorageKind,
        mode: Mode,
        block: u64,
        bytes: u64,
        asleep: Option<&dyn Fn(bool)>,
    ) -> Result<()> {
        self.request_storage(mode, &|| StorageRequest::new(kind, mode, block, bytes), asleep)
    }

    /// Like `acquire_stored`, and calls the evictor even if no bytes are missing.
    pub(crate) fn acquire_evicting(
        &self,
        kind: StorageKind,
        mode: Mode,
        block: u64,
        bytes: u64,
        asleep: &dyn Fn(bool),
    ) -> Result<()> {
        let request = || StorageRequest::new(kind, mode, block, bytes).evicting_anyway();
        self.request_storage(mode, &request, Some(asleep))
    }

    fn request_storage(
        &self,
        mode: Mode,
        request: &impl Fn() -> StorageRequest,
        asleep: Option<&dyn Fn(bool)>,
    ) -> Result<()> {
        let mut state = self.lock()?;
        if self.config().policy == Policy::Static && mode == Mode::OffHeap {
            return Err(Error::InvalidArgument(
                "the static policy (spark.memory.useLegacyMode) has no off-heap storage".to_owned(),
            ));
        }
        if let Some((lock, asleep)) = state.hooks.storage_lock.as_ref().zip(asleep) {
            // An evictor that holds the lock must not wait for a put that is blocked on it.
            let lock = lock.clone();
            drop(state);
            asleep(true);
            return holding(&lock, || {
                asleep(false);
                self.request_storage(mode, request, None)
            });
        }
        let progress = self.start(&mut state, request());
        drop(state);
        progress?.wait_noting(asleep.unwrap_or(&|_| {})).map(drop)
    }

    /// The slow path of a release of storage.
    pub(crate) fn release_stored(&self, kind: StorageKind, mode: Mode, bytes: u64) -> Result<()> {
        let released = self.lock()?.ledger.release_storage(kind, mode, bytes, &ThisThread);
        Error::check_release(bytes, released)
    }
}
