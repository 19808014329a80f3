//! The host's callbacks, and the one way in which they are run.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Manager;
use crate::error::{CallbackResult, Error, Result};
use crate::id::Id;
use crate::limits::MAX_CALLBACK_DEPTH;
use crate::mode::Mode;
use crate::sync::thread_local;

/// What the evictor is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eviction {
    /// The mode to free storage in.
    pub mode: Mode,
    /// The block that needs the room, or `None` if execution does.
    pub block: Option<u64>,
    /// The bytes to free.
    pub bytes: u64,
}

/// What the task spiller is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskSpill {
    /// The mode to free execution memory in.
    pub mode: Mode,
    /// The task whose direct bytes are wanted.
    pub task: i64,
    /// The bytes to free.
    pub bytes: u64,
}

/// A lock of the host's under which free storage bytes stay free.
///
/// Storage is acquired, evicted and lent to execution only under it, and no thread waits for
/// memory under it. It must be re-entrant. Deadlines do not cover the wait for it.
pub trait StorageLock: Send + Sync {
    /// Runs `body` once under the lock, or fails without running it.
    fn with_lock(&self, body: &mut dyn FnMut()) -> CallbackResult;
}

pub(crate) type Evictor = dyn Fn(&Manager, Eviction) -> CallbackResult + Send + Sync;
pub(super) type TaskSpiller = dyn Fn(&Manager, TaskSpill) -> CallbackResult + Send + Sync;

/// The callbacks that are running on one thread.
#[derive(Clone, Copy)]
struct Nesting {
    depth: u32,
    outermost: Option<Id>,
    /// Stays set until the outermost returns. Otherwise a callback that calls in twice, and
    /// ignores the errors, would run 2^depth times.
    too_deep: bool,
}

impl Nesting {
    const NONE: Nesting = Nesting { depth: 0, outermost: None, too_deep: false };
}

thread_local!(static NESTING: Cell<Nesting> = const { Cell::new(Nesting::NONE) });

/// Runs a callback, which may panic or recurse. The caller holds no lock of the manager's.
pub(super) fn run(name: &'static str, callback: impl FnOnce() -> CallbackResult) -> Result<()> {
    NESTING.with(|nesting| {
        let outer = nesting.get();
        if outer.too_deep || outer.depth == MAX_CALLBACK_DEPTH {
            nesting.set(Nesting { too_deep: true, ..outer });
            return Err(Error::LimitExceeded {
                what: "the depth of nested callbacks",
                limit: MAX_CALLBACK_DEPTH.into(),
            });
        }
        let outermost = Some(outer.outermost.unwrap_or_else(Id::next));
        nesting.set(Nesting { depth: outer.depth + 1, outermost, too_deep: false });
        let answer = contain(name, callback);
        let too_deep = outer.depth > 0 && nesting.get().too_deep;
        nesting.set(Nesting { too_deep, ..outer });
        answer
    })
}

/// Turns the failure or the panic of the host's code into an error.
pub(super) fn contain(name: &'static str, code: impl FnOnce() -> CallbackResult) -> Result<()> {
    catch_unwind(AssertUnwindSafe(code))
        .unwrap_or_else(|panic| Err(Error::from_panic(panic).into()))
        .map_err(|source| Error::Callback { callback: name, source })
}

/// Identifies the outermost callback that this thread is in, if it is in one.
pub(super) fn outermost() -> Option<Id> {
    NESTING.with(Cell::get).outermost
}

/// A number that no other live thread has. Unlike a `ThreadId` it costs a foreign thread nothing.
pub(super) fn this_thread() -> usize {
    NESTING.with(|cell| std::ptr::from_ref(cell).addr())
}
