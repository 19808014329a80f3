//! Address space from the system.

use std::ptr::{NonNull, null_mut};

use crate::process::page_size;

/// Every mapping starts at a multiple of this, so that an address near its start leads to it.
pub(super) const ALIGNMENT: usize = 32 << 20;

/// Private memory that reads as zeros, and takes no room until it is written.
pub(super) struct Mapping {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: a mapping owns its memory, like a Box<[u8]>.
unsafe impl Send for Mapping {}

impl Mapping {
    /// The system aligns only to pages, so this maps more and cuts off both ends.
    pub fn new(size: usize) -> Option<Mapping> {
        let size = size.checked_next_multiple_of(page_size())?;
        let padded = size.checked_add(ALIGNMENT)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping disturbs nothing, and both ends lie within it.
        unsafe {
            let mapped = libc::mmap(null_mut(), padded, access, kind, -1, 0);
            if mapped == libc::MAP_FAILED {
                return None;
            }
            let before = mapped.addr().next_multiple_of(ALIGNMENT) - mapped.addr();
            if before > 0 {
                libc::munmap(mapped, before);
            }
            libc::munmap(mapped.add(before + size), ALIGNMENT - before);
            Some(Mapping { start: NonNull::new(mapped.add(before).cast())?, size })
        }
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// Otherwise one written byte could make 2 MiB resident, also after a discard.
    pub fn refuse_huge_pages(&self) {
        // SAFETY: the advice changes no contents. A kernel without huge pages refuses it.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(self.start.as_ptr().cast(), self.size, libc::MADV_NOHUGEPAGE)
        };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` mapped exactly this.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.size) };
    }
}

/// Gives the system back the whole pages within `size` bytes from `start`.
///
/// # Safety
/// The bytes lie in a [`Mapping`], and nothing needs their contents.
pub(super) unsafe fn discard(start: NonNull<u8>, size: usize) {
    let skipped = start.align_offset(page_size()).min(size);
    let whole = (size - skipped) / page_size() * page_size();
    // SAFETY: the caller vouches for these bytes.
    unsafe { libc::madvise(start.add(skipped).as_ptr().cast(), whole, libc::MADV_DONTNEED) };
}
