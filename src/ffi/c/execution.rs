//! Execution memory, by task.

use std::mem::MaybeUninit;

use super::boundary::{grant_all, guard, zeroed};
use super::types::*;
use crate::ffi::convert::{self, signed};
use crate::ffi::objects::manager;
use crate::ffi::{fast, slow};

/// Books up to `bytes` to `task` and writes how many to `*granted`. A short grant, even of 0, is
/// MM_OK; with any other status `*granted` is 0.
///
/// Of N active tasks each may hold 1/N of the memory, or borrow more under elastic sharing, and
/// waits for others to release until it has 1/2N of the pool.
/// `timeout_ms` limits that wait: -1 waits as long as Spark would, and 0
/// answers MM_TIMED_OUT at the point where Spark would start to wait.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_acquire_execution(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    bytes: i64,
    timeout_ms: i64,
    granted: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    let valid = granted.is_some() && timeout_ms >= -1;
    if valid && fast::task_key(mm, mode, task).is_some_and(|key| key.acquire_at_once(bytes as u64))
    {
        return grant_all(granted, bytes);
    }
    acquire_again(mm, mode, task, bytes, timeout_ms, granted)
}

#[inline(never)]
extern "C" fn acquire_again(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    bytes: i64,
    timeout_ms: i64,
    granted: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    if granted.is_some() && timeout_ms >= -1 && fast::acquire_execution(mm, mode, task, bytes) {
        return grant_all(granted, bytes);
    }
    guard(move || {
        let (granted, manager) = (zeroed("granted", granted)?, manager(mm)?);
        let (mode, bytes) = (convert::mode(mode)?, convert::size("bytes", bytes)?);
        *granted = signed(
            manager.request_execution(mode, task, bytes, convert::timeout(timeout_ms)?)?.wait()?,
        );
        Ok(())
    })
}

/// Books all of `bytes` to a task that fails without them, as MM_REQUIRED does. It spills nothing of
/// the task's own, which its host does first. `timeout_ms` is as in mm_acquire_execution.
///
/// With MM_REFUSED, MM_TIMED_OUT or MM_STEP_ASIDE nothing new is held.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_acquire_required(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    bytes: i64,
    timeout_ms: i64,
) -> mm_status {
    if timeout_ms >= -1 && fast::acquire_execution(mm, mode, task, bytes) {
        return MM_OK;
    }
    guard(move || {
        let (mode, bytes) = (convert::mode(mode)?, convert::size("bytes", bytes)?);
        manager(mm)?.request_required(mode, task, bytes, convert::timeout(timeout_ms)?)?.wait()?;
        Ok(())
    })
}

/// Books what Spark would have granted of `bytes`, whatever the loans and the process's ceiling, and
/// waits for that. It is for an operator that may not survive a short grant, once its task has
/// spilled. `*granted` may be short, even 0. After `timeout_ms`, where -1 is none, it takes what there is.
///
/// With MM_CANCELLED or MM_STEP_ASIDE nothing new is held.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_acquire_due(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    bytes: i64,
    timeout_ms: i64,
    granted: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    guard(|| {
        let (granted, manager) = (zeroed("granted", granted)?, manager(mm)?);
        let (mode, bytes) = (convert::mode(mode)?, convert::size("bytes", bytes)?);
        *granted =
            signed(manager.request_due(mode, task, bytes, convert::timeout(timeout_ms)?)?.wait()?);
        Ok(())
    })
}

/// Releases bytes that mm_acquire_execution, mm_acquire_required or mm_acquire_due granted.
/// Answers MM_OVER_RELEASED if the task held fewer.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_release_execution(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    bytes: i64,
) -> mm_status {
    if fast::task_key(mm, mode, task).is_some_and(|key| key.release_at_once(bytes as u64)) {
        return MM_OK;
    }
    release_again(mm, mode, task, bytes)
}

#[inline(never)]
extern "C" fn release_again(mm: mm_handle, mode: mm_mode, task: i64, bytes: i64) -> mm_status {
    if fast::release_execution(mm, mode, task, bytes) {
        return MM_OK;
    }
    guard(move || slow::release_execution(mm, mode, task, bytes))
}

/// Asks the task's consumers to spill, in Spark's order, until they have released `bytes` or can
/// do no more, and writes what they released to `*freed`. Nothing is acquired.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_spill_task(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    bytes: i64,
    freed: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    guard(|| {
        let (freed, manager) = (zeroed("freed", freed)?, manager(mm)?);
        *freed = signed(
            manager
                .spill_task(convert::mode(mode)?, task, convert::size("bytes", bytes)?)?
                .wait()?,
        );
        Ok(())
    })
}
