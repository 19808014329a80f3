//! The ledger among threads: one lock, and everything that runs the host's code.
//!
//! A call first tries its lease, with no lock. Otherwise it takes the manager's lock and calls one
//! operation of the ledger. If the ledger answers that the host has to evict, spill or sleep,
//! `request` leaves the lock, does that, and asks again. No rule is decided here.

mod accounts;
mod hooks;
mod hosting;
mod lock;
mod process;
mod readings;
mod recording;
mod request;
mod sampling;
mod storage;
mod tasks;
#[cfg(all(test, not(loom)))]
mod tests;
mod this_thread;
mod trimming;

use std::fmt;
use std::sync::{Arc, Weak};

pub use hooks::{Eviction, StorageLock, TaskSpill};
pub use request::{Progress, Request};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::hook::End;
use crate::id::Id;
use crate::ledger::Ledger;
use crate::limits::MAX_BYTES;
use crate::mode::Mode;
use crate::sync::Mutex;
use lock::{Locked, State};
use process::Process;
use recording::Recorder;
use trimming::Trimming;

/// One executor's memory: storage and execution pools, on-heap and off-heap.
///
/// Clones share it. No lock of the manager's is held while a callback runs, so a callback may
/// call back in, block, fail or close the manager.
#[derive(Clone)]
pub struct Manager(Arc<Shared>);

/// Aligned, so that the fast path reads the id from a cache line that the reference count and the
/// lock leave alone. Some ARM processors have lines of 128 bytes, and Intel's fetch theirs in pairs.
#[repr(C, align(128))]
struct Shared {
    id: Id,
    config: Config,
    state: Mutex<State>,
    recorder: Recorder,
    process: Process,
    trimming: Trimming,
}

/// A reference for background work, which must not keep its manager alive.
#[derive(Clone)]
pub(crate) struct WeakManager(Weak<Shared>);

impl WeakManager {
    pub fn upgrade(&self) -> Option<Manager> {
        self.0.upgrade().map(Manager)
    }
}

impl Manager {
    /// A manager with empty pools.
    pub fn new(config: Config) -> Manager {
        let id = Id::next();
        let state = Mutex::new(State::new(Ledger::new(id, &config)));
        let manager = Manager(Arc::new_cyclic(|shared| {
            let recorder = Recorder::new(WeakManager(shared.clone()), &config);
            let process = Process::new(WeakManager(shared.clone()), &config);
            Shared { id, config, state, recorder, process, trimming: Trimming::default() }
        }));
        manager.poll_process_at_start();
        manager
    }

    /// This manager's identity.
    #[inline]
    pub fn id(&self) -> Id {
        self.0.id
    }

    /// The settings that it was created with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Spark's page size for these settings, without the JVM's adjustment for its collector.
    pub fn page_size(&self) -> u64 {
        self.config().page_size
    }

    /// Reports memory that is in use but not booked. As in Spark 4, it lowers the tasks' shares
    /// and the largest storage request.
    pub fn set_unmanaged(&self, mode: Mode, bytes: u64) -> Result<()> {
        Error::check_limit("the unmanaged bytes", bytes, MAX_BYTES)?;
        self.lock()?.ledger.set_unmanaged(mode, bytes);
        Ok(())
    }

    /// Turns lending off, or on again, in one mode. It is for a host that cannot tell whether the
    /// mode's free bytes are truly free. Required grants still pass the shares.
    pub fn set_lending(&self, mode: Mode, lends: bool) -> Result<()> {
        self.lock()?.ledger.set_lending(mode, lends);
        Ok(())
    }

    /// Makes every call on any clone, waiting or later, answer [`Error::Closed`], and drops the
    /// manager's callbacks once they have returned. It does not wait for those that run on the
    /// host's threads. It waits for an eviction on the library's own thread, for
    /// `spark.memledger.spillWaitTimeout` at most, unless it is called inside a callback.
    pub fn close(&self) {
        self.close_for_ends();
    }

    /// Like [`Manager::close`], and returns the ends of the manager's callbacks.
    pub(crate) fn close_for_ends(&self) -> [End; 4] {
        let (hooks, consumers) = self.lock_even_if_closed().close();
        let ends = hooks.ends();
        drop((hooks, consumers));
        self.await_background_eviction();
        ends
    }

    fn downgrade(&self) -> WeakManager {
        WeakManager(Arc::downgrade(&self.0))
    }

    #[inline(always)]
    fn lock(&self) -> Result<Locked<'_>> {
        let state = self.lock_even_if_closed();
        state.check_open()?;
        Ok(state)
    }

    #[inline(always)]
    fn lock_even_if_closed(&self) -> Locked<'_> {
        Locked::new(&self.0.state)
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Manager").field(&self.id()).finish()
    }
}
