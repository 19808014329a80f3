//! Takes the steps that a request needs of the host: locking storage, evicting, spilling, sleeping.

use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use super::Manager;
use super::hooks::{Eviction, StorageLock, TaskSpill};
use super::lock::Locked;
use super::this_thread::ThisThread;
use crate::callback;
use crate::error::{Error, Result};
use crate::hook::Hook;
use crate::ledger::{Procedure, SpillCall, Step};
use crate::mode::Mode;
use crate::sync::{Condvar, Mutex};

/// How far a request got without waiting.
#[derive(Debug)]
#[must_use = "dropping a pending request gives it up"]
pub enum Progress {
    /// It is answered, with this many bytes.
    Done(u64),
    /// It has to wait.
    Pending(Request),
}

impl Progress {
    /// Blocks this thread until the request is answered.
    #[inline]
    pub fn wait(self) -> Result<u64> {
        self.wait_noting(&|_| {})
    }

    /// Like [`Progress::wait`], and calls `asleep` with `true` before each sleep and `false` after.
    #[inline]
    pub(super) fn wait_noting(self, asleep: &dyn Fn(bool)) -> Result<u64> {
        match self {
            Progress::Done(bytes) => Ok(bytes),
            Progress::Pending(request) => request.wait(asleep),
        }
    }
}

/// A request that is waiting, for a host that sleeps in its own way, as a JVM or an async
/// runtime does. Dropping it gives it up, with nothing new booked.
///
/// Call [`Request::wake_with`], sleep, call [`Request::resume`], and repeat.
pub struct Request {
    manager: Manager,
    /// `None` once it is answered.
    procedure: Option<Box<dyn Procedure>>,
}

impl Request {
    /// Has `waker` called when the request is worth resuming, and returns how long to sleep at
    /// most: zero if it is worth resuming now, [`Duration::MAX`] if no time limits it.
    pub fn wake_with(&mut self, waker: &Waker) -> Duration {
        let Some(procedure) = &self.procedure else {
            return Duration::ZERO;
        };
        // Declared first, so that the waker which it replaces is dropped after the lock is left.
        let mut waker = Some(waker.clone());
        let Ok(mut state) = self.manager.lock() else {
            return Duration::ZERO;
        };
        procedure.waiting().swap_waker(&mut state.ledger, &mut waker);
        procedure.waiting().sleep_left(&mut state.ledger, &ThisThread)
    }

    /// Goes on, which may evict and spill on this thread. Returns `None` if it must wait again.
    /// Resuming early does no harm.
    pub fn resume(&mut self) -> Result<Option<u64>> {
        let answered = || Error::InvalidArgument("the request has been answered".to_owned());
        let mut procedure = self.procedure.take().ok_or_else(answered)?;
        let mut state = self.manager.lock()?;
        let answer = match procedure.waiting().sleep_left(&mut state.ledger, &ThisThread) {
            Duration::ZERO => self.manager.advance(&mut state, &mut *procedure)?,
            _ => None,
        };
        if answer.is_none() {
            self.procedure = Some(procedure);
        }
        Ok(answer)
    }

    fn wait(mut self, asleep: &dyn Fn(bool)) -> Result<u64> {
        let parker = Arc::new(Parker::default());
        let waker = Waker::from(parker.clone());
        loop {
            let limit = self.wake_with(&waker);
            asleep(true);
            parker.park(limit);
            asleep(false);
            if let Some(bytes) = self.resume()? {
                return Ok(bytes);
            }
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let Some(mut procedure) = self.procedure.take()
            && let Ok(mut state) = self.manager.lock()
        {
            procedure.abandon(&mut state.ledger, &ThisThread);
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("answered", &self.procedure.is_none()).finish()
    }
}

impl Manager {
    /// Runs a new request as far as it goes without waiting.
    #[inline(always)]
    pub(super) fn start(
        &self,
        state: &mut Locked<'_>,
        mut procedure: impl Procedure + 'static,
    ) -> Result<Progress> {
        Ok(match self.advance(state, &mut procedure)? {
            Some(bytes) => Progress::Done(bytes),
            None => {
                let procedure: Option<Box<dyn Procedure>> = Some(Box::new(procedure));
                Progress::Pending(Request { manager: self.clone(), procedure })
            }
        })
    }

    /// Runs a request until it has an answer or must wait, which is `None`.
    fn advance<P: Procedure + ?Sized>(
        &self,
        state: &mut Locked<'_>,
        procedure: &mut P,
    ) -> Result<Option<u64>> {
        let answer = self.take_steps(state, procedure);
        if answer.is_err() && state.is_open() {
            procedure.abandon(&mut state.ledger, &ThisThread);
        }
        answer
    }

    #[inline]
    fn take_steps<P: Procedure + ?Sized>(
        &self,
        state: &mut Locked<'_>,
        procedure: &mut P,
    ) -> Result<Option<u64>> {
        loop {
            let needs_no_lock = state.hooks.storage_lock.is_none();
            let mut step = self.evict_as_asked(state, procedure, needs_no_lock)?;
            if let Step::LockStorage = step {
                step = self.under_storage_lock(state, procedure)?;
            }
            match step {
                Step::Done(bytes) => return Ok(Some(bytes)),
                Step::Wait => return Ok(None),
                Step::Spill(call) => {
                    let (answer, freed) = self.spill(state, procedure.waiting().mode(), call);
                    if let Err(failure) = answer {
                        judge_failure(state, procedure, failure, freed)?;
                    }
                }
                Step::LockStorage | Step::Evict { .. } => unreachable!("these were taken above"),
            }
            state.check_open()?;
        }
    }

    /// Calls the evictor for as long as the request asks for that, and returns its next step.
    #[inline]
    fn evict_as_asked<P: Procedure + ?Sized>(
        &self,
        state: &mut Locked<'_>,
        procedure: &mut P,
        storage_locked: bool,
    ) -> Result<Step> {
        loop {
            let (block, bytes) =
                match procedure.next(&mut state.ledger, &ThisThread, storage_locked)? {
                    Step::Evict { block, bytes } => (block, bytes),
                    step => return Ok(step),
                };
            let evictor = state.hooks.evictor.clone().expect("the ledger knows of an evictor");
            let call = Eviction { mode: procedure.waiting().mode(), block, bytes };
            let end = evictor.end();
            let evict = move || evictor.call(|evict| evict(self, call));
            if let Err(failure) = state.unlocked(|| callback::run("evictor", evict)) {
                let freed = !state.hooks.evictor.as_ref().is_some_and(|it| it.ends_at(&end));
                judge_failure(state, procedure, failure, freed)?;
            }
            state.check_open()?;
        }
    }

    /// The host's storage lock comes first in the order of locks, so the manager's is left before
    /// that one is taken. Both are left again before the request spills or sleeps.
    #[inline(never)]
    fn under_storage_lock<P: Procedure + ?Sized>(
        &self,
        state: &mut Locked<'_>,
        procedure: &mut P,
    ) -> Result<Step> {
        let lock = state.hooks.storage_lock.clone().expect("without one, no request asks for it");
        state.unlocked(move || {
            holding(&lock, || self.evict_as_asked(&mut self.lock()?, procedure, true))
        })
    }

    /// Returns the callback's answer, and whether its consumer has been freed meanwhile.
    fn spill(&self, state: &mut Locked<'_>, mode: Mode, call: SpillCall) -> (Result<()>, bool) {
        match call {
            SpillCall::Consumer { hooks, trigger, bytes } => state.unlocked(move || {
                let spill = || hooks.clone().spill(trigger, bytes);
                (callback::run("spill callback", spill), hooks.finish_freeing())
            }),
            SpillCall::Task { task, bytes, timeout, is_recall } => {
                let (name, hook) = match is_recall {
                    true => ("loan recaller", &state.hooks.loan_recaller),
                    false => ("task spiller", &state.hooks.task_spiller),
                };
                // The manager may have been closed while the storage lock was being left.
                let Some(spiller) = hook.clone() else {
                    return (Err(Error::Closed("manager")), false);
                };
                let call = TaskSpill { mode, task, bytes, timeout };
                let spill = move || spiller.call(|spill| spill(self, call));
                (state.unlocked(|| callback::run(name, spill)), false)
            }
        }
    }
}

/// Decides what a callback's failure means for the request that called it.
///
/// A callback whose owner is freed under it fails at its next call, but the bytes are back all the
/// same, so the request goes on.
#[cold]
fn judge_failure<P: Procedure + ?Sized>(
    state: &mut Locked<'_>,
    procedure: &P,
    failure: Error,
    owner_freed: bool,
) -> Result<()> {
    if !state.is_open() {
        return Err(failure);
    }
    let excused = owner_freed || procedure.has_lost_spiller(&state.ledger);
    // Dropping the failure runs the host's code.
    state.unlocked(move || if excused { Ok(()) } else { Err(failure) })
}

/// Runs `body` under the host's storage lock.
pub(super) fn holding<T>(
    lock: &Hook<dyn StorageLock>,
    mut body: impl FnMut() -> Result<T>,
) -> Result<T> {
    let mut answer = None;
    let locking = callback::contain("storage lock", || {
        lock.call_to_lock(|lock, mut waiting| {
            lock.with_lock(&mut || {
                waiting.take();
                answer.get_or_insert_with(&mut body);
            })
        })
    });
    // Once the body has run its bookings stand, whatever the lock says afterwards.
    answer.unwrap_or_else(|| {
        locking?;
        Err(Error::InvalidArgument("the storage lock did not run its body".to_owned()))
    })
}

/// Lets a thread sleep until its waker is called.
#[derive(Default)]
struct Parker {
    woken: Mutex<bool>,
    signal: Condvar,
}

impl Parker {
    fn park(&self, limit: Duration) {
        let mut woken = self.woken.lock();
        if !*woken && !limit.is_zero() {
            woken = self.signal.wait_for(woken, limit);
        }
        *woken = false;
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        *self.woken.lock() = true;
        self.signal.notify_all();
    }
}
