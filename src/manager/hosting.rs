//! Setting the host's callbacks.

use std::sync::Arc;

use super::Manager;
use super::hooks::{Eviction, Evictor, Hooks, ReadStore, StorageLock, TaskSpill, TaskSpiller};
use crate::error::{CallbackResult, Error, Result};
use crate::hook::{End, Hook};
use crate::report::StoreFigures;

impl Manager {
    /// Sets the callback that frees storage. Without one, nothing is evicted.
    ///
    /// It frees by calling [`Manager::release_storage`] on the thread that it is called on, and
    /// may run on several threads at once. Its error fails the request. A second one is refused.
    pub fn set_evictor(
        &self,
        evictor: impl Fn(&Manager, Eviction) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<()> {
        let evictor: Arc<Evictor> = Arc::new(evictor);
        self.set_hook(|hooks| &mut hooks.evictor, &evictor, "an evictor or a block store")
    }

    /// Makes a block store the evictor, and has snapshots show its figures.
    pub(crate) fn set_store(
        &self,
        evictor: impl Fn(&Manager, Eviction) -> CallbackResult + Send + Sync + 'static,
        figures: impl Fn() -> Option<StoreFigures> + Send + Sync + 'static,
    ) -> Result<()> {
        let figures: Arc<ReadStore> = Arc::new(figures);
        self.set_evictor(evictor)?;
        self.set_hook(|hooks| &mut hooks.read_store, &figures, "a block store")
    }

    pub(crate) fn remove_evictor(&self) {
        let mut state = self.lock_even_if_closed();
        let removed = (state.hooks.evictor.take(), state.hooks.read_store.take());
        state.tell_ledger_of_hooks();
        drop(state);
        drop(removed);
        self.await_background_eviction();
    }

    pub(crate) fn evictor_end(&self) -> End {
        self.lock_even_if_closed().hooks.evictor.as_ref().map(Hook::end).unwrap_or_default()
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
        let spiller: Arc<TaskSpiller> = Arc::new(spiller);
        self.set_hook(|hooks| &mut hooks.task_spiller, &spiller, "a task spiller")
    }

    /// Sets the callback that makes the host release direct bytes that a task has borrowed.
    ///
    /// It is called on the thread of another task's request, which is short because of the loan. It
    /// may free nothing, and is then called again now and then for as long as that request waits.
    /// It may run on several threads at once, also for one task. A second one is refused.
    pub fn set_loan_recaller(
        &self,
        recaller: impl Fn(&Manager, TaskSpill) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<()> {
        let recaller: Arc<TaskSpiller> = Arc::new(recaller);
        self.set_hook(|hooks| &mut hooks.loan_recaller, &recaller, "a loan recaller")
    }

    /// Sets the host's storage lock, before other threads use the manager. A second one is refused.
    pub fn set_storage_lock(&self, lock: impl StorageLock + 'static) -> Result<()> {
        let lock: Arc<dyn StorageLock> = Arc::new(lock);
        self.set_hook(|hooks| &mut hooks.storage_lock, &lock, "a storage lock")
    }

    /// The caller keeps its own reference, so that a refused hook is not dropped under the lock.
    fn set_hook<T: ?Sized>(
        &self,
        slot: impl FnOnce(&mut Hooks) -> &mut Option<Hook<T>>,
        hook: &Arc<T>,
        what: &str,
    ) -> Result<()> {
        let mut state = self.lock()?;
        let slot = slot(&mut state.hooks);
        if slot.is_some() {
            return Err(Error::InvalidArgument(format!("the manager already has {what}")));
        }
        *slot = Some(Hook::new(hook.clone()));
        state.tell_ledger_of_hooks();
        Ok(())
    }
}
