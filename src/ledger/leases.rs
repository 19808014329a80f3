//! One mode's open leases: how they are booked, and how they end. `leasing` says which are safe.

use super::books::{AccountIndex, Books, HoldingIndex};
use crate::fast_path::{self, Key, Lease, Window};
use crate::map::{self, Map};
use crate::mode::Mode;
use crate::policy::StorageKind;

/// After a request that did not fit, this many chances to open a lease are let pass. Under
/// lasting pressure each lease would be closed before it had been used.
const PAUSE: u8 = 4;

/// Up to this many open leases, a slow grant reads them all to see whether it has made a new peak.
const FEW_LEASES: usize = 8;

pub(super) struct Leases {
    mode: Mode,
    /// The accounts with an execution lease, by the lease's line.
    by_line: Map<usize, (AccountIndex, Lease)>,
    storage: Option<Lease>,
    width: u64,
    extremes: Extremes,
    paused: u8,
    margin: Option<u64>,
}

/// Bounds over the tasks with open leases. What is safe for these is safe for each of them.
#[derive(Clone, Copy, Default)]
pub(super) struct Extremes {
    /// The most that one has booked, among those that have taken no loan and those that have.
    pub largest: [u64; 2],
    pub any_spiller: bool,
}

impl Leases {
    pub fn new(mode: Mode) -> Leases {
        let (by_line, extremes) = Default::default();
        Leases { mode, by_line, storage: None, width: 0, extremes, paused: 0, margin: None }
    }

    /// Whether no execution lease is open.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_line.is_empty()
    }

    /// The total width of their windows: the most by which the ledger overstates execution.
    pub fn width(&self) -> u64 {
        self.width
    }

    pub fn accounts(&self) -> impl Iterator<Item = AccountIndex> {
        self.by_line.values().map(|(account, _)| *account)
    }

    pub fn storage(&self) -> Option<Lease> {
        self.storage
    }

    pub fn extremes(&self) -> Extremes {
        self.extremes
    }

    pub fn set_extremes(&mut self, extremes: Extremes) {
        self.extremes = extremes;
    }

    /// What could be released unseen, beyond the open windows, and serve no sleeper. `None` if no
    /// lease may be open beside these sleepers.
    pub fn margin(&self) -> Option<u64> {
        self.margin
    }

    pub fn set_margin(&mut self, margin: Option<u64>) {
        self.margin = margin;
    }

    pub fn pause(&mut self) {
        self.paused = PAUSE;
    }

    /// Uses up a chance to open a lease, and returns whether it is to be let pass.
    #[inline]
    pub fn is_paused(&mut self) -> bool {
        self.paused.checked_sub(1).map(|left| self.paused = left).is_some()
    }

    /// Opens a window whose top the account has been booked. Returns whether a line was free.
    pub fn open(
        &mut self,
        books: &mut Books,
        index: AccountIndex,
        key: Key,
        window: Window,
    ) -> bool {
        let Some(lease) = self.open_line(books, key, window, false) else {
            return false;
        };
        let at = books[index].at();
        books[index].lease = Some(lease);
        books[at].leased += lease.width();
        self.width += lease.width();
        self.by_line.insert(lease.line(), (index, lease));
        true
    }

    /// Likewise for storage.
    pub fn open_storage(
        &mut self,
        books: &mut Books,
        key: Key,
        window: Window,
        needs_lock: bool,
    ) -> bool {
        self.storage = self.open_line(books, key, window, needs_lock);
        self.storage.is_some()
    }

    /// If the key's lines are all taken, and the table has no call to grow, the holder that is
    /// busy now displaces one that was.
    fn open_line(
        &mut self,
        books: &mut Books,
        key: Key,
        window: Window,
        needs_lock: bool,
    ) -> Option<Lease> {
        Lease::open(key, window, needs_lock).or_else(|| {
            if !fast_path::grow_if_crowded() {
                let (displaced, _) = *key.probes().find_map(|line| self.by_line.get(&line))?;
                self.close(books, displaced);
            }
            Lease::open(key, window, needs_lock)
        })
    }

    /// Makes one account's booking exact.
    #[inline]
    pub fn close(&mut self, books: &mut Books, index: AccountIndex) {
        if let Some(lease) = books[index].lease.take() {
            self.settle(books, index, lease);
        }
    }

    fn settle(&mut self, books: &mut Books, index: AccountIndex, lease: Lease) {
        let (reading, at) = (lease.close(), books[index].at());
        map::remove(&mut self.by_line, &lease.line());
        self.width -= lease.width();
        if self.by_line.is_empty() {
            self.extremes = Extremes::default();
        }
        books[at].leased -= lease.width();
        books[at].releases += u64::from(reading.has_released);
        books.rebook(index, reading.held);
        books.raise_peak(index, reading.peak);
        self.raise_peaks(books, at, reading.peak);
    }

    #[inline]
    pub fn close_storage(&mut self, books: &mut Books) {
        if let Some(lease) = self.storage.take() {
            let (reading, totals) = (lease.close(), &mut books[self.mode]);
            totals.peaks.storage = totals.peaks.storage.max(reading.peak);
            totals.pools.release_storage(StorageKind::Block, lease.top() - reading.held);
        }
    }

    /// Makes the bookings of one task exact.
    pub fn close_task(&mut self, books: &mut Books, at: HoldingIndex) {
        let mut place = 0;
        while books[at].leased > 0 {
            self.close(books, books[at].accounts()[place]);
            place += 1;
        }
    }

    /// Makes every figure exact. Each lease was opened by a slow call, which pays for this.
    #[inline]
    pub fn close_all(&mut self, books: &mut Books) {
        self.close_storage(books);
        while let Some((_, &(index, _))) = self.by_line.last() {
            self.close(books, index);
        }
    }

    /// Closes the leases that alone keep their tasks from being swept.
    pub fn close_empty(&mut self, books: &mut Books) {
        let is_empty = |it: &AccountIndex| books[*it].is_direct() && books[*it].read().held == 0;
        for index in self.accounts().filter(is_empty).collect::<Vec<_>>() {
            self.close(books, index);
        }
    }

    /// Frees the lines, which belong to the process, and books nothing.
    pub fn abandon(&mut self) {
        let leases = std::mem::take(&mut self.by_line).into_values().map(|(_, lease)| lease);
        leases.chain(self.storage.take()).for_each(|lease| _ = lease.close());
    }

    /// Raises the peaks of the pool and of a task to what they hold for certain, or to `reached`.
    #[inline]
    fn raise_peaks(&self, books: &mut Books, at: HoldingIndex, reached: u64) {
        let holding = &mut books[at];
        holding.raise_peak(reached.max(holding.booked() - holding.found() - holding.leased));
        let totals = &mut books[self.mode];
        let certain = totals.pools.execution_used() - totals.found() - self.width;
        totals.peaks.execution = totals.peaks.execution.max(reached).max(certain);
    }

    /// How far the bookings of a task may rise before they could hide a peak of its own or of the
    /// pool. Below 0 they may already.
    pub fn room_below_peaks(&self, books: &Books, at: HoldingIndex) -> Option<u64> {
        let (totals, holding) = (&books[self.mode], &books[at]);
        let room = |peak: u64, booked| (peak + totals.pools.total() / 100 * 3).checked_sub(booked);
        let in_pool = room(totals.peaks.execution, totals.pools.execution_used() - totals.found());
        Some(in_pool?.min(room(holding.figures.peak, holding.booked() - holding.found())?))
    }

    /// Raises the peaks after a grant, and closes the leases if they may hide a higher one.
    #[inline]
    pub fn note_peaks(&mut self, books: &mut Books, at: HoldingIndex) {
        self.raise_peaks(books, at, 0);
        if !self.is_empty() && self.may_hide_a_peak(books, at) {
            self.close_all(books);
            self.raise_peaks(books, at, 0);
        }
    }

    /// Holders may take turns while their lines are read, so only closing them proves a new peak.
    fn may_hide_a_peak(&self, books: &Books, at: HoldingIndex) -> bool {
        if self.room_below_peaks(books, at).is_none() {
            return true;
        }
        if self.by_line.len() > FEW_LEASES {
            return false;
        }
        let (totals, holding) = (&books[self.mode], &books[at]);
        let mut used = totals.pools.execution_used() - totals.found();
        let mut own = holding.booked() - holding.found();
        for account in self.accounts().map(|index| &books[index]) {
            let spare = account.booked() - account.read().held;
            used -= spare;
            own -= if account.at() == at { spare } else { 0 };
        }
        // Closing them for every new byte would keep growing holders off the fast path.
        let is_well_past = |now: u64, peak: u64| now > peak + peak / 32;
        is_well_past(used, totals.peaks.execution) || is_well_past(own, holding.figures.peak)
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.abandon();
    }
}
