//! The page allocator: unzeroed memory, aligned to a cache line.

use std::alloc::{Layout, alloc, dealloc};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::error::{Error, Result};

const ALIGNMENT: usize = 64;

pub(crate) struct Buffer {
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a buffer owns its allocation, like a Box<[u8]>.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer gives out only a raw pointer.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Aligns by hand within a larger allocation: malloc is several times faster than memalign.
    pub fn new(bytes: u64) -> Result<Buffer> {
        let padded = usize::try_from(bytes.saturating_add(ALIGNMENT as u64)).ok();
        let buffer = padded.and_then(|padded| {
            let layout = Layout::array::<u8>(padded).ok()?;
            // SAFETY: the padding makes the layout's size non-zero.
            let allocation = NonNull::new(unsafe { alloc(layout) })?;
            Some(Buffer { allocation, layout })
        });
        buffer.ok_or(Error::OutOfMemory(bytes))
    }

    pub fn len(&self) -> usize {
        self.layout.size() - ALIGNMENT
    }

    pub fn as_ptr(&self) -> *mut u8 {
        let start = self.allocation.as_ptr();
        start.map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }

    pub fn as_uninit_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: aligning skips less than the padding, and the buffer is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr().cast(), self.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` made this allocation with this layout.
        unsafe { dealloc(self.allocation.as_ptr(), self.layout) }
    }
}
