//! The one way in which the host's callbacks are run, and what a thread knows of being in one.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{CallbackResult, Error, Result};
use crate::id::Id;
use crate::limits::MAX_CALLBACK_DEPTH;
use crate::sync::thread_local;

/// The callbacks that are running on one thread.
#[derive(Clone, Copy)]
struct Nesting {
    depth: u32,
    outermost: Option<Id>,
    /// Stays set until the outermost callback returns. Otherwise one that calls in twice, and
    /// ignores the errors, would run 2^depth times.
    too_deep: bool,
}

impl Nesting {
    const NONE: Nesting = Nesting { depth: 0, outermost: None, too_deep: false };
}

thread_local!(static NESTING: Cell<Nesting> = const { Cell::new(Nesting::NONE) });

/// Runs a callback, which may panic or recurse. The caller holds no lock of the manager's.
pub(crate) fn run(name: &'static str, callback: impl FnOnce() -> CallbackResult) -> Result<()> {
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
pub(crate) fn contain(name: &'static str, code: impl FnOnce() -> CallbackResult) -> Result<()> {
    catch_unwind(AssertUnwindSafe(code))
        .unwrap_or_else(|panic| Err(Error::from_panic(panic).into()))
        .map_err(|source| Error::Callback { callback: name, source })
}

/// Identifies the outermost callback that this thread is in, if it is in one.
pub(crate) fn outermost() -> Option<Id> {
    NESTING.with(Cell::get).outermost
}

/// Whether the callback that this thread is in was called from inside another.
pub(crate) fn is_nested() -> bool {
    NESTING.with(Cell::get).depth > 1
}

/// A number that no other live thread has. Unlike a `ThreadId` it costs a foreign thread nothing.
pub(crate) fn this_thread() -> usize {
    NESTING.with(|cell| std::ptr::from_ref(cell).addr())
}
