//! The fast path: leases that change a holding with one compare-and-swap and no lock.
//!
//! A lease is a window of holdings that the ledger would grant whatever the others do. Its
//! holder moves within the window on a cache line of its own. The lines are one static table,
//! found by hashing, so a caller needs no pointer to its manager and writes nothing shared.
//! A line that is closed, taken over or never found only sends the caller to the slow path.

use crate::id::Id;
use crate::mode::Mode;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use crate::sync::{back_off, static_array};

/// How far a window may reach above and below the holding at which it opens.
pub(super) const REACH: u64 = (1 << 31) - 1;

// A line's word is | version: 31 | open: 1 | position in the window: 32 |. Each opening raises
// the version, so a swap that was prepared for one lease cannot land on a later one.
const POSITION: u64 = u32::MAX as u64;
const OPEN: u64 = 1 << 32;
const VERSION: u64 = 1 << 33;

const PROBES: usize = 4;
const LINE_COUNT: usize = if cfg!(loom) { PROBES } else { 1 << 15 };

static_array! {
    /// Two megabytes of zeros, of which the system maps only the pages that get used.
    LINES: [Line; LINE_COUNT] = Line {
        word: AtomicU64::new(0),
        holder: AtomicU64::new(0),
        task: AtomicI64::new(0),
        width: AtomicU32::new(0),
        needs_storage_lock: AtomicBool::new(false),
        peak: AtomicU64::new(0),
    }
}

#[repr(align(64))]
struct Line {
    word: AtomicU64,
    /// 0 while the line is free. It and the next three are written only while it is closed.
    holder: AtomicU64,
    task: AtomicI64,
    width: AtomicU32,
    needs_storage_lock: AtomicBool,
    /// The highest word that a release has started from.
    peak: AtomicU64,
}

/// Names the holding that a lease is for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    holder: u64,
    task: i64,
}

impl Key {
    #[inline]
    pub fn task(manager: Id, mode: Mode, task: i64) -> Key {
        Key::new(manager, mode as u64, task)
    }

    #[inline]
    pub fn storage(manager: Id, mode: Mode) -> Key {
        Key::new(manager, 2 + mode as u64, 0)
    }

    #[inline]
    pub fn consumer(consumer: Id) -> Key {
        Key::new(consumer, 4, 0)
    }

    #[inline]
    fn new(id: Id, role: u64, task: i64) -> Key {
        let holder = id.0.get() << 3 | role;
        Key { holder, task }
    }

    /// Books `bytes` if the lease has room, unless that needs the host's storage lock.
    #[inline(always)]
    pub fn acquire(self, bytes: u64) -> bool {
        self.update(|line, word| {
            line.raised(word, bytes).filter(|_| !line.needs_storage_lock.load(Relaxed))
        })
    }

    /// Books `bytes` if the lease has room, for a caller that needs no further lock.
    #[inline(always)]
    pub fn acquire_locked(self, bytes: u64) -> bool {
        self.update(|line, word| line.raised(word, bytes))
    }

    /// Releases `bytes` if that leaves the holding within the window.
    #[inline(always)]
    pub fn release(self, bytes: u64) -> bool {
        self.update(|line, word| {
            (bytes <= word & POSITION).then(|| {
                // Every peak is followed by a release or by the closing, so acquires skip this.
                if word > line.peak.load(Relaxed) {
                    line.raise_peak(word);
                }
                word - bytes
            })
        })
    }

    // With several callers the compiler would leave it a call, which is a tenth of a fast path.
    #[inline(always)]
    fn update(self, next: impl Fn(&Line, u64) -> Option<u64>) -> bool {
        for index in self.probes() {
            let line = &LINES[index];
            let mut word = line.word.load(Acquire);
            while word & OPEN != 0 && line.is_for(self) {
                let Some(next) = next(line, word) else {
                    return false;
                };
                // Release orders the reads above, and the peak, before a closing that comes after
                // this swap. So the reads cannot have seen a later lease's fields.
                match line.word.compare_exchange(word, next, AcqRel, Relaxed) {
                    Ok(_) => return true,
                    Err(_) => {
                        back_off();
                        word = line.word.load(Acquire);
                    }
                }
            }
        }
        false
    }

    /// The lines that a lease for this key may be on.
    #[inline]
    pub(super) fn probes(self) -> impl Iterator<Item = usize> {
        // Multiplying by the golden ratio spreads rising ids evenly, at any power-of-two stride.
        let hash = (self.task as u64)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(self.holder.wrapping_mul(0xd6e8_feb8_6659_fd93));
        // A model must behave the same on every run, and ids differ between runs.
        let first = if cfg!(loom) { 0 } else { hash >> (64 - LINE_COUNT.ilog2()) };
        (0..PROBES).map(move |probe| (first as usize + probe) % LINE_COUNT)
    }
}

impl Line {
    #[inline]
    fn is_for(&self, key: Key) -> bool {
        self.holder.load(Relaxed) == key.holder && self.task.load(Relaxed) == key.task
    }

    #[inline]
    fn raised(&self, word: u64, bytes: u64) -> Option<u64> {
        let room = u64::from(self.width.load(Relaxed)).checked_sub(word & POSITION)?;
        (bytes <= room).then(|| word + bytes)
    }

    #[inline]
    fn raise_peak(&self, word: u64) {
        let of_this_lease = |peak: u64| peak / VERSION == word / VERSION;
        let raised = |peak| (of_this_lease(peak) && peak < word).then_some(word);
        let _ = self.peak.fetch_update(Relaxed, Relaxed, raised);
    }
}

/// The ledger's side of an open lease. Only the holder of the manager's lock uses it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lease {
    /// The lowest holding in the window.
    base: u64,
    width: u32,
    line: u32,
}

/// A holding, and the most that it has been under its lease.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub held: u64,
    pub peak: u64,
}

impl Lease {
    /// Opens a window up to `held + spare`, unless every line for `key` is taken.
    pub fn open(key: Key, held: u64, spare: u64, needs_storage_lock: bool) -> Option<Lease> {
        let index = key.probes().find(|&index| {
            let holder = &LINES[index].holder;
            holder.load(Relaxed) == 0
                && holder.compare_exchange(0, key.holder, Acquire, Relaxed).is_ok()
        })?;
        let line = &LINES[index];
        let position = held.min(REACH);
        let width = u32::try_from(position + spare).expect("the spare bytes are within reach");
        let version = (line.word.load(Relaxed) & !POSITION).wrapping_add(VERSION);
        line.task.store(key.task, Relaxed);
        line.width.store(width, Relaxed);
        line.needs_storage_lock.store(needs_storage_lock, Relaxed);
        line.peak.store(version | OPEN | position, Relaxed);
        line.word.store(version | OPEN | position, Release);
        Some(Lease { base: held - position, width, line: index as u32 })
    }

    pub fn line(self) -> usize {
        self.line as usize
    }

    pub fn width(self) -> u64 {
        self.width.into()
    }

    /// The highest holding in the window. This is what the ledger has booked.
    pub fn top(self) -> u64 {
        self.base + self.width()
    }

    /// Reads the holding and leaves the lease open.
    pub fn peek(self) -> Reading {
        self.reading(LINES[self.line()].word.load(Acquire))
    }

    /// Ends the lease, for releases too, and frees its line.
    pub fn close(self) -> Reading {
        let line = &LINES[self.line()];
        let reading = self.reading(line.word.fetch_sub(OPEN, AcqRel));
        line.holder.store(0, Release);
        reading
    }

    fn reading(self, word: u64) -> Reading {
        let peak = LINES[self.line()].peak.load(Relaxed).max(word);
        Reading { held: self.base + (word & POSITION), peak: self.base + (peak & POSITION) }
    }
}
