//! The real clock and the real thread, for the ledger.

use std::sync::LazyLock;
use std::time::Instant;

use crate::callback;
use crate::id::Id;
use crate::ledger::{Caller, Time};

pub(super) struct ThisThread;

impl Caller for ThisThread {
    fn now(&self) -> Time {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    fn thread(&self) -> usize {
        callback::this_thread()
    }

    fn callback(&self) -> Option<Id> {
        callback::outermost()
    }
}
