//! A task's life, from its opening to its end, and spilling for it.

use std::cell::Cell;

use super::boundary::{Result, Static, guard};
use super::callbacks::{Operator, by_mode};
use super::env::{Env, Local, LongArray, Text};
use super::natives::{Native, natives};
use super::waiting::{answer, nanos};
use crate::ffi::convert::{self, limit_name, signed, size};
use crate::ffi::hosted;
use crate::ffi::objects::manager;
use crate::ffi::pending::Purpose;
use crate::report::TaskFigures;
use crate::{CallbackResult, Manager, TaskSpill};

extern "system" fn become_host(env: Env, _: Static, mm: u64) {
    guard(env, || Ok(hosted::add(mm)?))
}

extern "system" fn is_hosts(env: Env, _: Static, mm: u64, task: i64) -> bool {
    guard(env, || Ok(hosted::has_task(mm, task)))
}

extern "system" fn open(env: Env, _: Static, mm: u64, task: i64, restartable: bool, by_host: bool) {
    guard(env, || {
        manager(mm)?.open_task(task, restartable)?;
        if by_host {
            hosted::add_task(mm, task);
        }
        Ok(())
    })
}

extern "system" fn mark_rerun(env: Env, _: Static, mm: u64, task: i64, earlier: i64) {
    guard(env, || Ok(manager(mm)?.mark_rerun(task, earlier)?))
}

extern "system" fn check_step_aside(env: Env, _: Static, mm: u64, task: i64) {
    guard(env, || Ok(manager(mm)?.check_step_aside(task)?))
}

extern "system" fn release(env: Env, _: Static, mm: u64, task: i64) -> i64 {
    guard(env, || {
        hosted::remove_task(mm, task);
        Ok(signed(manager(mm)?.release_task(task)?.freed))
    })
}

extern "system" fn end<'f>(
    env: Env<'f>,
    _: Static,
    mm: u64,
    task: i64,
    retire: bool,
    out: Local<LongArray>,
) -> Option<Local<'f, Text>> {
    guard(env, || {
        hosted::remove_task(mm, task);
        let manager = manager(mm)?;
        let report = if retire { manager.retire_task(task) } else { manager.release_task(task) }?;
        let figures = report.figures.map(numbers);
        env.set_longs(&out, &[&[signed(report.freed)], figures.as_flattened()].concat());
        let [on_heap, off_heap] =
            report.figures.map(|figures| limit_name(figures.limit).to_string_lossy());
        Ok(Some(env.new_string(&format!("{on_heap}\n{off_heap}\n{report}"))?))
    })
}

extern "system" fn figures<'f>(
    env: Env<'f>,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    out: Local<LongArray>,
) -> Option<Local<'f, Text>> {
    guard(env, || {
        let figures = manager(mm)?.task_figures(convert::mode(mode)?, task)?;
        env.set_longs(&out, &numbers(figures));
        Ok(Some(env.new_string(&limit_name(figures.limit).to_string_lossy())?))
    })
}

/// In the order of Java's `TaskFigures`.
fn numbers(figures: TaskFigures) -> [i64; 10] {
    [
        figures.used,
        figures.peak,
        figures.need,
        figures.borrowed,
        figures.spilled_bytes,
        figures.wait_nanos,
        figures.shortfalls,
        figures.required_grants,
        figures.consumer_peaks,
        figures.stepped_aside.into(),
    ]
    .map(signed)
}

extern "system" fn cancel(env: Env, _: Static, mm: u64, task: i64) {
    guard(env, || Ok(manager(mm)?.cancel_task(task)?))
}

extern "system" fn interrupt(env: Env, _: Static, mm: u64, task: i64) {
    guard(env, || Ok(manager(mm)?.interrupt_task(task)?))
}

extern "system" fn set_limit(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    limited: bool,
    bytes: i64,
) {
    guard(env, || {
        let limit = limited.then_some(size("bytes", bytes)?);
        Ok(manager(mm)?.set_task_limit(convert::mode(mode)?, task, limit)?)
    })
}

extern "system" fn note_spill(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    name: Local<Text>,
    bytes: i64,
) {
    guard(env, || {
        let (mode, bytes) = (convert::mode(mode)?, size("bytes", bytes)?);
        Ok(manager(mm)?.note_spill(mode, task, &env.string(&name)?, bytes)?)
    })
}

extern "system" fn note_failure(env: Env, _: Static, mm: u64, mode: i32, task: i64) {
    guard(env, || Ok(manager(mm)?.note_failure(convert::mode(mode)?, task)?))
}

extern "system" fn spill(env: Env, _: Static, mm: u64, mode: i32, task: i64, bytes: i64) -> i64 {
    guard(env, || {
        let (mode, bytes) = (convert::mode(mode)?, size("bytes", bytes)?);
        answer(env, manager(mm)?.spill_task(mode, task, bytes), Purpose::Bytes)
    })
}

thread_local! {
    /// A callback takes two numbers, so the task spiller fetches its third before it does anything
    /// else. A virtual thread cannot change its carrier meanwhile, under our native frame.
    static NANOS_LEFT: Cell<i64> = const { Cell::new(0) };
}

fn task_spill(
    env: Env,
    on: &Operator,
    off: &Operator,
) -> Result<impl Fn(&Manager, TaskSpill) -> CallbackResult + use<>> {
    let spill = by_mode(env, on, off)?;
    Ok(move |_: &Manager, call: TaskSpill| {
        NANOS_LEFT.set(nanos(call.timeout));
        spill(call.mode, call.task, call.bytes)
    })
}

extern "system" fn set_spiller(env: Env, _: Static, mm: u64, on: Operator, off: Operator) {
    guard(env, || Ok(manager(mm)?.set_task_spiller(task_spill(env, &on, &off)?)?))
}

extern "system" fn set_recaller(env: Env, _: Static, mm: u64, on: Operator, off: Operator) {
    guard(env, || Ok(manager(mm)?.set_loan_recaller(task_spill(env, &on, &off)?)?))
}

extern "system" fn nanos_left_to_spill(_: Env, _: Static) -> i64 {
    NANOS_LEFT.get()
}

pub fn natives() -> Vec<Native> {
    natives![
        c"becomeHost" => become_host(_),
        c"isHostsTask" => is_hosts(_, _),
        c"openTask" => open(_, _, _, _),
        c"markRerun" => mark_rerun(_, _, _),
        c"checkStepAside" => check_step_aside(_, _),
        c"releaseTask" => release(_, _),
        c"endTask" => end(_, _, _, _),
        c"taskFigures" => figures(_, _, _, _),
        c"cancelTask" => cancel(_, _),
        c"interruptTask" => interrupt(_, _),
        c"setTaskLimit" => set_limit(_, _, _, _, _),
        c"noteSpill" => note_spill(_, _, _, _, _),
        c"noteFailure" => note_failure(_, _, _),
        c"spillTask" => spill(_, _, _, _),
        c"setTaskSpiller" => set_spiller(_, _, _),
        c"setLoanRecaller" => set_recaller(_, _, _),
        c"nanosLeftToSpill" => nanos_left_to_spill(),
    ]
}
