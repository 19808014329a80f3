//! The block store.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::boundary::{self, check_callback, found, guard, guard_status, required, zeroed};
use super::callbacks::UserData;
use super::types::*;
use crate::error::{Error, Result};
use crate::ffi::convert::{self, signed};
use crate::ffi::handles;
use crate::ffi::objects::{self, manager};
use crate::store::IfPresent;
use crate::{Block, Id, Pin, Store};

/// A block's bytes, or the object that a C host put. Other hosts' objects have no address.
fn address(block: &Block) -> *const c_void {
    let object = || Some(block.object::<Arc<UserData>>()?.pointer().cast_const());
    block.bytes().map(|bytes| bytes.as_ptr().cast()).or_else(object).unwrap_or_default()
}

/// Creates a block store, makes it the manager's evictor, and writes its handle to `*out`. Free it
/// with mm_store_free. It is an error if the manager has an evictor.
///
/// The store evicts the least recently used blocks of the mode asked for, but no pinned block, no
/// block of the group that needs the room, and nothing at all unless enough can be freed.
///
/// `evicted` and `user_data` may be NULL. If `evicted` fails, its block stays and the request fails.
/// Later requests try the other blocks first, and fail for that block only if no other can go.
/// Calls for one id never overlap, and come in the order in which its blocks were stored.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_new(
    mm: mm_handle,
    evicted: mm_block_fn,
    user_data: *mut c_void,
    drop: mm_drop_fn,
    out: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    guard(|| {
        let (out, manager) = (zeroed("out", out)?, manager(mm)?);
        *out = UserData::adopt(user_data, drop, |data| {
            let store = Store::with_listener(&manager, move |block| {
                let Some(evicted) = evicted else {
                    return Ok(());
                };
                // SAFETY: the host gave the function for use with this pointer.
                check_callback(|| unsafe {
                    evicted(data.pointer(), block.id(), address(block), signed(block.size()))
                })
            })?;
            objects::add_store(store)
        })?;
        Ok(())
    })
}

/// Books off-heap storage, evicting if need be, and copies `bytes` bytes from `data` into it.
/// Group 0 is no group. Answers MM_REFUSED if there is no room. A block that is present is an error.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_put(
    store: mm_handle,
    block: u64,
    group: u64,
    data: *const c_void,
    bytes: i64,
) -> mm_status {
    // SAFETY: the caller passes that many bytes, or NULL.
    guard(|| objects::store(store)?.put(block, group, unsafe { boundary::slice(data, bytes) }?))
}

/// Like mm_store_put, but a block that is present, or that another call is putting, stays and is
/// no error. Writes 1 to `*stored` if this call stored the block, and 0 if not.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_put_if_absent(
    store: mm_handle,
    block: u64,
    group: u64,
    data: *const c_void,
    bytes: i64,
    stored: Option<&mut MaybeUninit<i32>>,
) -> mm_status {
    guard(|| {
        // SAFETY: the caller passes that many bytes, or NULL.
        let (stored, data) = (zeroed("stored", stored)?, unsafe { boundary::slice(data, bytes) }?);
        *stored = objects::store(store)?.put_if_absent(block, group, data)?.into();
        Ok(())
    })
}

/// Like mm_store_put, but takes the place of a block that is present, and its storage too unless
/// it is pinned. Readers find the old block or the new one, and never neither. `evicted` is not
/// called for the old block. After any answer but MM_OK the old block is still there. Only
/// another request, which finds too few other blocks, can evict it meanwhile.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_replace(
    store: mm_handle,
    block: u64,
    group: u64,
    data: *const c_void,
    bytes: i64,
) -> mm_status {
    // SAFETY: the caller passes that many bytes, or NULL.
    guard(|| objects::store(store)?.replace(block, group, unsafe { boundary::slice(data, bytes) }?))
}

/// Like mm_store_put, for an object whose memory is the host's and takes `bytes` in `mode`.
/// `drop(object)` runs when the block has left the store and its last pin is freed.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_put_object(
    store: mm_handle,
    mode: mm_mode,
    block: u64,
    group: u64,
    object: *mut c_void,
    bytes: i64,
    drop: mm_drop_fn,
) -> mm_status {
    let put = |object| put_object(IfPresent::Fail, store, mode, block, group, object, bytes);
    guard(|| UserData::adopt(object, drop, put).map(|_| ()))
}

/// Like mm_store_put_if_absent, for an object. If the answer is MM_OK and `*stored` is 0,
/// `drop(object)` has run.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_put_object_if_absent(
    store: mm_handle,
    mode: mm_mode,
    block: u64,
    group: u64,
    object: *mut c_void,
    bytes: i64,
    drop: mm_drop_fn,
    stored: Option<&mut MaybeUninit<i32>>,
) -> mm_status {
    let put = |object| put_object(IfPresent::Keep, store, mode, block, group, object, bytes);
    guard(|| {
        let stored = zeroed("stored", stored)?;
        *stored = UserData::adopt(object, drop, put)?.into();
        Ok(())
    })
}

/// Like mm_store_replace, for an object.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_replace_object(
    store: mm_handle,
    mode: mm_mode,
    block: u64,
    group: u64,
    object: *mut c_void,
    bytes: i64,
    drop: mm_drop_fn,
) -> mm_status {
    let put = |object| put_object(IfPresent::Replace, store, mode, block, group, object, bytes);
    guard(|| UserData::adopt(object, drop, put).map(|_| ()))
}

fn put_object(
    if_present: IfPresent,
    store: mm_handle,
    mode: mm_mode,
    block: u64,
    group: u64,
    object: Arc<UserData>,
    bytes: i64,
) -> Result<bool> {
    let (store, mode) = (objects::store(store)?, convert::mode(mode)?);
    store.put_boxed(
        if_present,
        mode,
        block,
        group,
        Box::new(object),
        convert::size("bytes", bytes)?,
    )
}

/// Copies a block's bytes from `offset` to `into`, `capacity` of them or as many as it has, and
/// makes the block the most recently used. Writes the block's whole size to `*bytes`. Answers
/// MM_REFUSED if there is no such block. An object, or an offset past the end, is an error.
///
/// For a short copy this is faster than a pin, above all on several threads.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_read(
    store: mm_handle,
    block: u64,
    offset: i64,
    into: *mut c_void,
    capacity: i64,
    bytes: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    guard_status(|| {
        let (bytes, offset) = (zeroed("bytes", bytes)?, convert::size("offset", offset)?);
        // SAFETY: the caller passes room for that many bytes, or NULL.
        let into = unsafe { room::<u8>("into", into.cast(), capacity) }?;
        let most = into.len();
        let copy = |part: &[u8]| _ = into[..part.len()].write_copy_of_slice(part);
        let read = objects::store(store)?.read_with(block, offset, most, copy)?;
        *bytes = read.map_or(0, |(size, ())| signed(size));
        Ok(found(block, read.is_some()))
    })
}

/// `start` is NULL or has room for `capacity` elements, which outlives `'a`.
unsafe fn room<'a, T>(
    name: &str,
    start: *mut T,
    capacity: i64,
) -> Result<&'a mut [MaybeUninit<T>]> {
    if convert::size("capacity", capacity)? == 0 {
        return Ok(&mut []);
    }
    required(name, (!start.is_null()).then_some(()))?;
    // SAFETY: it is not NULL, and the caller vouches for the rest.
    Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), capacity as usize) })
}

/// Reads a block, which makes it the most recently used. Writes its bytes or object to `*data`, its
/// size to `*bytes` and a handle to `*pin`. Answers MM_REFUSED if there is no such block.
///
/// Until mm_pin_free the block is not evicted, and stays valid and booked whatever is removed or
/// freed. For an object that Java put, `*data` is NULL.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_store_pin(
    store: mm_handle,
    block: u64,
    data: Option<&mut MaybeUninit<*const c_void>>,
    bytes: Option<&mut MaybeUninit<i64>>,
    pin: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    guard_status(|| {
        let (data, bytes, pin) =
            (zeroed("data", data)?, zeroed("bytes", bytes)?, zeroed("pin", pin)?);
        let Some(pinned) = objects::store(store)?.pin(block)? else {
            return Ok(found(block, false));
        };
        (*data, *bytes, *pin) =
            (address(&pinned), signed(pinned.size()), handles::insert(Id::next(), pinned)?);
        Ok(MM_OK)
    })
}

/// Frees a pin. Its block's address must not be used afterwards.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_pin_free(pin: mm_handle) -> mm_status {
    guard(|| handles::remove::<Pin>(pin).map(drop))
}

/// Answers MM_OK if the block is present and MM_REFUSED if not. This does not count as a use.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_store_contains(store: mm_handle, block: u64) -> mm_status {
    guard_status(|| Ok(found(block, objects::store(store)?.contains(block)?)))
}

/// Writes the number of blocks to `*count`, and the ids of up to `capacity` of them to `blocks`, in
/// no particular order. `blocks` may be NULL if `capacity` is 0. This does not count as a use.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_list(
    store: mm_handle,
    blocks: *mut u64,
    capacity: i64,
    count: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    guard(|| {
        // SAFETY: the caller passes room for that many ids, or NULL.
        let (count, blocks) =
            (zeroed("count", count)?, unsafe { room("blocks", blocks, capacity) }?);
        let ids = objects::store(store)?.blocks()?;
        *count = ids.len() as i64;
        blocks.iter_mut().zip(ids).for_each(|(slot, id)| _ = slot.write(id));
        Ok(())
    })
}

/// Writes one of the store's figures to `*value`. `name` is "blocks"; "bytes", which are booked for
/// them; "overhead_bytes", which the store holds besides; "hits" or "misses" of reads and pins; or
/// "evicted_blocks". Any other name is an error.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_store_figure(
    store: mm_handle,
    name: *const c_char,
    value: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    guard(|| {
        // SAFETY: the caller passes a C string or NULL.
        let (value, name) = (zeroed("value", value)?, unsafe { boundary::text("name", name) }?);
        *value = figure_named(name, &objects::store(store)?.figures()?.named())?;
        Ok(())
    })
}

pub(super) fn figure_named(name: &str, figures: &[(&str, u64)]) -> Result<i64> {
    let figure = figures.iter().find(|(known, _)| *known == name);
    figure.map(|(_, value)| signed(*value)).ok_or_else(|| {
        let known: Vec<&str> = figures.iter().map(|(known, _)| *known).collect();
        Error::InvalidArgument(format!("name is {name:?}; expected one of {}", known.join(", ")))
    })
}

/// Removes a block; its storage is released with its last pin. Answers MM_REFUSED if there is no
/// such block.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_store_remove(store: mm_handle, block: u64) -> mm_status {
    guard_status(|| Ok(found(block, objects::store(store)?.remove(block)?)))
}

/// Frees a store and its blocks without calling `evicted`, and leaves the manager with no evictor.
/// It waits for a running `evicted` only as mm_free does.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_store_free(store: mm_handle) -> mm_status {
    guard(|| objects::free_store(store).map(drop))
}
