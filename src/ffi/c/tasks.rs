//! A task's life, from its opening to its end.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::boundary::{self, guard, required};
use super::texts::lend;
use super::types::*;
use crate::Manager;
use crate::error::Result;
use crate::ffi::convert::{self, signed};
use crate::ffi::hosted;
use crate::ffi::objects::manager;
use crate::report::TaskReport;

/// Announces a task, which is optional. That fixes its age among the tasks, and keeps its
/// mm_task_figures until its end. If `restartable` is 0, it is refused instead of stepping aside.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_open_task(mm: mm_handle, task: i64, restartable: i32) -> mm_status {
    guard(|| manager(mm)?.open_task(task, restartable != 0))
}

/// Says that `task` runs again the work of `earlier`, which may be the same id. A rerun borrows
/// nothing. If `earlier` stepped aside in this manager and has ended, the rerun keeps its age and
/// its known need.
///
/// Answers MM_INVALID_ARGUMENT unless `task` is open, and has not yet held or asked for anything.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_mark_rerun(mm: mm_handle, task: i64, earlier: i64) -> mm_status {
    guard(|| manager(mm)?.mark_rerun(task, earlier))
}

/// Answers MM_STEP_ASIDE, as the task's next request would, if it was told to step aside while none
/// of its requests waited. That is answered once, and counts as the step aside; mm_last_error says
/// why. Otherwise it answers MM_OK, also for an unknown task. It is cheap enough to poll.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_check_step_aside(mm: mm_handle, task: i64) -> mm_status {
    guard(|| manager(mm)?.check_step_aside(task))
}

/// Ends a task in both modes and writes the bytes that it still held to `*freed`. Its waiting
/// requests, and its consumers' later ones, answer MM_CANCELLED. Its pages lose their bookings and
/// keep their memory.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_release_task(
    mm: mm_handle,
    task: i64,
    freed: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    guard(|| {
        let freed = required("freed", freed)?;
        hosted::refuse_guests_end_of(mm, task)?;
        freed.write(signed(manager(mm)?.release_task(task)?.freed));
        Ok(())
    })
}

/// Like mm_release_task, and writes to `*report` a text that names each consumer that still held
/// bytes or pages. The text is the library's, and is valid until this thread asks for another.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_end_task(
    mm: mm_handle,
    task: i64,
    freed: Option<&mut MaybeUninit<i64>>,
    report: Option<&mut MaybeUninit<*const c_char>>,
) -> mm_status {
    end_with_report(mm, freed, report, |manager| {
        hosted::refuse_guests_end_of(mm, task)?;
        manager.release_task(task)
    })
}

/// Like mm_end_task, and later requests under this id answer MM_CANCELLED. It is for a host whose
/// task ids rise, and that opens its tasks with mm_open_task.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_retire_task(
    mm: mm_handle,
    task: i64,
    freed: Option<&mut MaybeUninit<i64>>,
    report: Option<&mut MaybeUninit<*const c_char>>,
) -> mm_status {
    end_with_report(mm, freed, report, |manager| {
        hosted::refuse_guest(mm, "retire a task")?;
        manager.retire_task(task)
    })
}

fn end_with_report(
    mm: mm_handle,
    freed: Option<&mut MaybeUninit<i64>>,
    report: Option<&mut MaybeUninit<*const c_char>>,
    end: impl FnOnce(&Manager) -> Result<TaskReport>,
) -> mm_status {
    guard(|| {
        let (freed, report) = (required("freed", freed)?, required("report", report)?);
        let ended = end(&*manager(mm)?)?;
        freed.write(signed(ended.freed));
        report.write(lend(ended)?);
        Ok(())
    })
}

/// Makes the task's requests, waiting or new, answer MM_CANCELLED until its end. It keeps what it
/// holds, and may release.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_cancel_task(mm: mm_handle, task: i64) -> mm_status {
    guard(|| manager(mm)?.cancel_task(task))
}

/// Makes the task's waits, present and future, answer MM_CANCELLED until its end. Its requests that
/// need no wait are still served, so that it can clean up.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_interrupt_task(mm: mm_handle, task: i64) -> mm_status {
    guard(|| manager(mm)?.interrupt_task(task))
}

/// Gives a task a limit of its own in one mode, until its end. `bytes` of -1 takes it back.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_set_task_limit(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    bytes: i64,
) -> mm_status {
    guard(|| {
        let limit = (bytes != -1).then(|| convert::size("bytes", bytes)).transpose()?;
        manager(mm)?.set_task_limit(convert::mode(mode)?, task, limit)
    })
}

/// Writes to `*out` how a task has fared in one mode: all 0 for an unknown task. One that was not
/// opened with mm_open_task loses its figures whenever it has neither bytes nor consumers.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_task_figures(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    out: Option<&mut MaybeUninit<mm_task_stats>>,
) -> mm_status {
    guard(|| {
        let out = required("out", out)?;
        let figures = manager(mm)?.task_figures(convert::mode(mode)?, task)?;
        out.write(mm_task_stats {
            used: signed(figures.used),
            peak: signed(figures.peak),
            need: signed(figures.need),
            borrowed: signed(figures.borrowed),
            spilled_bytes: signed(figures.spilled_bytes),
            wait_nanos: signed(figures.wait_nanos),
            shortfalls: signed(figures.shortfalls),
            required_grants: signed(figures.required_grants),
            consumer_peaks: signed(figures.consumer_peaks),
            stepped_aside: figures.stepped_aside.into(),
            limit: convert::limit_name(figures.limit).as_ptr(),
            reserved: Default::default(),
        });
        Ok(())
    })
}

/// Reports that the host's own consumer `name` has spilled `bytes`, for the counters and the
/// recording. It releases nothing. `name` is UTF-8.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_note_spill(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    name: *const c_char,
    bytes: i64,
) -> mm_status {
    guard(|| {
        // SAFETY: the caller passes a C string or NULL.
        let name = unsafe { boundary::text("name", name) }?;
        manager(mm)?.note_spill(convert::mode(mode)?, task, name, convert::size("bytes", bytes)?)
    })
}

/// Reports that a task has failed for lack of memory. It counts as a refusal.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_note_failure(mm: mm_handle, mode: mm_mode, task: i64) -> mm_status {
    guard(|| manager(mm)?.note_failure(convert::mode(mode)?, task))
}
