//! The block store, its pins, and unrolling.

use std::sync::Arc;

use super::boundary::{Result, Static, granted, guard, unless_refused};
use super::callbacks::{Callback, Operator};
use super::env::{ByteArray, Env, Local, LongArray};
use super::memory::java_length;
use super::natives::{Native, natives};
use crate::ffi::convert::{self, signed, size};
use crate::ffi::handles;
use crate::ffi::objects::{self, manager, store, with_unroll};
use crate::store::IfPresent;
use crate::{CallbackResult, Id, Pin, Store, Unroll};

pub extern "system" fn new(env: Env, _: Static, mm: u64, evicted: Option<Operator>) -> u64 {
    guard(env, || {
        let manager = manager(mm)?;
        let store = match evicted {
            None => Store::new(&manager)?,
            Some(evicted) => {
                let evicted = Callback::new(env, &evicted)?;
                Store::open(&manager, Some(Arc::new(move |pin| show(&evicted, pin))))?
            }
        };
        Ok(objects::add_store(store)?)
    })
}

/// Lends the listener a pin for the length of its call.
fn show(listener: &Callback, block: &Pin) -> CallbackResult {
    let pin = handles::insert(Id::next(), block.clone())?;
    let answer = listener.call(block.id() as i64, pin as i64);
    // The listener may have closed it.
    drop(handles::remove::<Pin>(pin));
    answer
}

/// The constants of `BlockStore`.
const IF_PRESENT: [IfPresent; 3] = [IfPresent::Fail, IfPresent::Keep, IfPresent::Replace];

/// The ordinal of a `PutResult`.
fn put_result(answer: crate::Result<bool>) -> Result<i32> {
    Ok(match unless_refused(answer)? {
        Some(true) => 0,
        Some(false) => 1,
        None => 2,
    })
}

/// Overwrites `room` from an array. Java has checked that the array fills it.
fn copy_in(env: Env<'_>, array: &Local<'_, ByteArray>, from: i32, room: &mut [u8]) {
    // SAFETY: `room` is borrowed for writing.
    unsafe { env.get_bytes(array, from, room) }
}

#[allow(clippy::too_many_arguments, reason = "JNI adds two")]
pub extern "system" fn put(
    env: Env,
    _: Static,
    handle: u64,
    if_present: i32,
    block: u64,
    group: u64,
    array: Local<ByteArray>,
    from: i32,
    length: i32,
) -> i32 {
    guard(env, || {
        let if_present = IF_PRESENT[if_present as usize];
        let fill = |room: &mut [u8]| copy_in(env, &array, from, room);
        put_result(store(handle)?.put_filled(if_present, block, group, length as usize, fill))
    })
}

#[allow(clippy::too_many_arguments, reason = "JNI adds two")]
pub extern "system" fn put_object(
    env: Env,
    _: Static,
    handle: u64,
    if_present: i32,
    block: u64,
    group: u64,
    object: Operator,
    bytes: i64,
    mode: i32,
) -> i32 {
    guard(env, || {
        let object = Box::new(StoredObject(Callback::new(env, &object)?));
        let (mode, bytes) = (convert::mode(mode)?, size("size", bytes)?);
        let if_present = IF_PRESENT[if_present as usize];
        put_result(store(handle)?.put_boxed(if_present, mode, block, group, object, bytes))
    })
}

pub extern "system" fn get<'f>(
    env: Env<'f>,
    _: Static,
    handle: u64,
    block: u64,
) -> Option<Local<'f, ByteArray>> {
    let copy_out = |bytes: &[u8]| -> Result<_> {
        let copy = env.new_bytes(java_length(bytes.len())?)?;
        // SAFETY: the bytes are borrowed.
        unsafe { env.set_bytes(&copy, 0, bytes) };
        Ok(copy)
    };
    guard(env, || {
        store(handle)?.read_with(block, 0, usize::MAX, copy_out)?.map(|(_, copy)| copy).transpose()
    })
}

#[allow(clippy::too_many_arguments, reason = "JNI adds two")]
pub extern "system" fn read(
    env: Env,
    _: Static,
    handle: u64,
    block: u64,
    offset: i64,
    into: Local<ByteArray>,
    from: i32,
    length: i32,
) -> i64 {
    // SAFETY: the bytes are borrowed.
    let copy_out = |part: &[u8]| unsafe { env.set_bytes(&into, from, part) };
    guard(env, || {
        let offset = size("offset", offset)?;
        let found = store(handle)?.read_with(block, offset, length as usize, copy_out)?;
        Ok(found.map_or(-1, |(size, ())| signed(size)))
    })
}

pub extern "system" fn list<'f>(
    env: Env<'f>,
    _: Static,
    handle: u64,
) -> Option<Local<'f, LongArray>> {
    guard(env, || {
        let ids: Vec<i64> = store(handle)?.blocks()?.into_iter().map(u64::cast_signed).collect();
        java_length(ids.len())?;
        Ok(Some(env.new_longs(&ids)?))
    })
}

pub extern "system" fn figures<'f>(
    env: Env<'f>,
    _: Static,
    handle: u64,
) -> Option<Local<'f, LongArray>> {
    guard(env, || {
        let figures = store(handle)?.figures()?.named().map(|(_, figure)| signed(figure));
        Ok(Some(env.new_longs(&figures)?))
    })
}

/// A `dev.memledger.StoredObject`, which Java keeps until it is called.
struct StoredObject(Callback);

impl Drop for StoredObject {
    fn drop(&mut self) {
        // If this fails, the object goes with its store's wrapper.
        let _ = self.0.call(0, 0);
    }
}

fn java_object<'f>(env: Env<'f>, pin: &Pin) -> Option<Operator<'f>> {
    pin.object::<StoredObject>()?.0.get(env)
}

pub extern "system" fn get_object<'f>(
    env: Env<'f>,
    _: Static,
    handle: u64,
    block: u64,
) -> Option<Operator<'f>> {
    guard(env, || Ok(store(handle)?.pin(block)?.and_then(|pin| java_object(env, &pin))))
}

pub extern "system" fn pin(env: Env, _: Static, handle: u64, block: u64) -> u64 {
    guard(env, || match store(handle)?.pin(block)? {
        Some(pin) => Ok(handles::insert(Id::next(), pin)?),
        None => Ok(0),
    })
}

pub extern "system" fn pinned_object<'f>(
    env: Env<'f>,
    _: Static,
    pin: u64,
) -> Option<Operator<'f>> {
    guard(env, || Ok(java_object(env, &handles::get(pin)?)))
}

pub extern "system" fn contains(env: Env, _: Static, handle: u64, block: u64) -> bool {
    guard(env, || Ok(store(handle)?.contains(block)?))
}

pub extern "system" fn remove(env: Env, _: Static, handle: u64, block: u64) -> bool {
    guard(env, || Ok(store(handle)?.remove(block)?))
}

pub extern "system" fn unroll(
    env: Env,
    _: Static,
    handle: u64,
    block: u64,
    group: u64,
    mode: i32,
) -> u64 {
    guard(env, || {
        match unless_refused(store(handle)?.unroll(convert::mode(mode)?, block, group))? {
            Some(unroll) => Ok(objects::add_unroll(unroll)?),
            None => Ok(0),
        }
    })
}

pub extern "system" fn append(
    env: Env,
    _: Static,
    unroll: u64,
    array: Local<ByteArray>,
    from: i32,
    length: i32,
) -> bool {
    guard(env, || {
        let fill = |room: &mut [u8]| copy_in(env, &array, from, room);
        granted(with_unroll(unroll, |unroll| unroll.append_filled(length as usize, fill)))
    })
}

pub extern "system" fn reserve(env: Env, _: Static, unroll: u64, bytes: i64) -> bool {
    guard(env, || granted(with_unroll(unroll, |unroll| unroll.reserve(size("size", bytes)?))))
}

pub extern "system" fn finish(env: Env, _: Static, unroll: u64) -> bool {
    guard(env, || granted(with_unroll(unroll, Unroll::finish)))
}

pub extern "system" fn finish_object(
    env: Env,
    _: Static,
    unroll: u64,
    object: Operator,
    bytes: i64,
) -> bool {
    guard(env, || {
        let (object, bytes) = (StoredObject(Callback::new(env, &object)?), size("size", bytes)?);
        granted(with_unroll(unroll, |unroll| unroll.finish_object(object, bytes)))
    })
}

pub fn natives() -> Vec<Native> {
    natives![
        c"newStore" => new(_, _),
        c"put" => put(_, _, _, _, _, _, _),
        c"putObject" => put_object(_, _, _, _, _, _, _),
        c"storeRead" => read(_, _, _, _, _, _),
        c"storeList" => list(_),
        c"storeFigures" => figures(_),
        c"get" => get(_, _),
        c"getObject" => get_object(_, _),
        c"pin" => pin(_, _),
        c"pinnedObject" => pinned_object(_),
        c"contains" => contains(_, _),
        c"remove" => remove(_, _),
        c"unroll" => unroll(_, _, _, _),
        c"append" => append(_, _, _, _),
        c"reserve" => reserve(_, _),
        c"finish" => finish(_),
        c"finishObject" => finish_object(_, _, _),
    ]
}
