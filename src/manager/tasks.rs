//! Execution memory, by task.

use std::cmp::Reverse;
use std::time::Duration;

use super::accounts::{AccountId, Party};
use super::attempt::{Goal, Grant};
use super::book::Book;
use super::{Key, Manager, Progress};
use crate::error::Result;
use crate::mode::Mode;
use crate::report::{Leak, TaskReport};

impl Manager {
    /// Books up to `bytes` of execution memory to `task`, and returns how many: maybe none.
    ///
    /// Of N active tasks each may hold 1/N of the memory, and waits for others to release until
    /// it has 1/2N of the pool. A wait longer than `timeout` answers
    /// [`Error::TimedOut`](crate::Error::TimedOut); `None` waits as long as Spark would.
    #[inline(always)]
    pub fn acquire_execution(
        &self,
        mode: Mode,
        task: i64,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<u64> {
        if Key::task(self.id(), mode, task).acquire_locked(bytes) {
            return Ok(bytes);
        }
        self.acquire(mode, AccountId::direct(task), Grant::Partial, bytes, timeout)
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
        self.request(mode, AccountId::direct(task), Grant::Partial, bytes, timeout)
    }

    /// Releases bytes that [`Manager::acquire_execution`] granted. Answers
    /// [`Error::OverReleased`](crate::Error::OverReleased) if the task held fewer.
    #[inline(always)]
    pub fn release_execution(&self, mode: Mode, task: i64, bytes: u64) -> Result<()> {
        if Key::task(self.id(), mode, task).release(bytes) {
            return Ok(());
        }
        self.release(mode, AccountId::direct(task), bytes)
    }

    /// Ends a task in both modes: frees its bytes and pages, cancels its waiting requests and its
    /// consumers' later ones, and reports who had not released. The id may then be used again.
    pub fn release_task(&self, task: i64) -> Result<TaskReport> {
        let ended = self.lock()?.books.each_mut().map(|book| book.end_task(task));
        let mut report = TaskReport { task, freed: 0, leaks: Vec::new() };
        for (mode, party) in Mode::ALL.into_iter().zip(&ended) {
            let Some(party) = party else { continue };
            report.freed += party.booked;
            for (_, account) in party.accounts() {
                let pages = account.tenant.as_ref().map_or(0, |tenant| tenant.reclaim_pages());
                if account.booked > 0 || pages > 0 {
                    report.leaks.push(Leak {
                        who: account.who(Some(task)),
                        mode,
                        bytes: account.booked,
                        peak: account.peak,
                        pages,
                    });
                }
            }
        }
        report.leaks.sort_by_key(|leak| Reverse(leak.bytes));
        Ok(report)
    }

    /// Makes the task's requests, waiting or new, answer
    /// [`Error::Cancelled`](crate::Error::Cancelled) until [`Manager::release_task`]. It keeps
    /// what it holds, and may release.
    pub fn cancel_task(&self, task: i64) -> Result<()> {
        for book in &mut self.lock()?.books {
            book.parties.find_or_add(Some(task)).cancelled = true;
            book.close_leases_of(task);
            book.waiters.wake_all();
        }
        Ok(())
    }

    /// Asks the task's consumers to spill, in Spark's order, until they have released `bytes` or
    /// can do no more. The answer is what they released. Nothing is acquired.
    ///
    /// This is for a host that has consumers of its own, as Spark has, and finds them short.
    pub fn spill_task(&self, mode: Mode, task: i64, bytes: u64) -> Result<Progress> {
        let mut state = self.lock()?;
        let book = state.book(mode);
        if book.consumer_usage(task) == 0 {
            return Ok(Progress::Done(0));
        }
        book.close_leases_of(task);
        state.start(mode, AccountId::direct(task), Goal::Spill, bytes, None)
    }
}

impl Book {
    fn end_task(&mut self, task: i64) -> Option<Party> {
        self.parties.find(Some(task))?;
        self.close_leases_of(task);
        let party = self.parties.remove(task)?;
        self.ledger.execution_used -= party.booked;
        self.active_tasks -= u64::from(party.active);
        self.waiters.wake_all();
        Some(party)
    }
}
