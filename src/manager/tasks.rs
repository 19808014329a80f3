//! Execution memory by task, and a task's life from its opening to its end.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Manager;
use super::request::Progress;
use super::this_thread::ThisThread;
use crate::error::{Error, Result};
use crate::fast_path::Key;
use crate::ledger::{AccountId, Ending, Order, SpillRequest};
use crate::limits::MAX_NAME_BYTES;
use crate::mode::{Grant, Mode};
use crate::policy::{Ask, Reach};
use crate::report::TaskReport;

impl Manager {
    /// Books up to `bytes` of execution memory to `task`, and returns how many: maybe none.
    ///
    /// Of N active tasks each may hold 1/N of the memory, or more under elastic sharing, and waits
    /// for others to release until it has 1/2N of the pool. A wait longer than `timeout` answers
    /// [`Error::TimedOut`]; `None` waits as long as Spark would.
    #[inline(always)]
    pub fn acquire_execution(
        &self,
        mode: Mode,
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<u64> {
        if Key::task(self.id(), mode, task).acquire(bytes) {
            return Ok(bytes);
        }
        self.acquire(mode, AccountId::Direct(task), Grant::Partial, bytes, timeout)
    }

    /// Like [`Manager::acquire_execution`], but leaves the waiting to the caller. It always takes
    /// the slow path.
    pub fn request_execution(
        &self,
        mode: Mode,
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        self.request(mode, AccountId::Direct(task), Order::new(Grant::Partial, bytes, timeout))
    }

    /// Asks for direct bytes that the task cannot do without, as [`Grant::Required`] describes. It
    /// spills nothing of the task's own, because a host that books directly does that itself.
    pub fn request_required(
        &self,
        mode: Mode,
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        self.request(mode, AccountId::Direct(task), Order::new(Grant::Required, bytes, timeout))
    }

    /// Like [`Manager::request_required`], for a page that may be short. It takes free bytes and
    /// evicts for the most of `bytes`, but waits, and makes tasks step aside, only for the least.
    pub fn request_required_range(
        &self,
        mode: Mode,
        task: i64,
        bytes: RangeInclusive<u64>,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        let (least, most) = bytes.into_inner();
        if least > most {
            let problem = format!("the least of {least} bytes is over the most of {most}");
            return Err(Error::InvalidArgument(problem));
        }
        let ask = Ask { reach: Reach::Required, least, most };
        self.request(mode, AccountId::Direct(task), Order { ask, timeout })
    }

    /// Asks for direct bytes for an operator that may not survive a short grant, once its task has
    /// spilled. It gets what Spark would have granted, which may be short, whatever other tasks
    /// have borrowed and whatever the process's ceiling. It waits for that, and borrowers that do
    /// not give back are told to step aside. After `timeout` it takes what there is.
    pub fn request_due(
        &self,
        mode: Mode,
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        let ask = Ask { reach: Reach::Due, least: 0, most: bytes };
        self.request(mode, AccountId::Direct(task), Order { ask, timeout })
    }

    /// Releases bytes that [`Manager::acquire_execution`] granted. Answers
    /// [`Error::OverReleased`] if the task held fewer.
    #[inline(always)]
    pub fn release_execution(&self, mode: Mode, task: i64, bytes: u64) -> Result<()> {
        if Key::task(self.id(), mode, task).release(bytes) {
            return Ok(());
        }
        self.release(mode, AccountId::Direct(task), bytes)
    }

    /// Says that a task starts, and that the host will end it. That fixes its age, and keeps its
    /// figures and explanations until its end. A host need not open its tasks.
    ///
    /// A task that is not `restartable` borrows nothing, and is refused where another would step
    /// aside. Opening an open task again changes only that.
    pub fn open_task(&self, task: i64, restartable: bool) -> Result<()> {
        self.lock()?.ledger.open_task(task, restartable, &ThisThread);
        Ok(())
    }

    /// Says that `task` runs the work of `earlier` again, which may have had the same id. Call it
    /// after the task is opened, and before it asks for memory.
    ///
    /// A rerun borrows nothing. If `earlier` stepped aside in this manager and has ended, the rerun
    /// keeps its age and what it is known to need.
    pub fn mark_rerun(&self, task: i64, earlier: i64) -> Result<()> {
        self.lock()?.ledger.mark_rerun(task, earlier)
    }

    /// Answers [`Error::StepAside`], once, if the task has been told to step aside since its last
    /// request. Its next request would answer the same. This is cheap enough to poll.
    pub fn check_step_aside(&self, task: i64) -> Result<()> {
        self.lock()?.ledger.check_step_aside(task)
    }

    /// Gives a task a limit of its own in one mode until its end, or takes that limit away.
    pub fn set_task_limit(&self, mode: Mode, task: i64, limit: Option<u64>) -> Result<()> {
        self.lock()?.ledger.set_task_limit(mode, task, limit);
        Ok(())
    }

    /// Ends a task in both modes: releases its bytes, cancels its waiting requests and its
    /// consumers' later ones, and reports who had not released. The id may then be used again.
    ///
    /// Its pages stay valid until they are dropped.
    pub fn release_task(&self, task: i64) -> Result<TaskReport> {
        self.end_task(task, Ending::Release)
    }

    /// Like [`Manager::release_task`], and later requests under this id answer
    /// [`Error::Cancelled`] unless it is opened again.
    ///
    /// This is for a host whose ids rise and that opens its tasks. To bound memory, only the
    /// range of the ids is kept of tasks that were retired long ago.
    pub fn retire_task(&self, task: i64) -> Result<TaskReport> {
        self.end_task(task, Ending::Retire)
    }

    fn end_task(&self, task: i64, ending: Ending) -> Result<TaskReport> {
        let ended = self.lock()?.ledger.end_task(task, ending);
        Ok(ended.report(task))
    }

    /// Makes the task's requests, waiting or new, answer [`Error::Cancelled`] until
    /// [`Manager::release_task`]. It keeps what it holds, and may release.
    pub fn cancel_task(&self, task: i64) -> Result<()> {
        self.lock()?.ledger.cancel_task(task)
    }

    /// Ends the task's waits, present and future, with [`Error::Cancelled`], as
    /// killing a task does in Spark. Requests that need no wait are served until its end.
    pub fn interrupt_task(&self, task: i64) -> Result<()> {
        self.lock()?.ledger.interrupt_task(task)
    }

    /// Asks the task's consumers to spill, in Spark's order, until they have released `bytes` or
    /// can do no more. The answer is what they released. Nothing is acquired.
    ///
    /// This is for a host that has consumers of its own, as Spark has, and finds them short.
    pub fn spill_task(&self, mode: Mode, task: i64, bytes: u64) -> Result<Progress> {
        let mut state = self.lock()?;
        match SpillRequest::begin(&mut state.ledger, mode, task, bytes) {
            Some(request) => self.start(&mut state, request),
            None => Ok(Progress::Done(0)),
        }
    }

    /// Reports that a consumer of the host's own, called `name`, has spilled `bytes`.
    pub fn note_spill(&self, mode: Mode, task: i64, name: &str, bytes: u64) -> Result<()> {
        Error::check_limit("the bytes in a name", name.len() as u64, MAX_NAME_BYTES as u64)?;
        let name = name.into();
        self.lock()?.ledger.note_spill(mode, task, name, bytes);
        Ok(())
    }

    /// Reports that the host has failed a task for lack of memory. It counts as a refusal.
    pub fn note_failure(&self, mode: Mode, task: i64) -> Result<()> {
        self.lock()?.ledger.note_failure(mode, task);
        Ok(())
    }
}
