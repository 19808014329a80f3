//! Execution memory by task, and a task's life from its opening to its end.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Manager;
use super::request::Progress;
use crate::error::{Error, Result};
use crate::fast_path::Key;
use crate::ledger::{AccountId, Ending, Ledger, SpillRequest};
use crate::limits::MAX_NAME_BYTES;
use crate::mode::{Grant, Mode};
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
        self.request(mode, AccountId::Direct(task), Grant::Partial, bytes, timeout)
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
        self.request(mode, AccountId::Direct(task), Grant::Required, bytes, timeout)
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
        let slack = most.checked_sub(least).ok_or_else(|| {
            Error::InvalidArgument(format!("the least of {least} bytes is over the most of {most}"))
        })?;
        let account = AccountId::Direct(task);
        self.request_with_slack(mode, account, Grant::Required, (most, slack), timeout)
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
        self.lock()?.ledgers.iter_mut().for_each(|ledger| ledger.open_task(task, restartable));
        Ok(())
    }

    /// Gives a task a limit of its own in one mode until its end, or takes that limit away.
    pub fn set_task_limit(&self, mode: Mode, task: i64, limit: Option<u64>) -> Result<()> {
        self.lock()?.ledger(mode).set_task_limit(task, limit);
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
        let ended = self.lock()?.ledgers.each_mut().map(|ledger| ledger.end_task(task, ending));
        let (figures, mut leaks) = (ended.each_ref().map(|it| it.figures), Vec::new());
        ended.into_iter().for_each(|ended| ended.add_leaks_to(&mut leaks));
        Ok(TaskReport { task, freed: figures.iter().map(|it| it.used).sum(), leaks, figures })
    }

    /// Makes the task's requests, waiting or new, answer [`Error::Cancelled`] until
    /// [`Manager::release_task`]. It keeps what it holds, and may release.
    pub fn cancel_task(&self, task: i64) -> Result<()> {
        self.stop_task(task, Ledger::cancel_task)
    }

    /// Ends the task's waits, present and future, with [`Error::Cancelled`], as
    /// killing a task does in Spark. Requests that need no wait are served until its end.
    pub fn interrupt_task(&self, task: i64) -> Result<()> {
        self.stop_task(task, Ledger::interrupt_task)
    }

    fn stop_task(&self, task: i64, stop: fn(&mut Ledger, i64)) -> Result<()> {
        let ledgers = &mut self.lock()?.ledgers;
        // A task that is under way can be stopped whatever its host has left unreleased.
        if !ledgers.iter_mut().any(|ledger| ledger.has_task(task)) {
            ledgers.iter().try_for_each(|ledger| ledger.check_room_to_stop(task))?;
        }
        ledgers.iter_mut().for_each(|ledger| stop(ledger, task));
        Ok(())
    }

    /// Asks the task's consumers to spill, in Spark's order, until they have released `bytes` or
    /// can do no more. The answer is what they released. Nothing is acquired.
    ///
    /// This is for a host that has consumers of its own, as Spark has, and finds them short.
    pub fn spill_task(&self, mode: Mode, task: i64, bytes: u64) -> Result<Progress> {
        let mut state = self.lock()?;
        match SpillRequest::begin(state.ledger(mode), task, bytes) {
            Some(request) => self.start(&mut state, mode, request),
            None => Ok(Progress::Done(0)),
        }
    }

    /// Reports that a consumer of the host's own, called `name`, has spilled `bytes`.
    pub fn note_spill(&self, mode: Mode, task: i64, name: &str, bytes: u64) -> Result<()> {
        Error::check_limit("the bytes in a name", name.len() as u64, MAX_NAME_BYTES as u64)?;
        let name = name.into();
        self.lock()?.ledger(mode).note_spill(task, name, bytes);
        Ok(())
    }

    /// Reports that the host has failed a task for lack of memory. It counts as a refusal.
    pub fn note_failure(&self, mode: Mode, task: i64) -> Result<()> {
        self.lock()?.ledger(mode).note_failure(task);
        Ok(())
    }
}
