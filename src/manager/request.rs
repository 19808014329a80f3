//! Requests that have to wait, for callers that block and for those that may not.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::Manager;
use super::accounts::AccountId;
use super::attempt::{Attempt, Goal};
use super::state::Locked;
use super::waiting::Parker;
use crate::error::{Error, Result};
use crate::mode::Mode;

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
        match self {
            Progress::Done(bytes) => Ok(bytes),
            Progress::Pending(request) => request.wait(),
        }
    }
}

/// A request that is waiting, for a host that sleeps in its own way, as a JVM or an async
/// runtime does. Its task stays active meanwhile. Dropping it gives it up, with nothing new booked.
///
/// Call [`Request::wake_with`], sleep, call [`Request::resume`], and repeat.
pub struct Request {
    manager: Manager,
    /// `None` once it is answered.
    attempt: Option<Box<Attempt>>,
}

impl Request {
    /// Has `waker` called when the request is worth resuming, and returns how long to sleep at
    /// most: zero if it is worth resuming now, [`Duration::MAX`] if it has no deadline.
    pub fn wake_with(&mut self, waker: &Waker) -> Duration {
        let Some((mode, waiting)) =
            self.attempt.as_ref().and_then(|it| Some((it.mode, it.waiting?)))
        else {
            return Duration::ZERO;
        };
        let mut waker = Some(waker.clone());
        if !Locked::new(&self.manager).book(mode).waiters.swap_waker(waiting.ticket, &mut waker) {
            return Duration::ZERO;
        }
        waiting.until.map_or(Duration::MAX, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Goes on, which may evict and spill on this thread. Returns `None` if it must wait again.
    /// Resuming early does no harm.
    pub fn resume(&mut self) -> Result<Option<u64>> {
        let answered = || Error::InvalidArgument("the request has been answered".to_owned());
        let mut attempt = self.attempt.take().ok_or_else(answered)?;
        let answer = attempt.resume(&mut Locked::new(&self.manager))?;
        if answer.is_none() {
            self.attempt = Some(attempt);
        }
        Ok(answer)
    }

    fn wait(mut self) -> Result<u64> {
        let parker = Arc::new(Parker::default());
        let waker = Waker::from(parker.clone());
        loop {
            parker.park(self.wake_with(&waker));
            if let Some(bytes) = self.resume()? {
                return Ok(bytes);
            }
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let Some(mut attempt) = self.attempt.take() {
            attempt.abandon(&mut Locked::new(&self.manager));
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let missing = self.attempt.as_ref().map(|attempt| attempt.missing());
        f.debug_struct("Request").field("missing", &missing).finish()
    }
}

impl Locked<'_> {
    /// Runs a new request as far as it goes without waiting.
    pub fn start(
        &mut self,
        mode: Mode,
        account: AccountId,
        goal: Goal,
        bytes: u64,
        timeout: Option<Duration>,
    ) -> Result<Progress> {
        if bytes == 0 {
            return Ok(Progress::Done(0));
        }
        let mut attempt = Attempt::begin(self.book(mode), account, goal, bytes, timeout);
        Ok(match attempt.advance(self)? {
            Some(bytes) => Progress::Done(bytes),
            None => Progress::Pending(Request {
                manager: self.manager.clone(),
                attempt: Some(Box::new(attempt)),
            }),
        })
    }
}
