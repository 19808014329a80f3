//! Named holders of execution memory, and their pages.

mod page;
mod shortcut;

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use page::Page;
pub use shortcut::Shortcut;

use crate::error::{CallbackResult, Error, Result};
use crate::fast_path::Key;
use crate::hook::{End, Hook};
use crate::id::Id;
use crate::ledger::{AccountId, ConsumerHooks, Order, Spills};
use crate::limits::MAX_NAME_BYTES;
use crate::manager::{Manager, Progress};
use crate::map::{self, Map};
use crate::mode::{Grant, Mode, Trait};
use crate::report::Explanation;
use crate::sync::Mutex;

/// What a spill callback is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spill {
    /// The bytes wanted. The callback may release more or fewer.
    pub bytes: u64,
    /// The consumer that needs them, or `None` if the host asks for a task's direct bytes.
    pub trigger: Option<Id>,
}

type SpillFn = dyn Fn(&ConsumerRef, Spill) -> CallbackResult + Send + Sync;

/// Told the id of a page whose consumer has been freed.
pub(crate) type PageReclaimed = fn(Id);

/// A named holder of execution memory, as Spark's `MemoryConsumer`. Dropping it frees it.
///
/// Its methods are those of [`ConsumerRef`].
#[derive(Debug)]
pub struct Consumer {
    reference: ConsumerRef,
    /// Whether it came from [`ConsumerRef::keep`].
    is_keeper: bool,
}

/// A reference to a [`Consumer`] that does not keep it from being freed.
#[derive(Clone)]
pub struct ConsumerRef(Arc<Inner>);

struct Inner {
    id: Id,
    manager: Manager,
    mode: Mode,
    /// Set when the account is opened, before anyone else can reach the consumer.
    account: OnceLock<AccountId>,
    name: Arc<str>,
    state: Mutex<ConsumerState>,
}

struct ConsumerState {
    /// `None` once the consumer is freed. Each running call keeps the callback alive.
    spill: Option<Hook<SpillFn>>,
    pages: Map<Id, PageReclaimed>,
    /// Cleared when the consumer is freed or its task ends.
    takes_pages: bool,
    freed: bool,
    keepers: usize,
}

impl ConsumerState {
    /// The last of the consumer and its keepers to go closes the account.
    fn is_abandoned(&self) -> bool {
        self.freed && self.keepers == 0
    }
}

impl Consumer {
    /// A consumer of `task` that cannot spill.
    pub fn new(manager: &Manager, mode: Mode, task: i64, name: &str) -> Result<Consumer> {
        Consumer::open(manager, mode, Some(task), name, false, None)
    }

    /// A consumer of `task` that frees memory in `spill`, by calling [`ConsumerRef::release`],
    /// when one of the task's consumers is short.
    ///
    /// The callback never runs twice at once. It may block, ask for memory, fail, or free its
    /// consumer, after which its failure fails no request. It is dropped once the consumer is
    /// freed and its last call has returned.
    pub fn with_spill(
        manager: &Manager,
        mode: Mode,
        task: i64,
        name: &str,
        spill: impl Fn(&ConsumerRef, Spill) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<Consumer> {
        Consumer::open(manager, mode, Some(task), name, true, Some(Arc::new(spill)))
    }

    /// An owner that is no task, such as a broadcast table or a shared cache.
    ///
    /// Its bytes come off what the tasks share. It has no share of its own, never waits, makes
    /// nobody spill, and outlives every task.
    pub fn owner(manager: &Manager, mode: Mode, name: &str) -> Result<Consumer> {
        Consumer::open(manager, mode, None, name, false, None)
    }

    /// An owner whose `spill` is called, from any task's thread, when a task is short.
    pub fn owner_with_spill(
        manager: &Manager,
        mode: Mode,
        name: &str,
        spill: impl Fn(&ConsumerRef, Spill) -> CallbackResult + Send + Sync + 'static,
    ) -> Result<Consumer> {
        Consumer::open(manager, mode, None, name, true, Some(Arc::new(spill)))
    }

    /// `spill` is kept until the consumer is freed even if it cannot spill, because a C host's
    /// `drop` hangs on it.
    pub(crate) fn open(
        manager: &Manager,
        mode: Mode,
        task: Option<i64>,
        name: &str,
        can_spill: bool,
        spill: Option<Arc<SpillFn>>,
    ) -> Result<Consumer> {
        Error::check_limit("the bytes in a name", name.len() as u64, MAX_NAME_BYTES as u64)?;
        let (spill, pages) = (spill.map(Hook::new), Map::default());
        let state = ConsumerState { spill, pages, takes_pages: true, freed: false, keepers: 0 };
        let inner = Arc::new(Inner {
            id: Id::next(),
            manager: manager.clone(),
            mode,
            account: OnceLock::new(),
            name: name.into(),
            state: Mutex::new(state),
        });
        let spills = match (can_spill, task) {
            (false, _) => Spills::Never,
            (true, Some(_)) => Spills::ForItsTask,
            (true, None) => Spills::ForAnyTask,
        };
        manager.open_account(
            mode,
            task,
            (inner.id, inner.name.clone()),
            spills,
            inner.clone(),
            |at| {
                let id = task.map_or(AccountId::Owner(at), |task| AccountId::Consumer(task, at));
                inner.account.get_or_init(|| id);
            },
        )?;
        Ok(Consumer { reference: ConsumerRef(inner), is_keeper: false })
    }

    /// For a caller that makes a handle stale and then drops this. A callback that meets the stale
    /// handle in between must count as that of a freed consumer. Returns the callback's end.
    pub(crate) fn begin_freeing(&self) -> End {
        if self.is_keeper {
            return End::default();
        }
        let mut state = self.0.state.lock();
        state.freed = true;
        state.spill.as_ref().map(Hook::end).unwrap_or_default()
    }
}

impl Deref for Consumer {
    type Target = ConsumerRef;

    #[inline]
    fn deref(&self) -> &ConsumerRef {
        &self.reference
    }
}

impl Drop for Consumer {
    /// Releases what it holds and cancels its requests, without waiting for its callback.
    fn drop(&mut self) {
        let (inner, account) = (&self.0, self.account());
        let mut state = inner.state.lock();
        state.keepers -= usize::from(self.is_keeper);
        state.freed |= !self.is_keeper;
        state.takes_pages &= self.is_keeper;
        let pages = if self.is_keeper { Map::default() } else { std::mem::take(&mut state.pages) };
        let (is_last, has_callback) =
            (state.is_abandoned(), state.spill.is_some() && !self.is_keeper);
        drop(state);

        pages.iter().for_each(|(page, reclaimed)| reclaimed(*page));
        if is_last {
            inner.manager.close_account(inner.mode, account);
        } else if !self.is_keeper {
            // The fast path knows a C or Java handle by the id alone, and that handle is now stale.
            inner.manager.stop_leasing(inner.mode, account);
        }
        // Last, or a request could find the bytes still held and no callback to free them.
        if has_callback {
            let spill = inner.state.lock().spill.take();
            drop(spill);
        }
    }
}

impl ConsumerRef {
    /// Its identity, as [`Spill::trigger`] gives it.
    #[inline]
    pub fn id(&self) -> Id {
        self.0.id
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The mode that it books in.
    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    /// Books `bytes` as `grant` says, and returns how many were granted.
    ///
    /// If the pool falls short, the task's consumers are asked to spill, this one last. `timeout`
    /// limits the waiting, as in [`Manager::acquire_execution`].
    #[inline(always)]
    pub fn acquire(&self, bytes: u64, grant: Grant, timeout: Option<Duration>) -> Result<u64> {
        if Key::consumer(self.id()).acquire(bytes) {
            return Ok(bytes);
        }
        self.acquire_slowly(bytes, grant, timeout)
    }

    /// Out of line, so that what a Rust caller inlines is only the lease.
    #[inline(never)]
    fn acquire_slowly(&self, bytes: u64, grant: Grant, timeout: Option<Duration>) -> Result<u64> {
        self.request(bytes, grant, timeout)?.wait()
    }

    /// Like [`ConsumerRef::acquire`], but leaves the waiting to the caller. It always takes the
    /// slow path.
    pub fn request(&self, bytes: u64, grant: Grant, timeout: Option<Duration>) -> Result<Progress> {
        self.0.manager.request(self.mode(), self.account(), Order::new(grant, bytes, timeout))
    }

    /// Releases bytes. Answers [`Error::OverReleased`] if it held fewer, as after its task's end.
    #[inline(always)]
    pub fn release(&self, bytes: u64) -> Result<()> {
        if Key::consumer(self.id()).release(bytes) {
            return Ok(());
        }
        self.release_slowly(bytes)
    }

    /// For a caller that has tried the lease already.
    pub(crate) fn release_slowly(&self, bytes: u64) -> Result<()> {
        self.0.manager.release(self.mode(), self.account(), bytes)
    }

    /// Hands `bytes` to another consumer or owner of the same manager and mode, with no moment at
    /// which a third could take them. The receiver's task may end up above its share.
    pub fn transfer(&self, to: &ConsumerRef, bytes: u64) -> Result<()> {
        if (self.0.manager.id(), self.mode()) != (to.0.manager.id(), to.mode()) {
            return Err(Error::InvalidArgument(format!(
                "cannot transfer from {:?} to {:?}: they differ in manager or in mode",
                self.name(),
                to.name(),
            )));
        }
        self.0.manager.transfer(self.mode(), self.account(), to.account(), bytes)
    }

    /// Declares something about this consumer, for the rest of its life.
    pub fn declare(&self, declared: Trait) -> Result<()> {
        self.0.manager.declare(self.mode(), self.account(), declared)
    }

    /// A further owner of the same account, which stays open until the consumer and all its
    /// keepers have been dropped. The consumer's pages and spill callback still go with it.
    pub fn keep(&self) -> Result<Consumer> {
        let mut state = self.0.state.lock();
        if state.is_abandoned() {
            return Err(self.gone());
        }
        state.keepers += 1;
        Ok(Consumer { reference: self.clone(), is_keeper: true })
    }

    /// The bytes that it holds.
    pub fn usage(&self) -> Result<u64> {
        Ok(self.0.manager.read_account(self.mode(), self.account())?.held)
    }

    /// The most that it has held, or 0 once its task has ended.
    pub fn peak(&self) -> Result<u64> {
        Ok(self.0.manager.read_account(self.mode(), self.account())?.peak)
    }

    /// Explains its latest short grant, refusal or time-out, if it has had one.
    pub fn explain(&self) -> Result<Option<Explanation>> {
        self.0.manager.explain(self.mode(), self.account())
    }

    fn account(&self) -> AccountId {
        *self.0.account.get().expect("a consumer is handed out only once its account is open")
    }

    fn gone(&self) -> Error {
        Error::Cancelled(format!("{:?} was freed, or its task has ended", self.name()))
    }

    /// Counts a page as this consumer's, unless its task has ended or it has been freed.
    fn add_page(&self, page: Id, reclaimed: PageReclaimed) -> Result<()> {
        let mut state = self.0.state.lock();
        if !state.takes_pages {
            return Err(self.gone());
        }
        state.pages.insert(page, reclaimed);
        Ok(())
    }

    fn remove_page(&self, page: Id) {
        map::remove(&mut self.0.state.lock().pages, &page);
    }
}

impl fmt::Debug for ConsumerRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConsumerRef").field(&self.name()).field(&self.mode()).finish()
    }
}

impl ConsumerHooks for Inner {
    fn spill(self: Arc<Self>, trigger: Option<Id>, bytes: u64) -> CallbackResult {
        let spill = self.state.lock().spill.clone();
        spill.map_or(Ok(()), |spill| {
            spill.call(|spill| spill(&ConsumerRef(self), Spill { bytes, trigger }))
        })
    }

    fn finish_freeing(&self) -> bool {
        let state = self.state.lock();
        let (freed, abandoned) = (state.freed, state.is_abandoned());
        drop(state);
        // The thread that frees it may not have got this far, and the asker needs the bytes now.
        if let Some(account) = self.account.get().filter(|_| abandoned) {
            self.manager.close_account(self.mode, *account);
        }
        freed
    }

    fn end_pages(&self) -> usize {
        let mut state = self.state.lock();
        state.takes_pages = false;
        state.pages.len()
    }
}
