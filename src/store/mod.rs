//! The block store: a cache that holds real memory and evicts as Spark's `MemoryStore` does.

mod block;
mod choose;
mod compact;
mod departure;
mod evict;
mod index;
mod lru;
mod order;
mod pending;
mod readers;
mod records;
mod shortfall;
mod state;
#[cfg(all(test, not(loom)))]
mod tests;
mod unroll;
mod writers;

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

pub use crate::report::StoreFigures;
pub use block::{Block, Pin};
pub(crate) use pending::IfPresent;
pub use unroll::Unroll;

use crate::buffer::{Bytes, Heap};
use crate::error::{CallbackResult, Error, Result};
use crate::hook::End;
use crate::manager::Manager;
use crate::mode::Mode;
use crate::sync::{Condvar, Mutex, MutexGuard, lock_busy};
use block::{Booking, Contents, HeapOwner, Listener};
use departure::Departure;
use index::Index;
use pending::{NewBlock, PendingBlock};
use readers::Readers;
use records::Records;
use state::StoreState;

/// A cache of blocks that is its manager's evictor. Clones share it; the last one closes it.
///
/// It evicts the least recently used blocks of the mode asked for, but no pinned block, no block
/// of the group that needs the room, and nothing at all unless enough can be freed. Group 0 is
/// no group.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    manager: Manager,
    heap: Arc<Heap<HeapOwner>>,
    readers: Readers,
    compacting: Mutex<()>,
    /// `None` once the store is closed. Boxed, so that readers share no cache line with its lock.
    state: Box<Mutex<Option<StoreState>>>,
    /// What `StoreState::sleepers` sleep on.
    progress: Condvar,
    /// The end of the evictor, in which the listener is called. A closed manager no longer knows it.
    evictor_end: OnceLock<End>,
}

type Locked<'a> = MutexGuard<'a, Option<StoreState>>;

impl Store {
    /// A store whose evicted blocks are simply dropped. Fails if the manager has an evictor.
    pub fn new(manager: &Manager) -> Result<Store> {
        Store::open(manager, None)
    }

    /// A store that shows each block to `evicted` before it goes, so that the host can write it
    /// to disk. If that fails, the block stays and the request that needed the room gets the error.
    /// Later requests try the other blocks first, and fail for that block only if no other can go.
    ///
    /// Calls for one id never overlap, and come in the order in which its blocks were stored.
    pub fn with_listener(
        manager: &Manager,
        evicted: impl Fn(&Block) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<Store> {
        Store::open(manager, Some(Arc::new(move |pin: &Pin| evicted(pin))))
    }

    /// A block stays if its listener keeps a clone of the pin.
    pub(crate) fn open(manager: &Manager, listener: Option<Arc<Listener>>) -> Result<Store> {
        let pools = manager.config().layout(Mode::OffHeap);
        let shared = Arc::new_cyclic(|store: &Weak<Shared>| {
            let store = store.clone();
            let compact =
                Box::new(move || store.upgrade().map_or((), |it| it.compact_if_fragmented()));
            let owner = HeapOwner { manager: manager.clone(), unpinned: Mutex::default(), compact };
            Shared {
                manager: manager.clone(),
                heap: Heap::new(owner, compact::slack(pools.storage + pools.execution)),
                readers: Readers::new(),
                compacting: Mutex::default(),
                state: Box::default(),
                progress: Condvar::default(),
                evictor_end: OnceLock::new(),
            }
        });
        let (evicting, reading) = (Arc::downgrade(&shared), Arc::downgrade(&shared));
        // The evictor has a reference too, so a close does not drop the listener while it runs.
        let state = StoreState::new(listener.clone(), Records::new(manager.config()));
        manager.set_store(
            move |_, call| {
                evicting.upgrade().map_or(Ok(()), |store| store.evict(call, listener.as_deref()))
            },
            move || reading.upgrade()?.figures().ok(),
        )?;
        shared.evictor_end.get_or_init(|| manager.evictor_end());
        *shared.state.lock() = Some(state);
        Ok(Store(shared))
    }

    /// Books off-heap storage, evicting if need be, and copies `bytes` into it.
    ///
    /// Answers [`Error::Refused`] if there is no room. An id that is present is an error.
    pub fn put(&self, block: u64, group: u64, bytes: &[u8]) -> Result<()> {
        self.put_slice(IfPresent::Fail, block, group, bytes).map(drop)
    }

    /// Like [`Store::put`], but answers false and changes nothing if the id is present, or another
    /// call is putting it.
    pub fn put_if_absent(&self, block: u64, group: u64, bytes: &[u8]) -> Result<bool> {
        self.put_slice(IfPresent::Keep, block, group, bytes)
    }

    /// Like [`Store::put`], but takes the place of a block that is present, and its storage too
    /// unless it is pinned. Readers find the old block or the new one, and never neither.
    ///
    /// The listener is not shown the old block, and after an error it is still there. Only another
    /// request, which finds too few other blocks, can evict it meanwhile.
    pub fn replace(&self, block: u64, group: u64, bytes: &[u8]) -> Result<()> {
        self.put_slice(IfPresent::Replace, block, group, bytes).map(drop)
    }

    /// Like [`Store::put`], for an object whose memory is the host's and whose size it knows.
    pub fn put_object(
        &self,
        mode: Mode,
        block: u64,
        group: u64,
        object: impl Any + Send + Sync,
        size: u64,
    ) -> Result<()> {
        self.put_boxed(IfPresent::Fail, mode, block, group, Box::new(object), size).map(drop)
    }

    /// Like [`Store::put_if_absent`], for an object.
    pub fn put_object_if_absent(
        &self,
        mode: Mode,
        block: u64,
        group: u64,
        object: impl Any + Send + Sync,
        size: u64,
    ) -> Result<bool> {
        self.put_boxed(IfPresent::Keep, mode, block, group, Box::new(object), size)
    }

    /// Like [`Store::replace`], for an object.
    pub fn replace_object(
        &self,
        mode: Mode,
        block: u64,
        group: u64,
        object: impl Any + Send + Sync,
        size: u64,
    ) -> Result<()> {
        self.put_boxed(IfPresent::Replace, mode, block, group, Box::new(object), size).map(drop)
    }

    pub(crate) fn put_slice(
        &self,
        if_present: IfPresent,
        block: u64,
        group: u64,
        bytes: &[u8],
    ) -> Result<bool> {
        self.put_filled(if_present, block, group, bytes.len(), |room| room.copy_from_slice(bytes))
    }

    /// Puts `size` bytes, all of which `fill` overwrites.
    pub(crate) fn put_filled(
        &self,
        if_present: IfPresent,
        block: u64,
        group: u64,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<bool> {
        let new = NewBlock {
            id: block,
            group,
            mode: Mode::OffHeap,
            size: size as u64,
            records: records::FOR_BYTES,
        };
        self.put_contents(if_present, new, || {
            let mut bytes = Bytes::with_capacity(&self.0.heap, size as u64)?;
            fill(bytes.extend(size));
            Ok(Contents { bytes, object: None })
        })
    }

    pub(crate) fn put_boxed(
        &self,
        if_present: IfPresent,
        mode: Mode,
        block: u64,
        group: u64,
        object: Box<dyn Any + Send + Sync>,
        size: u64,
    ) -> Result<bool> {
        let new = NewBlock { id: block, group, mode, size, records: records::FOR_OBJECT };
        self.put_contents(if_present, new, || self.0.contents_of(object))
    }

    /// Says whether the block was stored.
    fn put_contents(
        &self,
        if_present: IfPresent,
        new: NewBlock,
        make: impl FnOnce() -> Result<Contents>,
    ) -> Result<bool> {
        let Some(mut pending) = PendingBlock::begin(Cow::Borrowed(self), if_present, new)? else {
            return Ok(false);
        };
        let (manager, bytes) = (Cow::Borrowed(&self.0.manager), pending.book()?);
        let booking = Booking { manager, mode: new.mode, bytes };
        pending.complete(booking, make()?).map(|()| true)
    }

    /// Reads a block, which makes it the most recently used.
    pub fn pin(&self, block: u64) -> Result<Option<Pin>> {
        self.0.look_up(block, Index::pin)
    }

    /// Copies a block's bytes from `offset` into `into`, as many as both have, and makes the block
    /// the most recently used. Returns the block's whole size, or `None` if it is absent.
    ///
    /// For a short copy this is faster than a pin, above all on several threads. An object, or an
    /// offset past the end, is an error.
    pub fn read(&self, block: u64, offset: u64, into: &mut [u8]) -> Result<Option<u64>> {
        let most = into.len();
        let copy = |part: &[u8]| into[..part.len()].copy_from_slice(part);
        Ok(self.read_with(block, offset, most, copy)?.map(|(size, ())| size))
    }

    /// Like [`Store::read`], passing up to `most` bytes to `take`, with no lock held.
    #[inline]
    pub(crate) fn read_with<T>(
        &self,
        block: u64,
        offset: u64,
        most: usize,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<(u64, T)>> {
        self.0.read_with(block, offset, most, take)
    }

    /// Whether a block is present. This does not count as a use.
    pub fn contains(&self, block: u64) -> Result<bool> {
        self.0.with_state(|state| state.index.find(block).is_some())
    }

    /// The ids of all blocks, in no particular order. This does not count as a use.
    pub fn blocks(&self) -> Result<Vec<u64>> {
        self.0.with_state(|state| state.index.records().iter().map(|block| block.id).collect())
    }

    /// The number of blocks, their bytes, what they cost besides, and the hits and misses so far.
    pub fn figures(&self) -> Result<StoreFigures> {
        self.0.figures()
    }

    /// Removes a block and says whether it was present. Its storage is released with its last pin.
    pub fn remove(&self, block: u64) -> Result<bool> {
        let remove = |state: &mut StoreState| {
            state.index.find(block).map(|position| Departure::new(&self.0, state, position, 0))
        };
        let was_present = self.0.change(remove)?.is_some();
        self.0.compact_if_fragmented();
        Ok(was_present)
    }

    /// Removes every block without telling the listener, and leaves the manager with no evictor.
    pub fn close(&self) {
        self.0.close();
    }

    /// Like [`Store::close`], and returns the end of the evictor in which the listener is called.
    pub(crate) fn close_for_end(&self) -> End {
        self.close();
        self.0.evictor_end.get().cloned().unwrap_or_default()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.0.manager).finish()
    }
}

impl Shared {
    /// Runs `action` under the lock. Readers may have the index, and reads that are not applied yet.
    #[inline(always)]
    fn with_state<T>(&self, action: impl FnOnce(&mut StoreState) -> T) -> Result<T> {
        match &mut *lock_busy(&self.state) {
            Some(state) => Ok(action(state)),
            None => Err(closed()),
        }
    }

    /// Like `with_state`, with every read applied and the index free to change.
    #[inline(always)]
    fn change<T>(&self, action: impl FnOnce(&mut StoreState) -> T) -> Result<T> {
        self.with_state(|state| {
            self.readers.recall(state);
            action(state)
        })
    }

    /// Leaves the lock until another thread calls `wake`, for `limit` at most.
    fn sleep<'a>(&self, mut locked: Locked<'a>, limit: Duration) -> Locked<'a> {
        locked.iter_mut().for_each(|state| state.sleepers += 1);
        locked = self.progress.wait_for(locked, limit);
        locked.iter_mut().for_each(|state| state.sleepers -= 1);
        locked
    }

    #[inline]
    fn wake(&self, state: &StoreState) {
        if state.sleepers > 0 {
            self.progress.notify_all();
        }
    }

    /// Tells the order which blocks have lost their last pin.
    fn note_unpinned(&self, state: &mut StoreState) {
        let unpinned = std::mem::take(&mut *self.heap.owner.unpinned.lock());
        state.order.note_unpinned(&state.index, &unpinned);
    }

    fn contents_of(&self, object: Box<dyn Any + Send + Sync>) -> Result<Contents> {
        Ok(Contents { bytes: Bytes::with_capacity(&self.heap, 0)?, object: Some(object) })
    }

    fn figures(&self) -> Result<StoreFigures> {
        let mut figures = self.change(|state| state.figures())?;
        figures.overhead_bytes += self.heap.overhead() as u64;
        Ok(figures)
    }

    fn close(&self) {
        let mut locked = self.state.lock();
        let Some(mut state) = locked.take() else {
            return;
        };
        self.readers.recall(&mut state);
        self.wake(&state);
        drop(locked);
        self.manager.remove_evictor();
        drop(state);
        self.heap.close();
    }
}

fn closed() -> Error {
    Error::Closed("block store")
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}
