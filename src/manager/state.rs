//! Everything behind the manager's one lock, and the guard that leaves it for the host's code.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;

use super::Manager;
use super::book::Book;
use super::callback::{self, Evictor, StorageLock, TaskSpiller};
use crate::error::{Error, Result};
use crate::mode::Mode;
use crate::report::Counters;
use crate::sync::{MutexGuard, lock_busy};

pub(super) struct State {
    pub books: [Book; 2],
    pub hooks: Hooks,
    pub counters: Counters,
    pub closed: bool,
}

/// Dropping one of these runs the host's code, so a clone is never dropped under the lock.
#[derive(Default)]
pub(super) struct Hooks {
    pub evictor: Option<Arc<Evictor>>,
    pub task_spiller: Option<Arc<TaskSpiller>>,
    pub storage_lock: Option<Arc<dyn StorageLock>>,
}

impl State {
    pub fn book(&mut self, mode: Mode) -> &mut Book {
        &mut self.books[mode as usize]
    }

    pub fn check_not_closed(&self) -> Result<()> {
        if self.closed {
            return Err(Error::Closed("manager"));
        }
        Ok(())
    }
}

/// The manager's lock. Leaving it wakes the waiters that have become due.
pub(super) struct Locked<'a> {
    pub manager: &'a Manager,
    guard: Option<MutexGuard<'a, State>>,
}

impl<'a> Locked<'a> {
    #[inline]
    pub fn new(manager: &'a Manager) -> Locked<'a> {
        let guard = Some(lock_busy(&manager.0.state));
        Locked { manager, guard }
    }

    /// Runs `code` with the lock left. Anything may have changed by the time that this returns.
    pub fn unlocked<T>(&mut self, code: impl FnOnce(&Manager) -> T) -> T {
        self.unlock();
        let answer = code(self.manager);
        self.guard = Some(lock_busy(&self.manager.0.state));
        answer
    }

    /// Runs `body` under the host's storage lock, if there is one. That lock comes first in the
    /// order, so this one is left before and after `body`.
    pub fn under_storage_lock<T>(
        &mut self,
        body: impl FnOnce(&mut Locked<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some(lock) = self.hooks.storage_lock.clone() else {
            return body(self);
        };
        self.unlocked(move |manager| {
            let (mut body, mut answer) = (Some(body), None);
            let locking = callback::contain("storage lock", || {
                lock.with_lock(&mut || {
                    if let Some(body) = body.take() {
                        answer = Some(manager.lock().and_then(|mut state| body(&mut state)));
                    }
                })
            });
            // Once the body has run its bookings stand, whatever the lock says afterwards.
            answer.unwrap_or_else(|| {
                locking?;
                Err(Error::InvalidArgument("the storage lock did not run its body".to_owned()))
            })
        })
    }

    #[inline]
    fn unlock(&mut self) {
        if let Some(guard) = self.guard.take()
            && guard.books.iter().any(|book| !book.waiters.due.is_empty())
        {
            unlock_and_wake(guard);
        }
    }
}

#[cold]
fn unlock_and_wake(mut guard: MutexGuard<'_, State>) {
    let due = guard.books.each_mut().map(|book| std::mem::take(&mut book.waiters.due));
    drop(guard);
    due.into_iter().flatten().for_each(Waker::wake);
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        self.guard.as_ref().expect("held except inside `unlocked`")
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("held except inside `unlocked`")
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.unlock();
    }
}
