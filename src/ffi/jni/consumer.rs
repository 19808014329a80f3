//! Consumers, owners and the allocation of pages.

use super::boundary::{Result, Static, guard, was_held};
use super::callbacks::{Callback, Operator};
use super::env::{Env, Local, Text};
use super::natives::{Native, natives};
use super::waiting::{answer, new_page_of, timeout};
use crate::ffi::convert::{self, signed, size};
use crate::ffi::fast;
use crate::ffi::objects::{self, consumer, consumer_handle, manager};
use crate::ffi::pending::Purpose;
use crate::{Consumer, ConsumerRef, Progress, Spill};

extern "system" fn new(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    task: i64,
    name: Local<Text>,
    spill: Option<Operator>,
) -> u64 {
    guard(env, || open(env, mm, mode, Some(task), name, spill))
}

extern "system" fn new_owner(
    env: Env,
    _: Static,
    mm: u64,
    mode: i32,
    name: Local<Text>,
    spill: Option<Operator>,
) -> u64 {
    guard(env, || open(env, mm, mode, None, name, spill))
}

fn open(
    env: Env,
    mm: u64,
    mode: i32,
    task: Option<i64>,
    name: Local<Text>,
    spill: Option<Operator>,
) -> Result<u64> {
    let (manager, mode, name) = (manager(mm)?, convert::mode(mode)?, env.string(&name)?);
    let spill = spill.map(|spill| Callback::new(env, &spill)).transpose()?.map(|spill| {
        move |_: &ConsumerRef, call: Spill| {
            spill.call(signed(call.bytes), consumer_handle(call.trigger) as i64)
        }
    });
    let consumer = match (task, spill) {
        (Some(task), None) => Consumer::new(&manager, mode, task, &name),
        (Some(task), Some(spill)) => Consumer::with_spill(&manager, mode, task, &name, spill),
        (None, None) => Consumer::owner(&manager, mode, &name),
        (None, Some(spill)) => Consumer::owner_with_spill(&manager, mode, &name, spill),
    };
    Ok(objects::add_consumer(consumer?)?)
}

extern "system" fn declare(env: Env, _: Static, handle: u64, code: i32) {
    guard(env, || Ok(consumer(handle)?.declare(convert::consumer_trait(code)?)?))
}

extern "system" fn acquire(
    env: Env,
    _: Static,
    handle: u64,
    bytes: i64,
    grant: i32,
    nanos: i64,
) -> i64 {
    if fast::consumer_acquire(handle, bytes) {
        return bytes;
    }
    guard(env, move || {
        let (bytes, grant) = (size("bytes", bytes)?, convert::grant(grant)?);
        answer(env, consumer(handle)?.request(bytes, grant, timeout(nanos)), Purpose::Bytes)
    })
}

extern "system" fn release(env: Env, _: Static, handle: u64, bytes: i64) -> bool {
    fast::consumer_release(handle, bytes)
        || guard(env, move || was_held(consumer(handle)?.release_slowly(size("bytes", bytes)?)))
}

extern "system" fn transfer(env: Env, _: Static, from: u64, to: u64, bytes: i64) {
    guard(env, || Ok(consumer(from)?.transfer(&*consumer(to)?, size("bytes", bytes)?)?))
}

extern "system" fn new_page(env: Env, _: Static, handle: u64, bytes: i64, nanos: i64) -> i64 {
    guard(env, || {
        let (consumer, bytes) = (consumer(handle)?, size("bytes", bytes)?);
        match consumer.request_page(bytes, timeout(nanos)) {
            Ok(Progress::Done(_)) => new_page_of(&consumer, bytes),
            other => answer(env, other, Purpose::Page(ConsumerRef::clone(&consumer))),
        }
    })
}

pub fn natives() -> Vec<Native> {
    natives![
        c"newConsumer" => new(_, _, _, _, _),
        c"newOwner" => new_owner(_, _, _, _),
        c"consumerDeclare" => declare(_, _),
        c"consumerAcquire" => acquire(_, _, _, _),
        c"consumerRelease" => release(_, _),
        c"consumerTransfer" => transfer(_, _, _),
        c"newPage" => new_page(_, _, _),
    ]
}
