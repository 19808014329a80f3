//! Everything behind the manager's one lock, and the guard that holds it.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use super::hooks::Hooks;
use super::sampling::take_due_sample;
use crate::error::{Error, Result};
use crate::ledger::{ConsumerHooks, Host, Ledger};
use crate::mode::Mode;
use crate::sync::{Mutex, MutexGuard, lock_busy};

pub(super) struct State {
    pub ledger: Ledger,
    pub hooks: Hooks,
    condition: Condition,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Open,
    Closed,
    /// A panic under the lock has left the books half changed.
    Broken,
}

impl State {
    pub fn new(ledger: Ledger) -> State {
        State { ledger, hooks: Hooks::default(), condition: Condition::Open }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.condition == Condition::Open
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        match self.condition {
            Condition::Open => Ok(()),
            Condition::Closed => Err(Error::Closed("manager")),
            Condition::Broken => Err(broken()),
        }
    }

    pub fn tell_ledger_of_hooks(&mut self) {
        let host = Host {
            evictor: self.hooks.evictor.is_some(),
            task_spiller: self.hooks.task_spiller.is_some(),
            loan_recaller: self.hooks.loan_recaller.is_some(),
            storage_lock: self.hooks.storage_lock.is_some(),
        };
        if self.is_open() {
            self.ledger.set_host(host);
        }
    }

    /// Returns the host's code that the manager had kept, to be dropped after the lock is left.
    pub fn close(&mut self) -> (Hooks, Vec<Arc<dyn ConsumerHooks>>) {
        if self.is_open() {
            self.stop(Condition::Closed);
        }
        (std::mem::take(&mut self.hooks), self.ledger.take_hooks())
    }

    fn stop(&mut self, condition: Condition) {
        self.condition = condition;
        self.ledger.stop();
    }
}

#[cold]
fn broken() -> Error {
    Error::Panic(
        "the manager is broken: an earlier call panicked while it changed the books".into(),
    )
}

/// The manager's lock. Leaving it wakes the waiters that can go on.
pub(super) struct Locked<'a> {
    mutex: &'a Mutex<State>,
    guard: Option<MutexGuard<'a, State>>,
    /// Whether this thread was already unwinding. A consumer that is dropped on the way harms nothing.
    was_panicking: bool,
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub fn new(mutex: &'a Mutex<State>) -> Locked<'a> {
        Locked { mutex, guard: Some(lock_busy(mutex)), was_panicking: thread::panicking() }
    }

    /// Runs `code` with the lock left. Anything may have changed by the time that this returns.
    #[inline]
    pub fn unlocked<T>(&mut self, code: impl FnOnce() -> T) -> T {
        self.unlock();
        let answer = code();
        self.guard = Some(lock_busy(self.mutex));
        answer
    }

    #[inline]
    fn unlock(&mut self) {
        let Some(mut guard) = self.guard.take() else {
            return;
        };
        if thread::panicking() && !self.was_panicking {
            guard.stop(Condition::Broken);
        }
        if guard.ledger.needs_review()
            || guard.ledger.journals().iter().any(|it| it.is_sample_due())
        {
            return review_and_unlock(guard);
        }
        check_invariants(&guard);
    }
}

#[cold]
fn review_and_unlock(mut guard: MutexGuard<'_, State>) {
    let review = |ledger: &mut Ledger| {
        ledger.review();
        Mode::ALL.into_iter().for_each(|mode| take_due_sample(ledger, mode));
    };
    if guard.is_open() && catch_unwind(AssertUnwindSafe(|| review(&mut guard.ledger))).is_err() {
        guard.stop(Condition::Broken);
    }
    check_invariants(&guard);
    let due = guard.ledger.take_due_wakers();
    drop(guard);
    for waker in due.into_iter().flatten() {
        // A waker is another caller's code. Its panic must not fail this call, or lose the rest.
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

#[inline]
fn check_invariants(state: &State) {
    if cfg!(debug_assertions) && state.is_open() && !thread::panicking() {
        state.ledger.check_invariants();
    }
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
