//! When leases open, how wide they are, and when they must close. `fast_path` has the mechanism.
//!
//! A lease must change no answer. Its holder tells nobody of a call within the window, so these
//! hold for as long as any lease is open:
//!
//! 1. **Every holding in a window would be granted,** without moving the pools' border. So a
//!    window is cut from the room in the overstated view, and is closed if that view passes a bound.
//! 2. **No release in a window matters to anyone.** `waking` sees to that for the sleepers. And
//!    there is no overdraft to repay and no eviction to credit.
//! 3. **No peak is missed by much.** With every window full, the pool and each task are within 3%
//!    of the pools' total of a peak that is already known.
//!
//! Example: 1000 bytes are shared by two tasks, so each may hold 500. One holds 100 after a peak
//! of 300, and gets a window from 0 to 315. A third task arrives, and 315 is within the new share
//! of 333, so the lease stays. With a fourth the share is 250, and the lease is closed.

use super::Ledger;
use super::books::{AccountIndex, Aside, HoldingIndex, OWNERS, Spills, Status};
use super::leases::Extremes;
use crate::fast_path::{Key, REACH, Window};
use crate::mode::Mode;
use crate::policy::{Ask, Claims, Kept, Reach, Spiller, StorageKind, View, bounds};

const ANY: Ask = Ask { reach: Reach::Ordinary, least: 0, most: u64::MAX };

impl Ledger {
    #[inline]
    pub(super) fn close_lease(&mut self, index: AccountIndex) {
        self.leases[self.books[index].at().mode].close(&mut self.books, index);
    }

    pub(super) fn close_leases_of(&mut self, at: HoldingIndex) {
        self.leases[at.mode].close_task(&mut self.books, at);
    }

    /// Makes one mode's figures exact, until a lease is next offered or the lock is left.
    #[inline]
    pub(super) fn close_leases(&mut self, mode: Mode) {
        self.leases[mode].close_all(&mut self.books);
    }

    pub fn close_all_leases(&mut self) {
        Mode::ALL.into_iter().for_each(|mode| self.close_leases(mode));
    }

    /// While memory is scarce the ledger has to see which tasks grow.
    #[inline]
    fn may_lease(&mut self, mode: Mode) -> bool {
        !self.leases[mode].is_paused()
            && !self.callbacks[mode].is_evicting()
            && !self.needs[mode].is_scarce()
    }

    /// Opens a lease if one is safe, for an account that has just moved by `step` bytes.
    #[inline]
    pub(super) fn offer_lease(&mut self, index: AccountIndex, step: u64) {
        if step > 0
            && self.may_lease(self.books[index].at().mode)
            && let Some(window) = self.window_for(index, step)
        {
            self.open_lease(index, window);
        }
    }

    fn window_for(&self, index: AccountIndex, step: u64) -> Option<Window> {
        let (account, at) = (&self.books[index], self.books[index].at());
        let (task, held, leases) = (&self.books[at.task], account.booked(), &self.leases[at.mode]);
        let has_news = task.status >= Status::Cancelled || task.aside != Aside::No;
        // A spill is measured by the account's booking before and after it.
        if has_news || task.has_requests() || account.spilling > 0 || !account.may_lease {
            return None;
        }

        let view = self.overstated_view(index, Claims::default(), self.kept_from(at));
        let room = bounds(&view, &ANY).room().min(leases.room_below_peaks(&self.books, at)?);
        // Twice the peak lets a growing holder double between slow calls. Beyond its last step
        // it gets only a fair part, or the lease would soon be closed for another's sake.
        let fair = (view.pools.execution_free() / view.tasks.max(1)).min(room / 2);
        let doubled = account.peak().saturating_mul(2) - held;
        let (spare, mut depth) =
            (doubled.min(fair.max(step)).min(room).min(REACH), held.min(REACH));
        if !self.queues[at.mode].is_empty() {
            depth = depth.min(leases.margin().filter(|_| at.task != OWNERS)? / 2);
        }
        // The loan of a task that is not open ends when it holds nothing, which must be seen.
        if self.books[at].loan.taken && !task.opened {
            depth = depth.min(held.checked_sub(1)?);
        }
        (depth + spare > 0).then_some(Window { held, depth, spare })
    }

    fn open_lease(&mut self, index: AccountIndex, window: Window) {
        let (account, at) = (&self.books[index], self.books[index].at());
        let key = match (account.id, self.books[at.task].id) {
            (None, Some(task)) => Key::task(self.settings.manager, at.mode, task),
            (id, _) => Key::consumer(id.expect("an owner has an id")),
        };
        let is_spiller = account.spills() == Spills::WhenRefused;
        self.books.rebook(index, window.held + window.spare);
        let mut extremes = self.extremes_with(at);
        extremes.any_spiller |= is_spiller;
        if self.are_safe(at.mode, extremes)
            && self.is_safely_within_limit(at)
            && self.leases[at.mode].open(&mut self.books, index, key, window)
        {
            self.leases[at.mode].set_extremes(extremes);
        } else {
            self.books.rebook(index, window.held);
        }
    }

    /// Opens a lease on the free storage, if that is safe.
    pub(super) fn offer_storage_lease(&mut self, mode: Mode) {
        let Some(spare) = self.books[mode].pools.storage_assured() else {
            return;
        };
        if !self.queues[mode].is_empty() || !self.may_lease(mode) {
            return;
        }
        let held = self.books[mode].pools.storage_used();
        let window = Window { held, depth: held.min(REACH), spare: spare.min(REACH) };
        let (key, needs_lock) = (Key::storage(self.settings.manager, mode), self.host.storage_lock);
        self.books[mode].pools.book_storage(StorageKind::Block, window.spare);
        if !self.leases_are_safe(mode)
            || self.books[mode].pools.overdraft() > 0
            || !self.leases[mode].open_storage(&mut self.books, key, window, needs_lock)
        {
            self.books[mode].pools.release_storage(StorageKind::Block, window.spare);
        }
    }

    /// Closes the leases if more bytes for this task, or for storage, have broken the first rule.
    #[inline]
    pub(super) fn close_leases_if_unsafe(&mut self, at: HoldingIndex) {
        let is_leased = self.books[at].leased > 0;
        if is_leased {
            let extremes = self.extremes_with(at);
            self.leases[at.mode].set_extremes(extremes);
        }
        if !self.leases_are_safe(at.mode)
            || (is_leased && !self.is_safely_within_limit(at))
            || self.books[at.mode].pools.overdraft() > 0
        {
            self.close_leases(at.mode);
        }
    }

    fn extremes_with(&self, at: HoldingIndex) -> Extremes {
        let mut extremes = self.leases[at.mode].extremes();
        if at.task != OWNERS {
            let borrows = self.books[at].loan.taken && self.may_borrow(at);
            let largest = &mut extremes.largest[usize::from(borrows)];
            *largest = self.books[at].booked().max(*largest);
        }
        extremes
    }

    /// Whether the first rule holds.
    #[inline]
    pub(super) fn leases_are_safe(&self, mode: Mode) -> bool {
        self.leases[mode].is_empty() || self.are_safe(mode, self.leases[mode].extremes())
    }

    /// Judges two tasks that stand for all with leases: each is the largest of its kind, and the
    /// youngest. So the cost does not grow with the number of leases.
    fn are_safe(&self, mode: Mode, Extremes { largest, any_spiller }: Extremes) -> bool {
        let (totals, kept) = (&self.books[mode], self.queues[mode].kept_from(u64::MAX));
        let is_safe = |held: u64, lending| {
            let spiller =
                any_spiller.then(|| spiller(totals.spillers_held() + totals.found(), held));
            let view = View { held, lending, spiller, ..self.plain_view(mode, kept) };
            bounds(&view, &ANY).is_within_rules()
        };
        is_safe(largest[0], None) && (largest[1] == 0 || is_safe(largest[1], self.lending(mode)))
    }

    /// Whether a task's own limit, which those two do not stand for, keeps the first rule.
    #[inline]
    fn is_safely_within_limit(&self, at: HoldingIndex) -> bool {
        let holding = &self.books[at];
        holding.limit.is_none() || {
            let (held, limit) = (holding.booked(), holding.limit);
            let spiller = Some(spiller(holding.spillers().held + holding.found(), held));
            let alone = self.plain_view(at.mode, Kept::default());
            bounds(&View { held, limit, spiller, tasks: 1, ..alone }, &ANY).is_within_rules()
        }
    }
}

/// Any spiller of a task that holds `held`. Found bytes count as spillers', which they may become.
fn spiller(all_held: u64, held: u64) -> Spiller {
    Spiller { all_held: all_held.min(held), awaited: 0, makes_do: false, exact: None }
}
