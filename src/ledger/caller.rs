//! What the ledger is told of the thread that calls it.

use std::time::Duration;

use crate::id::Id;

/// A moment, as the time since some fixed start.
pub(crate) type Time = Duration;

/// The ledger reads no clock and no thread's identity, so a simulator can stand in for both. These
/// are methods because most calls need none of them.
pub(crate) trait Caller {
    fn now(&self) -> Time;
    /// A number that no other live thread has.
    fn thread(&self) -> usize;
    /// Identifies the outermost callback that the thread is in, if it is in one.
    fn callback(&self) -> Option<Id>;
}
