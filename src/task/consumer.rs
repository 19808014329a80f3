//! Named holders of execution memory.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::error::{CallbackResult, Error, Result};
use crate::id::Id;
use crate::limits::MAX_NAME_BYTES;
use crate::manager::{AccountId, Grant, Key, Manager, Progress, Tenant};
use crate::map::{self, Map};
use crate::mode::Mode;
use crate::report::Explanation;
use crate::sync::Mutex;

/// What a spill callback is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spill {
    /// The bytes wanted. The callback may release more or fewer.
    pub bytes: u64,
    /// The consumer that needs them, or `None` for [`Manager::spill_task`].
    pub trigger: Option<Id>,
}

type SpillFn = dyn Fn(&ConsumerRef, Spill) -> CallbackResult + Send + Sync;

/// Told the id of a page that its task's end or its consumer's free has taken back.
pub(crate) type PageReclaimed = fn(Id);

/// A named holder of execution memory, as Spark's `MemoryConsumer`. Dropping it frees it.
///
/// Its methods are those of [`ConsumerRef`].
#[derive(Debug)]
pub struct Consumer(ConsumerRef);

/// A reference to a [`Consumer`] that does not keep it from being freed.
#[derive(Clone)]
pub struct ConsumerRef(Arc<Inner>);

struct Inner {
    id: Id,
    manager: Manager,
    mode: Mode,
    task: Option<i64>,
    name: Arc<str>,
    can_spill: bool,
    belongings: Mutex<Belongings>,
}

struct Belongings {
    /// `None` once the consumer is freed. Each running call keeps the callback alive.
    spill: Option<Arc<SpillFn>>,
    /// `None` once the pages have been reclaimed.
    pages: Option<Map<Id, PageReclaimed>>,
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
    /// consumer. It is dropped once the consumer is freed and its last call has returned.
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
        let inner = Arc::new(Inner {
            id: Id::next(),
            manager: manager.clone(),
            mode,
            task,
            name: name.into(),
            can_spill,
            belongings: Mutex::new(Belongings { spill, pages: Some(Map::default()) }),
        });
        manager.open_account(mode, task, inner.id, inner.clone())?;
        Ok(Consumer(ConsumerRef(inner)))
    }
}

impl Deref for Consumer {
    type Target = ConsumerRef;

    #[inline]
    fn deref(&self) -> &ConsumerRef {
        &self.0
    }
}

impl Drop for Consumer {
    /// Releases what it holds and cancels its requests, without waiting for its callback.
    fn drop(&mut self) {
        let inner = &self.0.0;
        inner.reclaim_pages();
        inner.manager.close_account(inner.mode, inner.task, inner.id);
        // Last, or a request could find the bytes still held and no callback to free them.
        let spill = inner.belongings.lock().spill.take();
        drop(spill);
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
        if Key::consumer(self.id()).acquire_locked(bytes) {
            return Ok(bytes);
        }
        self.0.manager.acquire(self.mode(), self.account(), grant, bytes, timeout)
    }

    /// Like [`ConsumerRef::acquire`], but leaves the waiting to the caller. It always takes the
    /// slow path.
    pub fn request(&self, bytes: u64, grant: Grant, timeout: Option<Duration>) -> Result<Progress> {
        self.0.manager.request(self.mode(), self.account(), grant, bytes, timeout)
    }

    /// Releases bytes. Answers [`Error::OverReleased`] if it held fewer, as after its task's end.
    #[inline(always)]
    pub fn release(&self, bytes: u64) -> Result<()> {
        if Key::consumer(self.id()).release(bytes) {
            return Ok(());
        }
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

    /// The bytes that it holds.
    pub fn usage(&self) -> Result<u64> {
        Ok(self.0.manager.read_account(self.mode(), self.account())?.0)
    }

    /// The most that it has held, or 0 once its task has ended.
    pub fn peak(&self) -> Result<u64> {
        Ok(self.0.manager.read_account(self.mode(), self.account())?.1)
    }

    /// Explains its latest short grant, refusal or time-out, if it has had one.
    pub fn explain(&self) -> Result<Option<Explanation>> {
        self.0.manager.explain(self.mode(), self.account())
    }

    fn account(&self) -> AccountId {
        AccountId { task: self.0.task, consumer: Some(self.id()) }
    }

    /// Counts a page as this consumer's, unless its task has ended or it has been freed.
    pub(super) fn add_page(&self, page: Id, reclaimed: PageReclaimed) -> Result<()> {
        let mut belongings = self.0.belongings.lock();
        let ended =
            || Error::Cancelled(format!("{:?} was freed, or its task has ended", self.name()));
        belongings.pages.as_mut().ok_or_else(ended)?.insert(page, reclaimed);
        Ok(())
    }

    pub(super) fn remove_page(&self, page: Id) {
        if let Some(pages) = &mut self.0.belongings.lock().pages {
            map::remove(pages, &page);
        }
    }
}

impl fmt::Debug for ConsumerRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inner { name, task, mode, .. } = &*self.0;
        f.debug_tuple("ConsumerRef").field(name).field(task).field(mode).finish()
    }
}

impl Tenant for Inner {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn can_spill(&self) -> bool {
        self.can_spill
    }

    fn spill(self: Arc<Self>, trigger: Option<Id>, bytes: u64) -> CallbackResult {
        let spill = self.belongings.lock().spill.clone();
        spill.map_or(Ok(()), |spill| spill(&ConsumerRef(self), Spill { bytes, trigger }))
    }

    fn reclaim_pages(&self) -> usize {
        let pages = self.belongings.lock().pages.take().unwrap_or_default();
        pages.iter().for_each(|(page, reclaimed)| reclaimed(*page));
        pages.len()
    }
}
