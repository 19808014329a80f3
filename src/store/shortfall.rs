//! What an eviction does when too few blocks can go.
//!
//! A request may be refused only if some serial order of the calls would refuse it, so the eviction
//! first rules out that other threads' unfinished calls are the cause. It leaves other evictions in
//! its own mode to the ledger, which has the request try again when they have ended.

use std::time::{Duration, Instant};

use super::Shared;
use super::choose::{Asker, Room};
use super::lru::Keys;
use super::state::{Showing, StoreState};
use super::writers::{Action, Writer};
use crate::callback::{self, this_thread};
use crate::mode::Mode;

/// An object's drop is the host's code and may never end, so a wait for writers has a limit: this,
/// and the time of a very slow copy.
const PATIENCE: Duration = Duration::from_secs(1);
const NANOS_FOR_A_BYTE: u64 = 20;

/// Ends the request of a put, which reads this in place of a listener's error.
#[derive(Debug, thiserror::Error)]
pub(super) enum TellAsker {
    #[error("the block that is being replaced has changed")]
    PlanAgain,
    #[error("the block store is out of records")]
    OutOfRecords,
}

/// What an eviction wanted, and how much of it no block that may go has.
#[derive(Clone, Copy)]
pub(super) struct Shortfall {
    pub mode: Mode,
    pub asker: Asker,
    pub wanted: Room,
    pub lacking: Room,
}

pub(super) enum Remedy {
    /// Others have released storage since the ledger asked, and this many bytes will do.
    FreeLess(u64),
    /// Choose again when another thread has got further, or after this long.
    Sleep(Duration),
    /// There is none.
    GiveUp(Option<TellAsker>),
}

/// An eviction's wait for other threads' calls.
#[derive(Default)]
pub(super) struct Wait {
    since: Option<Instant>,
    /// How many writers had begun when it first waited for any.
    writers_before: Option<u64>,
    /// Whether it holds new writers back, which it does once it depends on later ones. They could
    /// follow each other for ever, with some of the bytes always on their way in or out.
    is_urgent: bool,
}

impl Wait {
    /// Lets new writers go on, if it has held them back.
    #[inline]
    pub fn end(&mut self, store: &Shared, state: &mut StoreState, mode: Mode) {
        if std::mem::take(&mut self.is_urgent) {
            state.urgent_evictions[mode as usize] -= 1;
            store.wake(state);
        }
    }

    /// What is left of `limit`.
    fn left(&mut self, limit: Duration) -> Option<Duration> {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        limit.checked_sub(waited).filter(|left| !left.is_zero())
    }
}

impl Shared {
    #[cold]
    pub(super) fn remedy(
        &self,
        state: &mut StoreState,
        short: Shortfall,
        wait: &mut Wait,
    ) -> Remedy {
        let Shortfall { mode, wanted, lacking, .. } = short;
        if can_inherit_more(state, short) {
            return Remedy::GiveUp(Some(TellAsker::PlanAgain));
        }
        // Under the store's lock, so that no writer begins or ends between the choice and this.
        let Some((used, target)) = self.manager.eviction_progress(mode) else {
            return Remedy::GiveUp(None);
        };
        let (needed, found) = (used.saturating_sub(target), wanted.bytes - lacking.bytes);
        let missing = if lacking.bytes == 0 { 0 } else { needed.saturating_sub(found) };
        if lacking.bytes > 0 && missing == 0 {
            return Remedy::FreeLess(needed);
        }

        // A put that has booked nothing yet may as well come after this request.
        let unstored = used.saturating_sub(state.bytes[mode as usize]);
        let with_writers = held_by_writers(state, mode, u64::MAX).min(unstored);
        if lacking.records == 0 && with_writers >= missing {
            let copying = Duration::from_nanos(with_writers.saturating_mul(NANOS_FOR_A_BYTE));
            let before = *wait.writers_before.get_or_insert(state.writers.begun);
            if let Some(left) = wait.left(PATIENCE + copying) {
                if held_by_writers(state, mode, before) < missing
                    && !std::mem::replace(&mut wait.is_urgent, true)
                {
                    state.urgent_evictions[mode as usize] += 1;
                }
                return Remedy::Sleep(left);
            }
        }
        wait.end(self, state, mode);
        // As in the ledger, a request from inside a callback waits for no other callback.
        if listener_may_help(state, short, missing.saturating_sub(with_writers))
            && !callback::is_nested()
            && let Some(left) = wait.left(self.manager.config().spill_wait)
        {
            return Remedy::Sleep(left);
        }
        Remedy::GiveUp((lacking.records > 0).then_some(TellAsker::OutOfRecords))
    }
}

/// Whether the block that the asker replaces has grown, arrived or lost its pins since it asked.
fn can_inherit_more(state: &mut StoreState, short: Shortfall) -> bool {
    short.asker.writer.is_some_and(|ticket| {
        let Writer { action, bytes, inherited, .. } = *state.writers.get(ticket);
        action == Action::Replace
            && state.freed_by_replacing(ticket.id, short.mode).min(bytes) > inherited
    })
}

/// The most storage that other threads will soon have stored or released, of the store's `first`
/// writers.
fn held_by_writers(state: &StoreState, mode: Mode, first: u64) -> u64 {
    let thread = this_thread();
    let others =
        state.writers.among_first(first).filter(|it| it.mode == mode && it.thread != thread);
    others.filter(|it| it.can_be_awaited()).fold(0, |sum, it| sum.saturating_add(it.bytes))
}

/// Whether the end of other threads' listener calls may make up for `missing` bytes, or for records,
/// in a way that the ledger cannot know of. It counts no records, and keeps the modes apart.
fn listener_may_help(state: &StoreState, short: Shortfall, missing: u64) -> bool {
    let (index, thread) = (&*state.index, this_thread());
    let stored = |call: &Showing| index.find(call.id).filter(|at| index.mode(*at) == short.mode);
    let mut calls = state.showing.iter().filter(|call| call.thread != thread);
    if short.lacking.records > 0 {
        return calls.any(|call| call.mode == short.mode || stored(call).is_some());
    }
    let later_versions = calls.filter(|call| call.mode != short.mode).filter_map(stored);
    later_versions.map(|position| index.size(position)).sum::<u64>() >= missing.max(1)
}
