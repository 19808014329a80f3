//! The ledger among threads: leases, waiting, eviction and spilling.
//!
//! A call first tries its lease, with no lock. Otherwise it takes the manager's one lock and asks
//! the ledger what to do. If that is to evict, spill or wait, it leaves the lock, does so, and
//! asks again.

mod accounts;
mod attempt;
mod book;
mod callback;
mod eviction;
mod lease;
mod leasing;
mod observe;
mod request;
mod spilling;
mod state;
mod storage;
mod tasks;
mod tenants;
mod waiting;

use std::fmt;
use std::sync::Arc;

pub(crate) use accounts::{AccountId, Tenant};
pub use attempt::Grant;
pub use callback::{Eviction, StorageLock, TaskSpill};
pub(crate) use lease::Key;
pub use request::{Progress, Request};

use crate::config::Config;
use crate::error::{CallbackResult, Error, Result};
use crate::id::Id;
use crate::limits::MAX_BYTES;
use crate::mode::Mode;
use crate::sync::Mutex;
use book::Book;
use state::{Locked, State};

/// One executor's memory: storage and execution pools, on-heap and off-heap.
///
/// Clones share one ledger. No lock of the manager's is held while a callback runs, so a
/// callback may call back in, block, fail or close the manager.
#[derive(Clone)]
pub struct Manager(Arc<Shared>);

/// Aligned, so that the fast path reads the id from a line that the reference count and the lock
/// leave alone.
#[repr(C, align(64))]
struct Shared {
    id: Id,
    config: Config,
    state: Mutex<State>,
}

impl Manager {
    /// A manager with empty pools.
    pub fn new(config: Config) -> Manager {
        let id = Id::next();
        let state = Mutex::new(State {
            books: Mode::ALL.map(|mode| Book::new(id, mode, &config)),
            hooks: Default::default(),
            counters: Default::default(),
            closed: false,
        });
        Manager(Arc::new(Shared { id, config, state }))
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

    /// Sets the callback that frees storage. Without one, nothing is evicted.
    ///
    /// It frees by calling [`Manager::release_storage`] on the thread that it is called on, and
    /// may run on several threads at once. Its error fails the request. A second one is refused.
    pub fn set_evictor(
        &self,
        evictor: impl Fn(&Manager, Eviction) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<()> {
        let evictor: Arc<callback::Evictor> = Arc::new(evictor);
        set_once(&mut self.lock()?.hooks.evictor, &evictor, "an evictor or a block store")
    }

    pub(crate) fn remove_evictor(&self) {
        let evictor = Locked::new(self).hooks.evictor.take();
        drop(evictor);
    }

    /// Sets the callback that makes the host release a task's direct bytes, those of
    /// [`Manager::acquire_execution`]. They then count as one more consumer when one of the
    /// task's consumers is short.
    ///
    /// It may run on several threads at once, also for one task. A second one is refused.
    pub fn set_task_spiller(
        &self,
        spiller: impl Fn(&Manager, TaskSpill) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<()> {
        let spiller: Arc<callback::TaskSpiller> = Arc::new(spiller);
        set_once(&mut self.lock()?.hooks.task_spiller, &spiller, "a task spiller")
    }

    /// Sets the host's storage lock, before other threads use the manager. A second one is refused.
    pub fn set_storage_lock(&self, lock: impl StorageLock + 'static) -> Result<()> {
        let lock: Arc<dyn StorageLock> = Arc::new(lock);
        let mut state = self.lock()?;
        state.books.iter_mut().for_each(Book::close_storage_lease);
        set_once(&mut state.hooks.storage_lock, &lock, "a storage lock")
    }

    /// Reports memory that is in use but not booked. As in Spark 4, it lowers the tasks' shares
    /// and the largest storage request.
    pub fn set_unmanaged(&self, mode: Mode, bytes: u64) -> Result<()> {
        Error::check_limit("the unmanaged bytes", bytes, MAX_BYTES)?;
        let mut state = self.lock()?;
        let book = state.book(mode);
        if book.ledger.unmanaged != bytes {
            book.recall_leases();
            book.ledger.unmanaged = bytes;
            book.waiters.wake_all();
        }
        Ok(())
    }

    /// Makes every call on any clone, waiting or later, answer [`Error::Closed`], and drops the
    /// manager's callbacks once they have returned. It does not wait for them.
    pub fn close(&self) {
        let mut state = Locked::new(self);
        state.closed = true;
        let parties = state.books.each_mut().map(|book| {
            book.recall_leases();
            book.waiters.wake_all();
            std::mem::take(&mut book.parties)
        });
        let hooks = std::mem::take(&mut state.hooks);
        drop(state);
        drop((parties, hooks));
    }

    #[inline]
    fn lock(&self) -> Result<Locked<'_>> {
        let state = Locked::new(self);
        state.check_not_closed()?;
        Ok(state)
    }
}

/// The caller keeps its own reference, so that a refused hook is not dropped under the lock.
fn set_once<T: ?Sized>(slot: &mut Option<Arc<T>>, hook: &Arc<T>, what: &str) -> Result<()> {
    if slot.is_some() {
        return Err(Error::InvalidArgument(format!("the manager already has {what}")));
    }
    *slot = Some(hook.clone());
    Ok(())
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Manager").field(&self.id()).finish()
    }
}
