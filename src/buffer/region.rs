//! One mapping that dlmalloc divides, and which of its pages are in use.
//!
//! dlmalloc fits sizes to 16 bytes, where an allocator with size classes would give a block of 4097
//! bytes 5120. But it returns only the end of its memory to the system. So a region counts the
//! allocations that touch each page, and discards the pages that none touches.
//!
//! dlmalloc keeps its records at the two ends of each free stretch. It merges free neighbours, so
//! those ends always lie next to an allocation or at an end of the region. Counting [`MARGIN`]
//! bytes around each allocation as touched therefore keeps every record alive.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};

use dlmalloc::Dlmalloc;

use super::mapping::{self, Mapping};
use crate::process::page_size;

pub(super) const SIZE: usize = mapping::ALIGNMENT;

/// The bytes at the start of a mapping that are left to the heap.
pub(super) const PREFIX: usize = 128;

/// A free stretch's record is 64 bytes, and starts at most 32 after the allocation before it.
const MARGIN: usize = 128;

/// A page's state is one of these two, or `IDLE` plus the number of allocations that touch it.
const DISCARDED: u16 = 0;
const IDLE: u16 = 1;

pub(super) struct Region {
    /// Boxed, because it points into itself.
    chunks: Box<Dlmalloc<Once>>,
    pages: Box<[u16]>,
    page_bits: u32,
    /// The smallest size that has not fitted since the last free.
    too_large: usize,
    pub usage: Usage,
    /// Whether its allocations are being moved out, so that it takes no new ones.
    pub draining: bool,
    mapping: Mapping,
}

/// A region's bytes, or the sum over several regions.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// What the live allocations asked for.
    pub asked: usize,
    /// The same, with dlmalloc's header and rounding.
    pub taken: usize,
    /// The pages that an allocation touches.
    pub touched: usize,
    /// The pages that none touches, and that have not been discarded.
    pub idle: usize,
}

impl Usage {
    /// Free bytes that cannot be given back, because they share a page with an allocation.
    pub fn gaps(&self) -> usize {
        self.touched.saturating_sub(self.taken)
    }

    /// Keeps a sum true when one of its parts goes from `before` to `after`.
    pub fn follow(&mut self, before: Usage, after: Usage) {
        self.asked = self.asked + after.asked - before.asked;
        self.taken = self.taken + after.taken - before.taken;
        self.touched = self.touched + after.touched - before.touched;
        self.idle = self.idle + after.idle - before.idle;
    }
}

impl Region {
    pub fn new() -> Option<Region> {
        let mapping = Mapping::new(SIZE)?;
        mapping.refuse_huge_pages();
        let mut pages = vec![DISCARDED; SIZE / page_size()].into_boxed_slice();
        // The prefix and dlmalloc's records at the region's ends must never be discarded.
        pages[0] = IDLE + 1;
        pages[SIZE / page_size() - 1] = IDLE + 1;
        let source = Once(Cell::new(mapping.start().as_ptr().wrapping_add(PREFIX)));
        Some(Region {
            chunks: Box::new(Dlmalloc::new_with_allocator(source)),
            pages,
            page_bits: page_size().ilog2(),
            too_large: usize::MAX,
            usage: Usage::default(),
            draining: false,
            mapping,
        })
    }

    pub fn start(&self) -> NonNull<u8> {
        self.mapping.start()
    }

    pub fn may_fit(&self, size: usize) -> bool {
        size < self.too_large && !self.draining
    }

    /// The result is aligned to 16 bytes.
    pub fn allocate(&mut self, size: usize) -> Option<NonNull<u8>> {
        // SAFETY: the allocator's memory is this region's mapping.
        let Some(start) = NonNull::new(unsafe { self.chunks.c_malloc(size) }) else {
            self.too_large = size;
            return None;
        };
        let (mut discarded, mut idle) = (0u16, 0u16);
        let touched = self.pages_touched(start, size);
        for page in &mut self.pages[touched] {
            discarded += u16::from(*page == DISCARDED);
            idle += u16::from(*page == IDLE);
            *page = (*page).max(IDLE) + 1;
        }
        self.usage.asked += size;
        self.usage.taken += chunk_size(size);
        self.usage.touched += usize::from(discarded + idle) << self.page_bits;
        self.usage.idle -= usize::from(idle) << self.page_bits;
        Some(start)
    }

    /// # Safety
    /// This region's `allocate` gave `start` for `size`, and nothing uses it any more.
    pub unsafe fn free(&mut self, start: NonNull<u8>, size: usize) {
        // SAFETY: the caller vouches for the allocation.
        unsafe { self.chunks.c_free(start.as_ptr()) };
        let mut idle = 0u16;
        let touched = self.pages_touched(start, size);
        for page in &mut self.pages[touched] {
            *page -= 1;
            idle += u16::from(*page == IDLE);
        }
        self.usage.asked -= size;
        self.usage.taken -= chunk_size(size);
        self.usage.touched -= usize::from(idle) << self.page_bits;
        self.usage.idle += usize::from(idle) << self.page_bits;
        self.too_large = usize::MAX;
    }

    /// An allocation's part of the gaps, if each page is divided evenly among those that touch it.
    pub fn gaps_beside(&self, start: NonNull<u8>, size: usize) -> usize {
        let pages = self.pages[self.pages_touched(start, size)].iter();
        let share: usize = pages.map(|page| page_size() / usize::from(page - IDLE)).sum();
        share.saturating_sub(chunk_size(size))
    }

    /// Gives the idle pages back to the system.
    pub fn discard_idle(&mut self) {
        let mut offset = 0;
        for run in self.pages.chunk_by_mut(|one, next| (*one == IDLE) == (*next == IDLE)) {
            let size = run.len() << self.page_bits;
            if run[0] == IDLE {
                // SAFETY: no allocation, and so no record of dlmalloc's, touches an idle page.
                unsafe { mapping::discard(self.mapping.start().add(offset), size) };
                run.fill(DISCARDED);
            }
            offset += size;
        }
        self.usage.idle = 0;
    }

    fn pages_touched(&self, start: NonNull<u8>, size: usize) -> Range<usize> {
        let offset = start.addr().get() % SIZE;
        let last = (offset + size + MARGIN).min(SIZE - 1);
        (offset - MARGIN) >> self.page_bits..(last >> self.page_bits) + 1
    }
}

fn chunk_size(size: usize) -> usize {
    (size + 8).next_multiple_of(16).max(32)
}

/// Gives dlmalloc the region's memory when it first asks, and never more.
struct Once(Cell<*mut u8>);

// SAFETY: the pointer is to the region's mapping, which moves between threads with it.
unsafe impl Send for Once {}

// SAFETY: the memory is handed out once, and stays mapped for as long as the allocator lives.
unsafe impl dlmalloc::Allocator for Once {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let start = if size <= SIZE - PREFIX { self.0.replace(null_mut()) } else { null_mut() };
        (start, SIZE - PREFIX, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        page_size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Discarding a record of dlmalloc's would crash this, or make two allocations overlap.
    #[test]
    fn discarding_after_every_free_harms_no_allocation() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut region, mut live) = (Region::new().unwrap(), Vec::new());
        for step in 0..6000 {
            if live.len() < 40 {
                // Sizes near a page's put records at every distance from a page's edge.
                let size = random.usize(..4) * page_size() + random.usize(1..300);
                let start = region.allocate(size).unwrap();
                // SAFETY: the bytes have just been allocated.
                unsafe { start.write_bytes(step as u8 | 1, size) };
                live.push((start, size, step as u8 | 1));
                continue;
            }
            for _ in 0..random.usize(1..4) {
                let (start, size, mark) = live.swap_remove(random.usize(..live.len()));
                // SAFETY: the allocation is live until this free.
                unsafe {
                    assert!(std::slice::from_raw_parts(start.as_ptr(), size) == vec![mark; size]);
                    region.free(start, size);
                }
                region.discard_idle();
            }
        }
        // SAFETY: each allocation is freed once.
        live.into_iter().for_each(|(start, size, _)| unsafe { region.free(start, size) });
        assert_eq!((region.usage.asked, region.usage.taken, region.usage.touched), (0, 0, 0));
        assert!(region.allocate(SIZE - (1 << 20)).is_some());
    }
}
