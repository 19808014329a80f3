//! Consumers, owners and pages.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Arc;

use super::boundary::{self, check_callback, grant_all, guard, zeroed};
use super::callbacks::UserData;
use super::observe::{write_explanation, write_size};
use super::types::*;
use crate::ffi::convert::{self, signed};
use crate::ffi::objects::{self, PageEnd, consumer_handle, manager};
use crate::ffi::{fast, handles};
use crate::{Consumer, ConsumerRef, Page, Spill};

/// Creates a named consumer in `task` and writes its handle to `*out`. Free it with
/// mm_consumer_free, also after its task has ended.
///
/// `name` is UTF-8 and is copied. `spill` is called when one of the task's consumers is short;
/// NULL means that this one cannot spill. `user_data` may be NULL.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_consumer_new(
    mm: mm_handle,
    mode: mm_mode,
    task: i64,
    name: *const c_char,
    spill: mm_spill_fn,
    user_data: *mut c_void,
    drop: mm_drop_fn,
    out: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    // SAFETY: the caller vouches for the same.
    unsafe { new_consumer(mm, mode, Some(task), name, (spill, user_data, drop), out) }
}

/// Creates an owner that is no task, such as a broadcast table, and writes its handle to `*out`.
/// Use and free it with the mm_consumer functions.
///
/// Its bytes come off what the tasks share. It has no share of its own, never waits, makes nobody
/// spill, and outlives every task.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_owner_new(
    mm: mm_handle,
    mode: mm_mode,
    name: *const c_char,
    out: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    // SAFETY: the caller vouches for the same.
    unsafe { new_consumer(mm, mode, None, name, (None, null_mut(), None), out) }
}

/// Like mm_owner_new, for an owner that can shrink, such as a cache. `spill` is called when any task
/// is short. `spill` and `user_data` may be NULL.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_owner_new_with_spill(
    mm: mm_handle,
    mode: mm_mode,
    name: *const c_char,
    spill: mm_spill_fn,
    user_data: *mut c_void,
    drop: mm_drop_fn,
    out: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    // SAFETY: the caller vouches for the same.
    unsafe { new_consumer(mm, mode, None, name, (spill, user_data, drop), out) }
}

/// `name` is a C string or NULL, and `spill` and `drop` are for use with `user_data`.
unsafe fn new_consumer(
    mm: mm_handle,
    mode: mm_mode,
    task: Option<i64>,
    name: *const c_char,
    (spill, user_data, drop): (mm_spill_fn, *mut c_void, mm_drop_fn),
    out: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    guard(|| {
        let (out, manager, mode) = (zeroed("out", out)?, manager(mm)?, convert::mode(mode)?);
        // SAFETY: the caller passes a C string or NULL.
        let name = unsafe { boundary::text("name", name) }?;
        *out = UserData::adopt(user_data, drop, |data| {
            // Even without `spill` the consumer keeps this closure, because `drop` hangs on it.
            let callback = move |consumer: &ConsumerRef, call: Spill| {
                let Some(spill) = spill else { return Ok(()) };
                let [consumer, trigger] = [Some(consumer.id()), call.trigger].map(consumer_handle);
                // SAFETY: the host gave the function for use with this pointer.
                check_callback(|| unsafe {
                    spill(data.pointer(), consumer, trigger, signed(call.bytes))
                })
            };
            objects::add_consumer(Consumer::open(
                &manager,
                mode,
                task,
                name,
                spill.is_some(),
                Some(Arc::new(callback)),
            )?)
        })?;
        Ok(())
    })
}

/// Declares how a consumer behaves. That cannot be taken back.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_declare(consumer: mm_handle, behaviour: mm_trait) -> mm_status {
    guard(|| objects::consumer(consumer)?.declare(convert::consumer_trait(behaviour)?))
}

/// Books `bytes` as `grant` says and writes how many to `*granted`, which is 0 unless the status is
/// MM_OK. If the pool falls short, the task's consumers are asked to spill, this one last.
/// `timeout_ms` is as in mm_acquire_execution.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_acquire(
    consumer: mm_handle,
    bytes: i64,
    grant: mm_grant,
    timeout_ms: i64,
    granted: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    let valid = granted.is_some() && timeout_ms >= -1 && convert::known_grant(grant).is_some();
    if valid && fast::consumer_key(consumer).is_some_and(|key| key.acquire_at_once(bytes as u64)) {
        return grant_all(granted, bytes);
    }
    acquire_again(consumer, bytes, grant, timeout_ms, granted, valid)
}

#[inline(never)]
extern "C" fn acquire_again(
    consumer: mm_handle,
    bytes: i64,
    grant: mm_grant,
    timeout_ms: i64,
    granted: Option<&mut MaybeUninit<i64>>,
    valid: bool,
) -> mm_status {
    if valid && fast::consumer_acquire(consumer, bytes) {
        return grant_all(granted, bytes);
    }
    guard(move || {
        let (granted, consumer) = (zeroed("granted", granted)?, objects::consumer(consumer)?);
        let (bytes, grant) = (convert::size("bytes", bytes)?, convert::grant(grant)?);
        *granted = signed(consumer.request(bytes, grant, convert::timeout(timeout_ms)?)?.wait()?);
        Ok(())
    })
}

/// Releases bytes. Answers MM_OVER_RELEASED if the consumer held fewer, as after its task's end.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_release(consumer: mm_handle, bytes: i64) -> mm_status {
    if fast::consumer_key(consumer).is_some_and(|key| key.release_at_once(bytes as u64)) {
        return MM_OK;
    }
    release_again(consumer, bytes)
}

#[inline(never)]
extern "C" fn release_again(consumer: mm_handle, bytes: i64) -> mm_status {
    if fast::consumer_release(consumer, bytes) {
        return MM_OK;
    }
    guard(move || objects::consumer(consumer)?.release_slowly(convert::size("bytes", bytes)?))
}

/// Hands `bytes` from one consumer or owner to another of the same manager and mode, with no moment
/// at which a third could take them. The receiver's task may end up above its share. Handing over
/// more than `from` holds is an error.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_transfer(from: mm_handle, to: mm_handle, bytes: i64) -> mm_status {
    guard(|| {
        objects::consumer(from)?.transfer(&*objects::consumer(to)?, convert::size("bytes", bytes)?)
    })
}

/// Writes to `*bytes` what the consumer holds.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_usage(
    consumer: mm_handle,
    bytes: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    write_size(bytes, || objects::consumer(consumer)?.usage())
}

/// Writes to `*bytes` the most that the consumer has held, or 0 once its task has ended.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_peak(
    consumer: mm_handle,
    bytes: Option<&mut MaybeUninit<i64>>,
) -> mm_status {
    write_size(bytes, || objects::consumer(consumer)?.peak())
}

/// Writes to `*text` why the consumer's latest short grant, refusal or time-out happened, or "" if
/// it has had none. It lasts as mm_snapshot's does.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_explain(
    consumer: mm_handle,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> mm_status {
    write_explanation(text, || objects::consumer(consumer)?.explain())
}

/// Frees a consumer and its pages, and returns what it still holds to the pool. It does not wait
/// for a running spill callback: `drop` says when the last one has returned, and mm_free_and_wait
/// waits for that. If that callback fails after this free, its request goes on.
/// After mm_consumer_keep, the bytes go with the last handle.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_consumer_free(consumer: mm_handle) -> mm_status {
    guard(|| objects::free_consumer(consumer).map(drop))
}

/// Books exactly `bytes` to an off-heap consumer, as MM_WHOLE does, and allocates them: aligned to
/// 64 bytes, not zeroed. Writes their address to `*data` and the page's handle to `*page`.
///
/// mm_page_free frees it, and so does its consumer's free. Its task's end releases its booking, but
/// never its memory, which another thread may still be filling.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_page_new(
    consumer: mm_handle,
    bytes: i64,
    timeout_ms: i64,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    page: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    new_page(consumer, bytes, timeout_ms, data, page, PageEnd::WithConsumer)
}

/// Like mm_page_new, but only mm_page_free frees the memory. Its consumer's free releases only the
/// booking. This is for a page whose consumer someone else may free, such as a JVM.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_page_new_kept(
    consumer: mm_handle,
    bytes: i64,
    timeout_ms: i64,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    page: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    new_page(consumer, bytes, timeout_ms, data, page, PageEnd::OwnFree)
}

fn new_page(
    consumer: mm_handle,
    bytes: i64,
    timeout_ms: i64,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    page: Option<&mut MaybeUninit<mm_handle>>,
    end: PageEnd,
) -> mm_status {
    guard(|| {
        let (data, page) = (zeroed("data", data)?, zeroed("page", page)?);
        let (consumer, bytes) = (objects::consumer(consumer)?, convert::size("bytes", bytes)?);
        consumer.request_page(bytes, convert::timeout(timeout_ms)?)?.wait()?;
        let (handle, address) = objects::add_page(&consumer, bytes, end)?;
        (*page, *data) = (handle, address.cast());
        Ok(())
    })
}

/// Frees a page and releases its bytes. Freeing it again is an error.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_page_free(page: mm_handle) -> mm_status {
    guard(|| handles::remove::<Arc<Page>>(page).map(drop))
}

/// Hands a consumer that was created in Rust over to these functions. Free it with
/// [`mm_consumer_free`].
pub fn consumer_into_handle(consumer: Consumer) -> crate::Result<mm_handle> {
    objects::add_consumer(consumer)
}
