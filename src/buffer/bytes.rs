//! A block's bytes: first growing and owned, then fixed and counted like an `Arc<[u8]>`.
//!
//! The shared form is one pointer, to a header of 8 bytes. An `Arc` with a pointer to the store
//! would cost 32 bytes more for each block.
//!
//! The bytes are aligned to 16, as `malloc` aligns. So a header in front of them takes 16 bytes,
//! and short bytes have theirs behind them instead:
//!
//! ```text
//! short: | bytes, padded to 8 | header |
//! long:  | length | header | bytes |
//! ```

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::heap::{Allocation, Heap, LARGE};
use super::mapping;
use crate::error::{Error, Result};

/// Hears about a heap's shared bytes, with no lock of the heap's held.
pub(crate) trait Owner: Send + Sync {
    /// The last reference to `len` shared bytes was dropped. Their memory has been freed, unless
    /// it is held.
    fn freed(&self, len: usize);

    /// The watched bytes at `address` have one reference left.
    fn unshared(&self, address: usize);

    /// A reference was dropped, and the heap is worth draining.
    fn fragmented(&self);
}

struct Header {
    /// The number of references, and [`WATCHED`].
    references: AtomicU32,
    /// The length of short bytes. For long ones, [`LONG`] plus the number of their memory's holders
    /// beyond the first. All references together are one holder, and each [`HeldBytes`] is another.
    len: AtomicU32,
}

const HEADER: usize = size_of::<Header>();
const WATCHED: u32 = 1 << 31;
const LONG: u32 = 1 << 31;

/// Beyond this, reading the header and the first bytes would touch cache lines that are far apart.
const LONGEST_SHORT: usize = 128;

/// Where an allocation has what, for a given capacity.
struct Layout {
    header: usize,
    bytes: usize,
    size: usize,
}

impl Layout {
    #[inline]
    fn of(capacity: usize) -> Layout {
        if capacity <= LONGEST_SHORT {
            let header = capacity.next_multiple_of(HEADER);
            Layout { header, bytes: 0, size: header + HEADER }
        } else {
            Layout { header: HEADER, bytes: 2 * HEADER, size: capacity.saturating_add(2 * HEADER) }
        }
    }
}

/// Bytes with one owner. A heap's memory is never uninitialised: it starts as zeros.
pub(crate) struct Bytes<O> {
    allocation: Allocation<O>,
    capacity: usize,
    len: usize,
}

impl<O: Owner> Bytes<O> {
    #[inline]
    pub fn with_capacity(heap: &Arc<Heap<O>>, bytes: u64) -> Result<Bytes<O>> {
        let capacity = usize::try_from(bytes).unwrap_or(usize::MAX);
        match heap.allocate(Layout::of(capacity).size) {
            Some(allocation) => Ok(Bytes { allocation, capacity, len: 0 }),
            None => Err(Error::OutOfMemory(bytes)),
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Adds `count` bytes, which must fit, and returns them for the caller to overwrite.
    pub fn extend(&mut self, count: usize) -> &mut [u8] {
        assert!(count <= self.capacity() - self.len);
        // SAFETY: the bytes lie within the allocation, which is borrowed exclusively.
        let added = unsafe { NonNull::slice_from_raw_parts(self.at(self.len), count).as_mut() };
        self.len += count;
        added
    }

    /// Changes the capacity, to no less than the length. After an error nothing has changed.
    pub fn set_capacity(&mut self, bytes: u64) -> Result<()> {
        let capacity = usize::try_from(bytes).unwrap_or(usize::MAX);
        assert!(capacity >= self.len);
        if capacity == self.capacity || self.allocation.shrink_large(Layout::of(capacity).size) {
            self.capacity = capacity;
        } else {
            let mut moved = Bytes::with_capacity(self.allocation.heap(), bytes)?;
            // In steps, so that a large block is never in memory twice.
            for from in (0..self.len).step_by(LARGE) {
                let count = LARGE.min(self.len - from);
                moved.extend(count).copy_from_slice(&self[from..from + count]);
                if count == LARGE {
                    // SAFETY: the bytes have been copied, and this allocation is about to go.
                    unsafe { mapping::discard(self.at(from), count) };
                }
            }
            *self = moved;
        }
        Ok(())
    }

    /// The bytes must fill their capacity. The heap's owner will hear when they are freed.
    #[inline]
    pub fn share(self) -> SharedBytes<O> {
        assert_eq!(self.len, self.capacity);
        let start = ManuallyDrop::new(self.allocation).start();
        // SAFETY: the layout leaves aligned room for the header, and for the length of long bytes.
        unsafe {
            let mut len = self.len as u32;
            if self.len > LONGEST_SHORT {
                start.cast().write(self.len);
                len = LONG;
            }
            let header = start.add(Layout::of(self.len).header).cast();
            header.write(Header { references: AtomicU32::new(1), len: AtomicU32::new(len) });
            SharedBytes(header, PhantomData)
        }
    }

    fn at(&self, offset: usize) -> NonNull<u8> {
        // SAFETY: callers stay within the capacity.
        unsafe { self.allocation.start().add(Layout::of(self.capacity).bytes + offset) }
    }
}

impl<O: Owner> Deref for Bytes<O> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the first `len` bytes lie within the allocation.
        unsafe { NonNull::slice_from_raw_parts(self.at(0), self.len).as_ref() }
    }
}

/// A counted reference to bytes that no longer change.
pub(crate) struct SharedBytes<O: Owner>(NonNull<Header>, PhantomData<Allocation<O>>);

// SAFETY: like an Arc<[u8]>: the bytes are only read, and the count is atomic.
unsafe impl<O: Owner> Send for SharedBytes<O> {}
// SAFETY: as above.
unsafe impl<O: Owner> Sync for SharedBytes<O> {}

impl<O: Owner> SharedBytes<O> {
    /// What it takes beyond its length and the allocator's own overhead.
    pub fn overhead(&self) -> usize {
        Layout::of(self.len()).size - self.len()
    }

    /// Tells these bytes from all other live ones.
    pub fn address(&self) -> usize {
        self.0.addr().get()
    }

    pub fn references(&self) -> u32 {
        self.header().references.load(Acquire) & !WATCHED
    }

    /// Says whether there are other references. If so, the heap's owner hears when they are gone.
    pub fn watch(&self) -> bool {
        let watched = |state| (state & !WATCHED > 1).then_some(state | WATCHED);
        self.header().references.fetch_update(AcqRel, Acquire, watched).is_ok()
    }

    /// Keeps the memory of long bytes without counting as a reference.
    #[inline]
    pub fn hold(&self) -> HeldBytes<O> {
        assert!(self.len() > LONGEST_SHORT);
        self.header().len.fetch_add(1, Relaxed);
        HeldBytes(ManuallyDrop::new(SharedBytes(self.0, PhantomData)))
    }

    /// Moves the bytes to wherever `heap`, their own, now allocates, if this is the only reference.
    pub fn relocate(&mut self, heap: &Arc<Heap<O>>) {
        if self.references() == 1
            && let Ok(mut copy) = Bytes::with_capacity(heap, self.len() as u64)
        {
            copy.extend(self.len()).copy_from_slice(self);
            std::mem::replace(self, copy.share()).free_quietly(heap);
        }
    }

    /// Frees the bytes in `heap`, their own, without telling its owner. This must be the only
    /// reference.
    #[inline]
    pub fn free_quietly(self, heap: &Arc<Heap<O>>) {
        assert_eq!(self.references(), 1);
        if let Some(allocation) = ManuallyDrop::new(self).stop_holding() {
            allocation.free_in(heap);
        }
    }

    /// Returns the memory if this was its last holder. The bytes must not be used afterwards.
    #[inline]
    fn stop_holding(&self) -> Option<Allocation<O>> {
        let (allocation, holders) = (self.allocation(), &self.header().len);
        // Only a reference can add a holder, so one that is alone stays alone.
        let is_last = holders.load(Acquire) <= LONG || holders.fetch_sub(1, AcqRel) == LONG;
        is_last.then(|| ManuallyDrop::into_inner(allocation))
    }

    fn header(&self) -> &Header {
        // SAFETY: this reference keeps the allocation alive.
        unsafe { self.0.as_ref() }
    }

    /// Only the last holder may drop the result.
    #[inline]
    fn allocation(&self) -> ManuallyDrop<Allocation<O>> {
        let Layout { header, size, .. } = Layout::of(self.len());
        // SAFETY: `share` gave up an allocation with this layout.
        ManuallyDrop::new(unsafe { Allocation::from_raw(self.0.cast::<u8>().sub(header), size) })
    }
}

impl<O: Owner> Deref for SharedBytes<O> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let header = self.0.cast::<u8>();
        // SAFETY: `share` laid out the allocation so, and this reference keeps it alive.
        unsafe {
            let (start, len) = match self.header().len.load(Relaxed) {
                LONG.. => (header.add(HEADER), header.sub(HEADER).cast().read()),
                len => (header.sub((len as usize).next_multiple_of(HEADER)), len as usize),
            };
            NonNull::slice_from_raw_parts(start, len).as_ref()
        }
    }
}

impl<O: Owner> Clone for SharedBytes<O> {
    fn clone(&self) -> Self {
        let references = &self.header().references;
        // Half of the range is left for threads that pass the limit together.
        if references.fetch_add(1, Relaxed) & !WATCHED >= WATCHED / 2 {
            references.fetch_sub(1, Relaxed);
            panic!("a block has a billion pins");
        }
        SharedBytes(self.0, PhantomData)
    }
}

impl<O: Owner> Drop for SharedBytes<O> {
    #[inline]
    fn drop(&mut self) {
        let references = &self.header().references;
        let state = references.load(Acquire);
        if !(2..WATCHED).contains(&state)
            || references.compare_exchange(state, state - 1, AcqRel, Relaxed).is_err()
        {
            self.drop_slowly();
        }
    }
}

impl<O: Owner> SharedBytes<O> {
    /// Drops a reference that may be the last, or the last but one of watched bytes.
    #[inline(never)]
    fn drop_slowly(&mut self) {
        let references = &self.header().references;
        let mut state = references.load(Acquire);
        while state & !WATCHED > 1 {
            // Taken first, because another thread may free the bytes once the count has fallen.
            let watcher = (state == WATCHED | 2)
                .then(|| (self.allocation().heap().clone(), self.allocation().gaps_beside()));
            let lowered = if watcher.is_some() { 1 } else { state - 1 };
            match references.compare_exchange_weak(state, lowered, AcqRel, Acquire) {
                Ok(_) => {
                    if let Some((heap, gaps)) = watcher {
                        heap.owner.unshared(self.address());
                        heap.loosen(gaps);
                        report_if_fragmented(&heap);
                    }
                    return;
                }
                Err(changed) => state = changed,
            }
        }
        let (len, heap) = (self.len(), self.allocation().heap().clone());
        if let Some(allocation) = self.stop_holding() {
            allocation.free_in(&heap);
        }
        heap.owner.freed(len);
        report_if_fragmented(&heap);
    }
}

fn report_if_fragmented<O: Owner>(heap: &Heap<O>) {
    if heap.is_fragmented() {
        heap.owner.fragmented();
    }
}

/// Long bytes that are being copied. Their references may all go meanwhile, and the heap's owner
/// then hears that they are freed; the memory itself goes when the copy is done.
pub(crate) struct HeldBytes<O: Owner>(ManuallyDrop<SharedBytes<O>>);

impl<O: Owner> Deref for HeldBytes<O> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<O: Owner> Drop for HeldBytes<O> {
    #[inline]
    fn drop(&mut self) {
        drop(self.0.stop_holding());
    }
}
