//! Creating a manager, and giving it the host's callbacks.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::boundary::{self, check_callback, guard, required, zeroed};
use super::callbacks::UserData;
use super::types::*;
use crate::ffi::convert::{self, signed};
use crate::ffi::hosted;
use crate::ffi::objects::{self, manager};
use crate::{CallbackResult, Config, Manager, StorageLock, TaskSpill};

/// Creates a manager and writes its handle to `*out`. Free it with mm_free.
///
/// `conf` is UTF-8 text in the syntax of spark-defaults.conf; keys that are not about memory are
/// ignored. `heap_bytes` is the JVM's maximum heap, or 0 for a host with no JVM, which has no
/// on-heap memory. `cores` is how many tasks run at once, for the page size and elastic sharing;
/// 0 or less means the machine's count.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_new(
    conf: *const c_char,
    heap_bytes: i64,
    cores: i32,
    out: Option<&mut MaybeUninit<mm_handle>>,
) -> mm_status {
    guard(|| {
        let out = zeroed("out", out)?;
        // SAFETY: the caller passes a C string or NULL.
        let conf = unsafe { boundary::text("conf", conf) }?;
        let config = Config::from_conf(conf, convert::size("heap_bytes", heap_bytes)?, cores)?;
        *out = objects::add_manager(config)?;
        Ok(())
    })
}

/// Frees a manager. Its waiting requests, and later ones through its consumers and stores,
/// answer MM_CLOSED. It does not wait for callbacks on the host's threads; mm_free_and_wait does.
/// Outside a callback it waits for an eviction on the library's own thread, for
/// spark.memledger.spillWaitTimeout at most.
///
/// A JVM can make C code a guest of its manager, as the Spark plugin does. Then this function,
/// mm_release_all_storage, mm_retire_task, and ending a task that the JVM has opened all answer
/// MM_INVALID_ARGUMENT.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_free(mm: mm_handle) -> mm_status {
    guard(|| {
        hosted::refuse_guest(mm, "free it")?;
        objects::free_manager(mm).map(drop)
    })
}

/// Sets the callback that frees storage. Without one nothing is evicted. A second one, or one
/// beside a block store, is an error. `user_data` may be NULL.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_set_evictor(
    mm: mm_handle,
    evict: mm_evict_fn,
    user_data: *mut c_void,
    drop: mm_drop_fn,
) -> mm_status {
    guard(|| {
        let (manager, evict) = (manager(mm)?, required("evict", evict)?);
        UserData::adopt(user_data, drop, |data| {
            manager.set_evictor(move |_, call| {
                let (mode, block) = (call.mode as mm_mode, call.block.unwrap_or(0));
                // SAFETY: the host gave the function for use with this pointer.
                check_callback(|| unsafe { evict(data.pointer(), mode, block, signed(call.bytes)) })
            })
        })
    })
}

/// Sets the callback that makes the host release a task's direct bytes, those of
/// mm_acquire_execution. They then count as one more consumer when one of the task's consumers is
/// short. A second one is an error. `user_data` may be NULL.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_set_task_spiller(
    mm: mm_handle,
    spill: mm_task_spill_fn,
    user_data: *mut c_void,
    drop: mm_drop_fn,
) -> mm_status {
    guard(|| {
        let (manager, spill) = (manager(mm)?, required("spill", spill)?);
        UserData::adopt(user_data, drop, |data| manager.set_task_spiller(task_spill(spill, data)))
    })
}

/// Sets the callback that makes the host release direct bytes that `task` has borrowed under
/// elastic sharing. It runs on the thread of another task's request, which its failure fails. It may
/// free nothing, and may be called again later. A second one is an error. `user_data` may be NULL.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_set_loan_recaller(
    mm: mm_handle,
    recall: mm_task_spill_fn,
    user_data: *mut c_void,
    drop: mm_drop_fn,
) -> mm_status {
    guard(|| {
        let (manager, recall) = (manager(mm)?, required("recall", recall)?);
        UserData::adopt(user_data, drop, |data| manager.set_loan_recaller(task_spill(recall, data)))
    })
}

fn task_spill(
    spill: unsafe extern "C" fn(*mut c_void, mm_mode, i64, i64) -> mm_status,
    data: Arc<UserData>,
) -> impl Fn(&Manager, TaskSpill) -> CallbackResult {
    move |_, call| {
        let (mode, bytes) = (call.mode as mm_mode, signed(call.bytes));
        // SAFETY: the host gave the function for use with this pointer.
        check_callback(|| unsafe { spill(data.pointer(), mode, call.task, bytes) })
    }
}

struct HostLock {
    lock: unsafe extern "C" fn(*mut c_void),
    unlock: unsafe extern "C" fn(*mut c_void),
    data: Arc<UserData>,
}

impl StorageLock for HostLock {
    fn with_lock(&self, body: &mut dyn FnMut()) -> CallbackResult {
        /// Leaves the lock also if `body` panics.
        struct Held<'a>(&'a HostLock);
        impl Drop for Held<'_> {
            fn drop(&mut self) {
                // SAFETY: the host gave the function for this pointer, and this thread has the lock.
                unsafe { (self.0.unlock)(self.0.data.pointer()) }
            }
        }
        // SAFETY: the host gave the function for use with this pointer.
        unsafe { (self.lock)(self.data.pointer()) };
        let _held = Held(self);
        body();
        Ok(())
    }
}

/// Sets a re-entrant lock of the host's under which free storage bytes stay free: storage is
/// acquired, evicted and lent to execution only under it, and nobody waits for memory under it.
/// Set it before other threads use the manager. A second one is an error. `user_data` may be NULL.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub unsafe extern "C" fn mm_set_storage_lock(
    mm: mm_handle,
    lock: mm_lock_fn,
    unlock: mm_lock_fn,
    user_data: *mut c_void,
    drop: mm_drop_fn,
) -> mm_status {
    guard(|| {
        let (manager, lock, unlock) =
            (manager(mm)?, required("lock", lock)?, required("unlock", unlock)?);
        UserData::adopt(user_data, drop, |data| {
            manager.set_storage_lock(HostLock { lock, unlock, data })
        })
    })
}

/// Reports memory that is in use but not booked. As in Spark 4, it lowers the tasks' shares and
/// the largest storage request.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_set_unmanaged(mm: mm_handle, mode: mm_mode, bytes: i64) -> mm_status {
    guard(|| manager(mm)?.set_unmanaged(convert::mode(mode)?, convert::size("bytes", bytes)?))
}

/// Turns lending off in one mode if `lends` is 0, and otherwise on. Under elastic sharing it is on
/// at first. Required grants are not affected.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_set_lending(mm: mm_handle, mode: mm_mode, lends: i32) -> mm_status {
    guard(|| manager(mm)?.set_lending(convert::mode(mode)?, lends != 0))
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    unsafe extern "C" fn add<const STEP: i32>(depth: *mut c_void) {
        // SAFETY: the test passes its counter.
        unsafe { *depth.cast::<i32>() += STEP }
    }

    #[test]
    fn a_panic_under_the_hosts_lock_leaves_the_lock() {
        let mut depth = 0;
        let data = UserData::adopt((&raw mut depth).cast(), None, Ok).unwrap();
        let lock = HostLock { lock: add::<1>, unlock: add::<-1>, data };
        let outcome = catch_unwind(AssertUnwindSafe(|| lock.with_lock(&mut || panic!("a fault"))));
        assert!(outcome.is_err());
        assert_eq!(depth, 0);
    }
}
