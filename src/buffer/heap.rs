//! A set of regions under a lock, which keeps little more memory than is allocated.
//!
//! Freed memory is of two kinds. Whole free pages are *idle*, and go back to the system when there
//! are too many. *Gaps* share a page with an allocation: if every other block of 5 KiB is freed,
//! nearly all that is freed is gaps. When there are too many, the heap's owner moves the
//! allocations out of the worst regions.
//!
//! Every mapping begins with a [`Prefix`], so the address of an allocation leads to its heap. A
//! block therefore needs no pointer to its store.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slab::Slab;

use super::mapping::{self, Mapping};
use super::region::{PREFIX, Region, Usage};
use crate::sync::back_off;

/// An allocation of this size or more has a mapping to itself.
pub(super) const LARGE: usize = 4 << 20;

/// The largest allocation that is kept as the spare.
const LARGEST_SPARE: usize = 64 << 10;

/// How many freed bytes of each kind a heap may keep.
#[derive(Clone, Copy)]
pub(crate) struct Slack {
    pub idle: usize,
    pub gaps: usize,
}

/// Its mappings refer to it, so it lasts until it is closed and all its allocations are freed.
#[repr(align(128))]
pub(crate) struct Heap<O> {
    pub owner: O,
    /// The standard library's lock even in a model, because the heaps of pages outlive a model's run.
    regions: Mutex<Regions>,
    fragmented: AtomicBool,
}

struct Regions {
    all: Slab<Region>,
    /// The region that was last used. A put often fits the hole that its own eviction left.
    recent: usize,
    /// The latest allocation to be freed, which its region still counts as live. Blocks and pages
    /// often have one size, and then the next allocation takes this as it is.
    spare: Option<Unused>,
    usage: Usage,
    slack: Slack,
    /// The gaps that the last draining could not remove.
    stubborn_gaps: usize,
    /// The part of them beside allocations that have since become movable.
    loosened_gaps: usize,
    closed: bool,
}

/// An allocation in a region that nobody uses any more.
struct Unused {
    region: usize,
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: it owns its bytes like a Box<[u8]>.
unsafe impl Send for Unused {}

struct Prefix<O> {
    heap: Arc<Heap<O>>,
    place: Place,
}

enum Place {
    Region(usize),
    Alone { _mapping: Mapping },
}

/// Bytes of a heap, aligned to 16, which are freed when this is dropped.
pub(super) struct Allocation<O> {
    start: NonNull<u8>,
    size: usize,
    heap: PhantomData<Arc<Heap<O>>>,
}

// SAFETY: an allocation owns its bytes like a Box<[u8]>, and refers to its heap like an Arc.
unsafe impl<O: Send + Sync> Send for Allocation<O> {}
// SAFETY: as above.
unsafe impl<O: Send + Sync> Sync for Allocation<O> {}

impl<O> Heap<O> {
    pub fn new(owner: O, slack: Slack) -> Arc<Heap<O>> {
        const { assert!(size_of::<Prefix<O>>() <= PREFIX) };
        let (all, recent, spare, usage, stubborn_gaps, loosened_gaps) = Default::default();
        let regions = Regions {
            all,
            recent,
            spare,
            usage,
            slack,
            stubborn_gaps,
            loosened_gaps,
            closed: false,
        };
        Arc::new(Heap { owner, regions: Mutex::new(regions), fragmented: AtomicBool::new(false) })
    }

    /// `None` if the system has no memory. `size` is above 0.
    #[inline]
    pub(super) fn allocate(self: &Arc<Self>, size: usize) -> Option<Allocation<O>> {
        let start = if size < LARGE { self.allocate_in_region(size) } else { self.map_alone(size) };
        // SAFETY: both make an allocation of this size in a heap of this type.
        Some(unsafe { Allocation::from_raw(start?, size) })
    }

    #[cold]
    fn map_alone(self: &Arc<Self>, size: usize) -> Option<NonNull<u8>> {
        let mapping = Mapping::new(size.checked_add(PREFIX)?)?;
        let start = mapping.start();
        let place = Place::Alone { _mapping: mapping };
        // SAFETY: the new mapping has room for a prefix, and for `size` bytes after it.
        unsafe {
            start.cast().write(Prefix { heap: self.clone(), place });
            Some(start.add(PREFIX))
        }
    }

    fn allocate_in_region(self: &Arc<Self>, size: usize) -> Option<NonNull<u8>> {
        let regions = &mut *self.lock();
        match regions.spare.take_if(|spare| spare.size == size) {
            Some(spare) => Some(spare.start),
            None => self.allocate_anew(regions, size),
        }
    }

    #[inline(never)]
    fn allocate_anew(self: &Arc<Self>, regions: &mut Regions, size: usize) -> Option<NonNull<u8>> {
        self.free_spare(regions);
        loop {
            let fitting = |region: &Region| region.may_fit(size);
            if !regions.all.get(regions.recent).is_some_and(fitting) {
                let found = regions.all.iter().find(|(_, region)| fitting(region));
                regions.recent = match found {
                    Some((key, _)) => key,
                    None => self.add_region(regions)?,
                };
            }
            if let Some(start) = regions.update(regions.recent, |region| region.allocate(size)) {
                return Some(start);
            }
        }
    }

    #[cold]
    fn add_region(self: &Arc<Self>, regions: &mut Regions) -> Option<usize> {
        let region = Region::new()?;
        let place = Place::Region(regions.all.vacant_key());
        // SAFETY: a region leaves room for a prefix.
        unsafe { region.start().cast().write(Prefix { heap: self.clone(), place }) };
        Some(regions.all.insert(region))
    }

    #[inline]
    fn free_spare(self: &Arc<Self>, regions: &mut Regions) {
        if let Some(spare) = regions.spare.take() {
            self.free_in_region(regions, spare);
        }
    }

    #[inline(never)]
    fn free_in_region(self: &Arc<Self>, regions: &mut Regions, unused: Unused) {
        // SAFETY: that region made the allocation, and nobody uses it.
        regions.update(unused.region, |region| unsafe { region.free(unused.start, unused.size) });
        regions.recent = unused.region;
        if regions.usage.idle > regions.slack.idle || regions.closed {
            self.give_back_idle(regions);
        }
        if regions.has_too_many_gaps() {
            self.fragmented.store(true, Relaxed);
        }
    }

    /// Takes an `Arc`, so that the reference in a region's prefix is never the last one.
    #[cold]
    fn give_back_idle(self: &Arc<Self>, regions: &mut Regions) {
        regions.all.retain(|_, region| {
            if region.usage.asked == 0 {
                // SAFETY: `add_region` wrote the prefix, and no allocation leads to it any more.
                unsafe { region.start().cast::<Prefix<O>>().drop_in_place() };
                return false;
            }
            if region.usage.idle > 0 {
                region.discard_idle();
            }
            true
        });
        regions.usage.idle = 0;
    }

    /// From now on it keeps nothing that is freed.
    pub fn close(self: &Arc<Self>) {
        let regions = &mut *self.lock();
        regions.closed = true;
        self.free_spare(regions);
        self.give_back_idle(regions);
    }

    /// The memory that it holds beyond what its allocations asked for.
    pub fn overhead(&self) -> usize {
        let Regions { usage, spare, .. } = &*self.lock();
        let spare = spare.as_ref().map_or(0, |spare| spare.size);
        (usage.touched + usage.idle + spare).saturating_sub(usage.asked)
    }

    /// Whether its gaps have passed its slack since the last draining.
    pub fn is_fragmented(&self) -> bool {
        self.fragmented.load(Relaxed)
    }

    /// Stops allocating in the regions with the most gaps for their contents, and returns a test
    /// for addresses in them. Emptying them leaves the heap with half of the gaps that it may have.
    pub fn begin_draining(self: &Arc<Self>) -> impl Fn(usize) -> bool + use<O> {
        let regions = &mut *self.lock();
        self.free_spare(regions);
        regions.loosened_gaps = 0;
        let mut excess = regions.usage.gaps().saturating_sub(regions.allowed_gaps() / 2);
        let mut worst: Vec<&mut Region> = regions.all.iter_mut().map(|entry| entry.1).collect();
        let filled = |usage: Usage| usage.taken as u64 * 1024 / usage.touched.max(1) as u64;
        worst.sort_by_key(|region| filled(region.usage));
        let mut starts = Vec::new();
        for region in worst {
            region.draining = excess > 0;
            excess = excess.saturating_sub(region.usage.gaps());
            starts.extend(region.draining.then(|| region.start().addr().get()));
        }
        starts.sort_unstable();
        move |address| starts.binary_search(&mapping_start(address)).is_ok()
    }

    pub fn end_draining(self: &Arc<Self>) {
        let regions = &mut *self.lock();
        regions.all.iter_mut().for_each(|(_, region)| region.draining = false);
        self.give_back_idle(regions);
        regions.stubborn_gaps = regions.usage.gaps();
        self.fragmented.store(regions.has_too_many_gaps(), Relaxed);
    }

    /// Notes that an allocation with these gaps beside it can be moved again.
    pub(super) fn loosen(&self, gaps: usize) {
        let regions = &mut *self.lock();
        regions.loosened_gaps = regions.loosened_gaps.saturating_add(gaps);
        if regions.has_too_many_gaps() {
            self.fragmented.store(true, Relaxed);
        }
    }

    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Regions> {
        self.regions.try_lock().ok().unwrap_or_else(|| self.lock_after_collision())
    }

    /// It is held for tens of nanoseconds, so sleeping for it would cost far more than waiting.
    #[cold]
    fn lock_after_collision(&self) -> MutexGuard<'_, Regions> {
        for _ in 0..8 {
            back_off();
            if let Ok(regions) = self.regions.try_lock() {
                return regions;
            }
        }
        self.regions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Regions {
    fn update<T>(&mut self, key: usize, change: impl FnOnce(&mut Region) -> T) -> T {
        let region = &mut self.all[key];
        let before = region.usage;
        let result = change(region);
        self.usage.follow(before, region.usage);
        result
    }

    /// Draining takes time in proportion to the contents, so the gaps that start it grow with them.
    fn allowed_gaps(&self) -> usize {
        self.slack.gaps.max(self.usage.taken / 20)
    }

    /// Pinned blocks cannot move. If their gaps counted, every free would start another draining.
    /// They count again once a quarter of them can go, so a few drainings remove them all.
    fn has_too_many_gaps(&mut self) -> bool {
        let gaps = self.usage.gaps();
        let has_loosened = self.loosened_gaps > self.stubborn_gaps / 4;
        self.stubborn_gaps = if has_loosened { 0 } else { self.stubborn_gaps.min(gaps) };
        gaps > self.allowed_gaps() && gaps - self.stubborn_gaps > self.allowed_gaps() / 4
    }
}

fn mapping_start(address: usize) -> usize {
    address & !(mapping::ALIGNMENT - 1)
}

fn prefix_of<O>(start: NonNull<u8>) -> *mut Prefix<O> {
    start.as_ptr().map_addr(mapping_start).cast()
}

impl<O> Allocation<O> {
    /// # Safety
    /// A `Heap<O>` has a live allocation of `size` bytes at `start`, which only one owner frees.
    pub unsafe fn from_raw(start: NonNull<u8>, size: usize) -> Allocation<O> {
        Allocation { start, size, heap: PhantomData }
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn heap(&self) -> &Arc<Heap<O>> {
        // SAFETY: a live allocation's prefix is alive.
        unsafe { &(*prefix_of(self.start)).heap }
    }

    /// About how many bytes of gaps would go if it were moved.
    pub fn gaps_beside(&self) -> usize {
        // SAFETY: a live allocation's prefix is alive.
        match unsafe { &(*prefix_of::<O>(self.start)).place } {
            Place::Region(key) => self.heap().lock().all[*key].gaps_beside(self.start, self.size),
            Place::Alone { .. } => 0,
        }
    }

    /// Drops a large allocation's unwritten end, and says whether the rest is still large.
    pub fn shrink_large(&mut self, smaller: usize) -> bool {
        let stays_large = (LARGE..=self.size).contains(&smaller);
        if stays_large {
            self.size = smaller;
        }
        stays_large
    }

    /// Frees the bytes. The caller's reference keeps their heap alive meanwhile.
    #[inline]
    pub fn free_in(self, heap: &Arc<Heap<O>>) {
        assert!(Arc::ptr_eq(heap, self.heap()));
        // SAFETY: the allocation is not dropped, so this is its only free.
        unsafe { ManuallyDrop::new(self).free_in_place(heap) }
    }

    /// # Safety
    /// `heap` made the allocation, which is not used again.
    #[inline]
    unsafe fn free_in_place(&mut self, heap: &Arc<Heap<O>>) {
        let prefix = prefix_of::<O>(self.start);
        // SAFETY: the prefix is alive until this allocation is freed.
        let &Place::Region(region) = (unsafe { &(*prefix).place }) else {
            // SAFETY: the prefix is this allocation's alone. It is moved out before it is unmapped.
            return drop(unsafe { prefix.read() });
        };
        let mut regions = heap.lock();
        let unused = Unused { region, start: self.start, size: self.size };
        if self.size > LARGEST_SPARE || regions.closed || regions.all[region].draining {
            heap.free_in_region(&mut regions, unused);
        } else if let Some(former) = regions.spare.replace(unused) {
            heap.free_in_region(&mut regions, former);
        }
    }
}

impl<O> Drop for Allocation<O> {
    fn drop(&mut self) {
        let heap = self.heap().clone();
        // SAFETY: nothing follows a drop.
        unsafe { self.free_in_place(&heap) };
    }
}
