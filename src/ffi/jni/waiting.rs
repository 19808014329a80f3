//! Requests whose waiting Java does, in `dev.memledger.Waiting`.

use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use parking_lot::Mutex;

use super::boundary::{Result, Static, guard};
use super::env::{Env, Local, Thread};
use super::natives::{Native, natives};
use super::vm::{Global, with_env};
use crate::ffi::convert::signed;
use crate::ffi::handles;
use crate::ffi::objects::{self, PageEnd};
use crate::ffi::pending::{Pending, Purpose, SharedRequest};
use crate::{ConsumerRef, Error, Id, Progress};

impl Purpose {
    pub fn fulfil(self, bytes: u64) -> Result<i64> {
        Ok(match self {
            Purpose::Bytes | Purpose::BytesUnlessRefused => signed(bytes),
            Purpose::Whether => 1,
            Purpose::Page(consumer) => new_page_of(&consumer, bytes)?,
        })
    }

    fn fail(&self, error: Error) -> Result<i64> {
        match (self, error) {
            (Purpose::Whether | Purpose::BytesUnlessRefused, Error::Refused(_)) => Ok(0),
            (_, error) => Err(error.into()),
        }
    }
}

pub fn new_page_of(consumer: &ConsumerRef, bytes: u64) -> Result<i64> {
    Ok(objects::add_page(consumer, bytes, PageEnd::WithConsumer)?.0 as i64)
}

/// Java gives nanoseconds, and a negative number for no deadline.
pub fn timeout(nanos: i64) -> Option<Duration> {
    u64::try_from(nanos).ok().map(Duration::from_nanos)
}

pub fn nanos(timeout: Option<Duration>) -> i64 {
    timeout.map_or(-1, |timeout| timeout.as_nanos().try_into().unwrap_or(i64::MAX))
}

/// The result, or the complement of a handle for [`resume`], which is negative.
pub fn answer(env: Env, progress: crate::Result<Progress>, purpose: Purpose) -> Result<i64> {
    match progress {
        Err(error) => purpose.fail(error),
        Ok(Progress::Done(bytes)) => purpose.fulfil(bytes),
        Ok(Progress::Pending(request)) => {
            // If Java's stack overflowed before it could free the handle, the task would wait for ever.
            env.check_stack()?;
            let pending = Pending { request, purpose, waker: None };
            Ok(!handles::insert(Id::next(), Arc::new(Mutex::new(pending)))? as i64)
        }
    }
}

/// Answers the result, or the complement of the most nanoseconds that `waiter` should park.
extern "system" fn resume(env: Env, _: Static, request: u64, waiter: Local<Thread>) -> i64 {
    guard(env, || {
        let pending: SharedRequest = handles::get(request)?;
        let Pending { request, purpose, waker } = &mut *pending.lock();
        let waker = match waker {
            Some(waker) => waker,
            None => waker.insert(Arc::new(Unpark(Global::new(env, &waiter)?)).into()),
        };
        let sleep = request.wake_with(waker);
        match sleep.is_zero().then(|| request.resume()) {
            Some(Ok(Some(bytes))) => purpose.clone().fulfil(bytes),
            Some(Err(error)) => purpose.fail(error),
            Some(Ok(None)) | None => Ok(!nanos(Some(sleep))),
        }
    })
}

struct Unpark(Global<Thread>);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        // If this fails, the waiter finds out when its park ends by itself.
        let _ = with_env(|env| env.unpark(&self.0));
    }
}

pub fn natives() -> Vec<Native> {
    natives![
        c"resume" => resume(_, _),
    ]
}
