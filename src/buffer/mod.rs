//! The allocator of pages and blocks, which gives freed memory back to the system.
//!
//! The host's `malloc` would keep what is freed, in an arena of the thread that allocated it. Then
//! evicting 100 MiB of blocks for 100 MiB of pages would grow the process by 100 MiB.
//!
//! The layers, from the bottom:
//!
//! - `mapping`: address space from the system.
//! - `region`: one mapping that dlmalloc divides, and which of its pages are in use.
//! - `heap`: a set of regions under a lock.
//! - [`Buffer`] for a page, and `bytes` for a block.

mod bytes;
mod heap;
mod mapping;
mod region;
#[cfg(test)]
mod tests;
mod thread_number;

use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock};

pub(crate) use bytes::{Bytes, HeldBytes, Owner, SharedBytes};
pub(crate) use heap::{Heap, Slack};
pub(crate) use thread_number::thread_number;

use crate::error::{Error, Result};

use heap::Allocation;

const ALIGNMENT: usize = 64;

/// Several, so that threads seldom meet at a lock. Each keeps enough for a page of 1 MiB, Spark's
/// smallest, to be freed and allocated again with no call to the system. Pages cannot be moved.
static PAGE_HEAPS: LazyLock<[Arc<Heap<()>>; 4]> = LazyLock::new(|| {
    std::array::from_fn(|_| Heap::new((), Slack { idle: 1280 << 10, gaps: usize::MAX }))
});

/// A page's memory: unzeroed, and aligned to a cache line.
pub(crate) struct Buffer(Allocation<()>);

impl Buffer {
    /// Aligns by hand within a larger allocation, which is faster than dlmalloc's `memalign`.
    pub fn new(bytes: u64) -> Result<Buffer> {
        let heap = &PAGE_HEAPS[thread_number() % PAGE_HEAPS.len()];
        let padded = usize::try_from(bytes.saturating_add(ALIGNMENT as u64)).ok();
        padded.and_then(|size| heap.allocate(size)).map(Buffer).ok_or(Error::OutOfMemory(bytes))
    }

    pub fn len(&self) -> usize {
        self.0.size() - ALIGNMENT
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.start().as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }

    pub fn as_uninit_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: aligning skips less than the padding, and the buffer is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr().cast(), self.len()) }
    }
}
