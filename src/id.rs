//! Identities that are never used twice.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Tells a manager, a consumer or a page from every other that this process has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub(crate) NonZeroU64);

impl Id {
    /// Threads draw ids this many at a time, so that they seldom share a cache line for it.
    pub(crate) const BATCH: u64 = 256;

    pub(crate) fn next() -> Id {
        static NEXT_BATCH: AtomicU64 = AtomicU64::new(0);
        thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });

        let mut serial = NEXT.get();
        if serial.is_multiple_of(Id::BATCH) {
            serial = NEXT_BATCH.fetch_add(Id::BATCH, Relaxed) + 1;
        }
        NEXT.set(serial + 1);
        Id(NonZeroU64::new(serial).expect("no id is a multiple of the batch size"))
    }
}
