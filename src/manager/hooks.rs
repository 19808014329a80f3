//! The callbacks that a host gives its manager.

use std::time::Duration;

use super::Manager;
use crate::error::CallbackResult;
use crate::hook::{End, Hook};
use crate::mode::Mode;
use crate::report::StoreFigures;

/// What the evictor is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Eviction {
    /// The mode to free storage in.
    pub mode: Mode,
    /// The block that needs the room, or `None` if execution does.
    pub block: Option<u64>,
    /// The bytes to free.
    pub bytes: u64,
}

/// What the task spiller, or the loan recaller, is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskSpill {
    /// The mode to free execution memory in.
    pub mode: Mode,
    /// The task whose direct bytes are wanted.
    pub task: i64,
    /// The bytes to free.
    pub bytes: u64,
    /// What is left of the asker's deadline, for a spiller that has to wait for a lock.
    pub timeout: Option<Duration>,
}

/// A lock of the host's under which free storage bytes stay free.
///
/// Storage is acquired, evicted and lent to execution only under it, and no thread waits for
/// memory under it. It must be re-entrant. Deadlines do not cover the wait for it.
pub trait StorageLock: Send + Sync {
    /// Runs `body` once under the lock, or fails without running it.
    fn with_lock(&self, body: &mut dyn FnMut()) -> CallbackResult;
}

pub(super) type Evictor = dyn Fn(&Manager, Eviction) -> CallbackResult + Send + Sync;
pub(super) type TaskSpiller = dyn Fn(&Manager, TaskSpill) -> CallbackResult + Send + Sync;
pub(super) type ReadStore = dyn Fn() -> Option<StoreFigures> + Send + Sync;

/// Dropping one of these runs the host's code, so a clone is never dropped under the lock.
#[derive(Default)]
pub(super) struct Hooks {
    pub evictor: Option<Hook<Evictor>>,
    pub task_spiller: Option<Hook<TaskSpiller>>,
    pub loan_recaller: Option<Hook<TaskSpiller>>,
    pub storage_lock: Option<Hook<dyn StorageLock>>,
    /// Set with the evictor, if that is a block store.
    pub read_store: Option<Hook<ReadStore>>,
}

impl Hooks {
    pub fn ends(&self) -> [End; 4] {
        [
            self.evictor.as_ref().map(Hook::end),
            self.task_spiller.as_ref().map(Hook::end),
            self.loan_recaller.as_ref().map(Hook::end),
            self.storage_lock.as_ref().map(Hook::end),
        ]
        .map(Option::unwrap_or_default)
    }
}
