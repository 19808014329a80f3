//! The requests that may need the host: to lock storage, to evict, to spill or to sleep.

mod execution;
mod requester;
mod spill_plan;
mod spill_task;
mod storage;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use execution::{ExecutionRequest, Order, Started};
pub(crate) use spill_task::SpillRequest;
pub(crate) use storage::{StorageRequest, TrimRequest};
pub(crate) use waiting::Waiting;

use super::Ledger;
use super::books::ConsumerHooks;
use super::callbacks::{Evicted, Evicting};
use super::caller::Caller;
use super::events::Event;
use crate::error::Result;
use crate::id::Id;
use crate::mode::Mode;
use crate::report::Who;

/// What the manager has to do for a request, with its lock left.
pub(crate) enum Step {
    /// Nothing more. The request has this many bytes.
    Done(u64),
    /// Sleep until the request is woken or its time is up.
    Wait,
    /// Take the host's storage lock. Keep it for as long as the next steps are evictions.
    LockStorage,
    /// Call the evictor. `block` needs the room, or else execution does.
    Evict {
        block: Option<u64>,
        bytes: u64,
    },
    Spill(SpillCall),
}

pub(crate) enum SpillCall {
    Consumer {
        hooks: Arc<dyn ConsumerHooks>,
        trigger: Option<Id>,
        bytes: u64,
    },
    /// Call the host's task spiller or, for another task's sake, its loan recaller.
    Task {
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
        is_recall: bool,
    },
}

/// A request on the slow path. It is a value that can be left and resumed, so that its caller can
/// sleep wherever it likes.
pub(crate) trait Procedure: Send + Sync {
    /// Accounts for the last step, and decides the next. Anything may have changed meanwhile.
    ///
    /// After an error, or if a step fails, the manager calls `abandon`.
    fn next(
        &mut self,
        ledger: &mut Ledger,
        caller: &dyn Caller,
        storage_locked: bool,
    ) -> Result<Step>;

    /// Ends the request with nothing new booked.
    fn abandon(&mut self, ledger: &mut Ledger, caller: &dyn Caller);

    /// Whether the holder whose spill callback has just returned is gone.
    fn has_lost_spiller(&self, _: &Ledger) -> bool {
        false
    }

    fn waiting(&self) -> &Waiting;
}

impl Ledger {
    /// Registers a call of the evictor for `bytes`, on behalf of a request of `request` bytes.
    fn begin_eviction(
        &mut self,
        mode: Mode,
        evicting: &Evicting,
        block: Option<u64>,
        (bytes, request): (u64, u64),
        caller: &dyn Caller,
    ) -> Step {
        let for_execution = if block.is_none() { bytes } else { 0 };
        let target = self.books[mode].pools.storage_used().saturating_sub(bytes);
        self.callbacks[mode].begin_eviction(evicting, (for_execution, request), target, caller);
        Step::Evict { block, bytes }
    }

    /// What storage holds, and what it should hold when this thread's evictor returns.
    pub fn eviction_progress(&self, mode: Mode, caller: &dyn Caller) -> Option<(u64, u64)> {
        Some((self.books[mode].pools.storage_used(), self.callbacks[mode].target(caller)?))
    }

    /// Accounts for a call of the evictor. Returns whether to plan the eviction again.
    fn end_eviction(
        &mut self,
        mode: Mode,
        evicting: &mut Evicting,
        who: &Who,
        caller: &dyn Caller,
    ) -> bool {
        let Evicted { freed, overlapped, plan_again } =
            self.callbacks[mode].end_eviction(evicting, caller);
        self.events[mode].record(Event::Evicted { who, freed });
        // Only a request that has met this eviction can be waiting for it.
        if overlapped {
            self.queues[mode].wake_callback_waiters();
        }
        plan_again
    }

    #[inline]
    fn end_turn(&mut self, mode: Mode, evicting: &mut Evicting) {
        if self.callbacks[mode].end_turn(evicting) {
            self.queues[mode].wake_callback_waiters();
        }
    }
}
