//! Managers: creating them, their callbacks, and storage and execution memory.

use super::boundary::{Static, granted, guard, was_held};
use super::callbacks::{Callback, Monitor, Operator, by_mode};
use super::env::{Env, Local, Text, TextArray};
use super::natives::{Native, natives};
use super::vm::{self, Weak};
use super::waiting::{answer, timeout};
use crate::Config;
use crate::ffi::convert::{self, size};
use crate::ffi::objects::{self, manager};
use crate::ffi::pending::Purpose;
use crate::ffi::{fast, slow};

extern "system" fn from_conf(env: Env, _: Static, conf: Local<Text>, heap: i64, cores: i32) -> u64 {
    guard(env, || {
        let config = Config::from_conf(&env.string(&conf)?, size("heapBytes", heap)?, cores)?;
        Ok(objects::add_manager(config)?)
    })
}

extern "system" fn from_pairs(
    env: Env,
    _: Static,
    keys_and_values: Local<TextArray>,
    heap: i64,
    cores: i32,
) -> u64 {
    guard(env, || {
        let texts = env.strings(&keys_and_values)?;
        let pairs = texts.as_chunks().0.iter().map(|[key, value]| (key, value));
        let config = Config::from_pairs(pairs, size("heapBytes", heap)?, cores)?;
        Ok(objects::add_manager(config)?)
    })
}

extern "system" fn watch_exit(env: Env, _: Static) {
    guard(env, || {
        vm::watch_exit(env);
        Ok(())
    })
}

extern "system" fn set_evictor(env: Env, _: Static, mm: u64, on: Operator, off: Operator) {
    guard(env, || {
        let evict = by_mode(env, &on, &off)?;
        Ok(manager(mm)?.set_evictor(move |_, call| {
            evict(call.mode, call.block.unwrap_or(0) as i64, call.bytes)
        })?)
    })
}

extern "system" fn set_storage_lock(
    env: Env,
    _: Static,
    mm: u64,
    monitor: Local,
    before_unlock: Option<Operator>,
) {
    guard(env, || {
        let object = Weak::new(env, &monitor)?;
        let before_unlock = before_unlock.map(|it| Callback::new(env, &it)).transpose()?;
        Ok(manager(mm)?.set_storage_lock(Monitor { object, before_unlock })?)
    })
}

extern "system" fn set_unmanaged(env: Env, _: Static, mm: u64, mode: i32, bytes: i64) {
    guard(env, || Ok(manager(mm)?.set_unmanaged(convert::mode(mode)?, size("bytes", bytes)?)?))
}

extern "system" fn set_lending(env: Env, _: Static, mm: u64, mode: i32, lends: bool) {
    guard(env, || Ok(manager(mm)?.set_lending(convert::mode(mode)?, lends)?))
}

extern "system" fn acquire_storage(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    block: u64,
    bytes: i64,
    holds_lock: bool,
) -> bool {
    let leased = match holds_lock {
        true => fast::storage_key(mm, mode).is_some_and(|key| key.acquire(bytes as u64)),
        false => fast::acquire_storage(mm, mode, bytes),
    };
    leased || guard(env, move || granted(slow::acquire_storage(mm, mode, block, bytes)))
}

extern "system" fn acquire_unroll(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    block: u64,
    bytes: i64,
) -> bool {
    guard(env, || {
        granted(manager(mm)?.acquire_unroll(convert::mode(mode)?, block, size("bytes", bytes)?))
    })
}

extern "system" fn release_storage(env: Env, _: Static, mm: u64, mode: i32, bytes: i64) -> bool {
    fast::release_storage(mm, mode, bytes)
        || guard(env, move || was_held(slow::release_storage(mm, mode, bytes)))
}

extern "system" fn release_unroll(env: Env, _: Static, mm: u64, mode: i32, bytes: i64) -> bool {
    guard(env, || {
        was_held(manager(mm)?.release_unroll(convert::mode(mode)?, size("bytes", bytes)?))
    })
}

extern "system" fn release_all_storage(env: Env, _: Static, mm: u64) {
    guard(env, || Ok(manager(mm)?.release_all_storage()?))
}

extern "system" fn acquire_execution(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    bytes: i64,
    nanos: i64,
) -> i64 {
    if fast::acquire_execution(mm, mode, task, bytes) {
        return bytes;
    }
    guard(env, move || {
        let (mode, bytes) = (convert::mode(mode)?, size("bytes", bytes)?);
        answer(
            env,
            manager(mm)?.request_execution(mode, task, bytes, timeout(nanos)),
            Purpose::Bytes,
        )
    })
}

extern "system" fn acquire_required(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    bytes: i64,
    nanos: i64,
) -> i64 {
    if fast::acquire_execution(mm, mode, task, bytes) {
        return 1;
    }
    guard(env, move || {
        let (mode, bytes) = (convert::mode(mode)?, size("bytes", bytes)?);
        answer(
            env,
            manager(mm)?.request_required(mode, task, bytes, timeout(nanos)),
            Purpose::Whether,
        )
    })
}

extern "system" fn acquire_required_range(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    least: i64,
    most: i64,
) -> i64 {
    guard(env, move || {
        let (mode, bytes) = (convert::mode(mode)?, size("least", least)?..=size("most", most)?);
        let progress = manager(mm)?.request_required_range(mode, task, bytes, None);
        answer(env, progress, Purpose::BytesUnlessRefused)
    })
}

extern "system" fn acquire_due(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    bytes: i64,
    nanos: i64,
) -> i64 {
    guard(env, move || {
        let (mode, bytes) = (convert::mode(mode)?, size("bytes", bytes)?);
        answer(env, manager(mm)?.request_due(mode, task, bytes, timeout(nanos)), Purpose::Bytes)
    })
}

extern "system" fn release_execution(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    bytes: i64,
) -> bool {
    fast::release_execution(mm, mode, task, bytes)
        || guard(env, move || was_held(slow::release_execution(mm, mode, task, bytes)))
}

pub fn natives() -> Vec<Native> {
    natives![
        c"newManager" => from_conf(_, _, _),
        c"newManagerFromPairs" => from_pairs(_, _, _),
        c"watchExit" => watch_exit(),
        c"setEvictor" => set_evictor(_, _, _),
        c"setStorageLock" => set_storage_lock(_, _, _),
        c"setUnmanaged" => set_unmanaged(_, _, _),
        c"setLending" => set_lending(_, _, _),
        c"acquireStorage" => acquire_storage(_, _, _, _, _),
        c"acquireUnroll" => acquire_unroll(_, _, _, _),
        c"releaseStorage" => release_storage(_, _, _),
        c"releaseUnroll" => release_unroll(_, _, _),
        c"releaseAllStorage" => release_all_storage(_),
        c"acquireExecution" => acquire_execution(_, _, _, _, _),
        c"releaseExecution" => release_execution(_, _, _, _),
        c"acquireRequired" => acquire_required(_, _, _, _, _),
        c"acquireRequiredRange" => acquire_required_range(_, _, _, _, _),
        c"acquireDue" => acquire_due(_, _, _, _, _),
    ]
}
