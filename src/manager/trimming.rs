//! Evicts the blocks that are over the ceiling, on a thread of its own if no caller asks for that.
//!
//! The evictor may write to disk for seconds, and the ticker must go on watching meanwhile.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Manager;
use super::this_thread::ThisThread;
use crate::callback;
use crate::error::Result;
use crate::hook::{End, Hook, await_ends};
use crate::ledger::{Procedure, Step, TrimRequest};
use crate::mode::Mode;
use crate::process::INTERVAL;

/// The pause doubles up to this after each try in vain. Blocks that were pinned, or a disk that
/// was full, may allow an eviction later.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A try is in vain if it would take more than this many like it to get under the ceiling.
const MOST_TRIES: u64 = 4096;

#[derive(Default)]
pub(super) struct Trimming(Mutex<Schedule>);

#[derive(Default)]
struct Schedule {
    has_thread: bool,
    /// The end of the thread's latest try.
    latest_try: End,
    /// Since when, and for how long, tries are put off.
    pause: Option<(Instant, Duration)>,
}

impl Schedule {
    fn is_paused(&self) -> bool {
        self.pause.is_some_and(|(since, length)| since.elapsed() < length)
    }

    fn back_off(&mut self) {
        let length = self.pause.map_or(INTERVAL, |(_, length)| length) * 2;
        (self.has_thread, self.pause) = (false, Some((Instant::now(), length.min(LONGEST_PAUSE))));
    }
}

impl Manager {
    pub(super) fn trim(&self) -> Result<()> {
        let progress = self.start(&mut self.lock()?, TrimRequest::new())?;
        progress.wait().map(drop)
    }

    /// Starts the thread if it has work, and is neither running nor backing off.
    pub(super) fn trim_in_background(&self) {
        if !self.needs_trimming() {
            return;
        }
        let mut schedule = self.0.trimming.0.lock();
        if schedule.has_thread || schedule.is_paused() {
            return;
        }
        let weak = self.downgrade();
        let work = move || {
            while weak.upgrade().is_some_and(|manager| manager.try_in_background()) {
                thread::sleep(INTERVAL);
            }
        };
        match thread::Builder::new().name("memledger-trim".into()).spawn(work) {
            Ok(_detached) => schedule.has_thread = true,
            Err(_) => schedule.back_off(),
        }
    }

    /// Follows the removal of the evictor. A host knows when its own threads are in a callback, but
    /// not when this one is. The wait is limited, because the call may need a lock of the caller's.
    pub(super) fn await_background_eviction(&self) {
        if callback::outermost().is_none() {
            let latest_try = self.0.trimming.0.lock().latest_try.clone();
            await_ends(&[latest_try], self.config().spill_wait);
        }
    }

    /// Returns whether the thread goes on.
    fn try_in_background(&self) -> bool {
        let schedule = &self.0.trimming.0;
        if !self.needs_trimming() {
            schedule.lock().has_thread = false;
            return false;
        }
        // Noted before the evictor is looked up, so that whoever removes that finds this try.
        let this_try = Hook::new(Arc::new(()));
        schedule.lock().latest_try = this_try.end();
        let helped = this_try.call(|()| self.trim_helps().unwrap_or(false));
        match helped {
            true => schedule.lock().pause = None,
            false => schedule.lock().back_off(),
        }
        helped
    }

    /// Goes by what storage holds, because an evictor may book again what it has released.
    fn trim_helps(&self) -> Result<bool> {
        let read = || self.lock().map(|mut state| state.ledger.pools(Mode::OffHeap));
        let before = read()?;
        self.trim()?;
        let freed = before.storage_used().saturating_sub(read()?.storage_used());
        Ok(freed >= before.storage_over_ceiling().div_ceil(MOST_TRIES))
    }

    fn needs_trimming(&self) -> bool {
        // Without the storage lock a request changes nothing, and asks for that lock if it has work.
        self.lock().is_ok_and(|mut state| {
            let step = TrimRequest::new().next(&mut state.ledger, &ThisThread, false);
            matches!(step, Ok(Step::LockStorage))
        })
    }
}
