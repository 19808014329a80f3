//! The fast path: leases, within which a holding changes with one compare-and-swap and no lock.
//!
//! A *lease* is a window of holdings that the ledger would grant whatever the others do. Say that
//! a consumer holds 300 bytes and has a lease from 0 to 500. The ledger books 500 to it. The
//! consumer's true holding is a position in the window, kept on a cache line of its own, a *line*.
//! Acquiring 100 moves the position to 400. Acquiring 200 more would leave the window, so that
//! call takes the manager's lock instead. `ledger/leasing.rs` decides which windows are safe.
//!
//! The lines are one static table, found by hashing. So a caller needs no pointer to its manager,
//! and writes nothing that other holders use. These rules hold:
//!
//! - Only the ledger that opened a line closes it, and it does both under its manager's lock.
//! - Closing freezes the position, for releases too. The holder's next call waits for that lock.
//! - A line that is closed, given to another holder or not found only sends a call to the lock.

use std::ops::Range;

use crate::id::Id;
use crate::mode::Mode;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use crate::sync::{back_off, static_array};

/// How far a window may reach above and below the holding at which it opens.
pub(crate) const REACH: u64 = (1 << 31) - 1;

// A line's word is | version: 31 | open: 1 | position in the window: 32 |. If a holder read the
// word, and then its lease closed and another opened at the same position, the holder's swap would
// land on the other's lease. So each opening raises the version.
const POSITION: u64 = u32::MAX as u64;
const OPEN: u64 = 1 << 32;
const VERSION: u64 = 1 << 33;

const PROBES: usize = 4;
/// A model must behave the same on every run, and ids differ between runs, so it hashes to 0.
const MOST_LINE_BITS: u32 = if cfg!(loom) { 0 } else { 20 };
const LINE_MASK: usize = (1 << MOST_LINE_BITS) - 1;
const LINE_COUNT: usize = LINE_MASK + PROBES;

/// Only a hash's top bits choose a line, at first 11, so that a process with few holders touches
/// few cache lines. When more bits come into use, open leases are no longer found, and each holder's
/// next call opens its lease elsewhere.
static HASH_SHIFT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(64 - 11);

static_array! {
    /// Zeros, of which the system maps only the pages that get used.
    LINES: [Line; LINE_COUNT] = Line {
        word: AtomicU64::new(0),
        holder: AtomicU64::new(0),
        task: AtomicI64::new(0),
        width: AtomicU32::new(0),
        needs_storage_lock: AtomicBool::new(false),
        peak: AtomicU64::new(0),
    }
}

/// Neighbouring lines seldom have busy holders, so 64 bytes do also where a cache line has 128.
#[repr(align(64))]
struct Line {
    word: AtomicU64,
    /// 0 while the line is free. This field and the next three change only while it is closed.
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

    /// Like [`Key::acquire`], but fails if the host has a storage lock, which the caller lacks.
    #[inline(always)]
    pub fn acquire_without_storage_lock(self, bytes: u64) -> bool {
        self.update(|line, word| {
            line.raised(word, bytes).filter(|_| !line.needs_storage_lock.load(Relaxed))
        })
    }

    /// Books `bytes` if the lease has room.
    #[inline(always)]
    pub fn acquire(self, bytes: u64) -> bool {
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

    /// One try on the first line. With no loop it needs no stack frame, which is a sixth of a call
    /// from C. After `false`, call [`Key::acquire`].
    #[inline(always)]
    pub fn acquire_at_once(self, bytes: u64) -> bool {
        self.update_once(|line, word| line.raised(word, bytes))
    }

    /// Likewise for [`Key::release`], to which it also leaves a new peak.
    #[inline(always)]
    pub fn release_at_once(self, bytes: u64) -> bool {
        self.update_once(|line, word| {
            (bytes <= word & POSITION && word <= line.peak.load(Relaxed)).then(|| word - bytes)
        })
    }

    #[inline(always)]
    fn update_once(self, next: impl Fn(&Line, u64) -> Option<u64>) -> bool {
        let line = &LINES[self.probes().start];
        let word = line.word.load(Acquire);
        let swap = |next| line.word.compare_exchange(word, next, AcqRel, Relaxed).is_ok();
        word & OPEN != 0 && line.is_for(self) && next(line, word).is_some_and(swap)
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
                // Release orders the reads above, and the write of the peak, before any closing
                // that follows this swap. So those reads cannot have seen a later lease's fields.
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
    pub(crate) fn probes(self) -> Range<usize> {
        // Multiplying by the golden ratio spreads rising ids evenly, at any power-of-two stride.
        let hash = (self.task as u64)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(self.holder.wrapping_mul(0xd6e8_feb8_6659_fd93));
        let first = hash.wrapping_shr(HASH_SHIFT.load(Relaxed)) as usize & LINE_MASK;
        first..first + PROBES
    }
}

/// Doubles the lines in use if a sample finds a third of them taken. Returns whether it did.
#[cold]
pub(crate) fn grow_if_crowded() -> bool {
    const SAMPLE: usize = 256;
    let bits = 64 - HASH_SHIFT.load(Relaxed);
    if 1 << bits > LINE_MASK {
        return false;
    }
    // Leases that were opened before the last doubling crowd the lower half only.
    let sample = LINES[1 << (bits - 1)..1 << bits].iter().step_by((1 << (bits - 1)) / SAMPLE);
    let crowded = sample.filter(|line| line.holder.load(Relaxed) != 0).count() > SAMPLE / 3;
    if crowded {
        HASH_SHIFT.fetch_min(63 - bits, Relaxed);
    }
    crowded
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
pub(crate) struct Lease {
    /// The lowest holding in the window.
    base: u64,
    width: u32,
    line: u32,
}

/// The holdings from `held - depth` to `held + spare`. Neither distance passes [`REACH`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub held: u64,
    pub depth: u64,
    pub spare: u64,
}

/// A holding, and the most that it has been under its lease.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub held: u64,
    pub peak: u64,
    /// Whether anything has been released under the lease.
    pub has_released: bool,
}

impl Reading {
    /// A holding that has no lease.
    pub fn of(held: u64) -> Reading {
        Reading { held, peak: held, has_released: false }
    }
}

impl Lease {
    /// Opens a window, unless every line for `key` is taken.
    pub fn open(key: Key, window: Window, needs_storage_lock: bool) -> Option<Lease> {
        let Window { held, depth: position, spare } = window;
        let index = key.probes().find(|&index| {
            let holder = &LINES[index].holder;
            holder.load(Relaxed) == 0
                && holder.compare_exchange(0, key.holder, Acquire, Relaxed).is_ok()
        })?;
        let line = &LINES[index];
        let width = u32::try_from(position + spare).expect("the window is within reach");
        let version = (line.word.load(Relaxed) & !POSITION).wrapping_add(VERSION);
        line.task.store(key.task, Relaxed);
        line.width.store(width, Relaxed);
        line.needs_storage_lock.store(needs_storage_lock, Relaxed);
        line.peak.store(version | OPEN, Relaxed);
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
        let (position, peak) = (word & POSITION, LINES[self.line()].peak.load(Relaxed) & POSITION);
        let (held, has_released) = (self.base + position, peak > 0);
        Reading { held, peak: held.max(self.base + peak), has_released }
    }
}
