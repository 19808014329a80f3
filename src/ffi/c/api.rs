//! The function table, for an engine that cannot link against the copy that its JVM has loaded.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::*;

/// The version of the function table that this header describes.
pub const MM_API_VERSION: u32 = 1;

/// Every function of one copy of the library, under its own name. A later version only adds
/// members at the end, so a table serves any caller whose MM_API_VERSION is not above `version`.
#[repr(C)]
#[allow(missing_docs, reason = "each member is documented as the function of the same name")]
pub struct mm_api {
    pub version: u32,
    pub mm_last_error: extern "C" fn() -> *const c_char,
    pub mm_fail: unsafe extern "C" fn(message: *const c_char) -> mm_status,
    pub mm_new: unsafe extern "C" fn(
        conf: *const c_char,
        heap_bytes: i64,
        cores: i32,
        out: Option<&mut MaybeUninit<mm_handle>>,
    ) -> mm_status,
    pub mm_free: extern "C" fn(mm: mm_handle) -> mm_status,
    pub mm_set_evictor: unsafe extern "C" fn(
        mm: mm_handle,
        evict: mm_evict_fn,
        user_data: *mut c_void,
        drop: mm_drop_fn,
    ) -> mm_status,
    pub mm_set_task_spiller: unsafe extern "C" fn(
        mm: mm_handle,
        spill: mm_task_spill_fn,
        user_data: *mut c_void,
        drop: mm_drop_fn,
    ) -> mm_status,
    pub mm_set_storage_lock: unsafe extern "C" fn(
        mm: mm_handle,
        lock: mm_lock_fn,
        unlock: mm_lock_fn,
        user_data: *mut c_void,
        drop: mm_drop_fn,
    ) -> mm_status,
    pub mm_set_unmanaged: extern "C" fn(mm: mm_handle, mode: mm_mode, bytes: i64) -> mm_status,
    pub mm_acquire_storage:
        extern "C" fn(mm: mm_handle, mode: mm_mode, block: u64, bytes: i64) -> mm_status,
    pub mm_acquire_unroll:
        extern "C" fn(mm: mm_handle, mode: mm_mode, block: u64, bytes: i64) -> mm_status,
    pub mm_release_storage: extern "C" fn(mm: mm_handle, mode: mm_mode, bytes: i64) -> mm_status,
    pub mm_release_unroll: extern "C" fn(mm: mm_handle, mode: mm_mode, bytes: i64) -> mm_status,
    pub mm_release_all_storage: extern "C" fn(mm: mm_handle) -> mm_status,
    pub mm_acquire_execution: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        task: i64,
        bytes: i64,
        timeout_ms: i64,
        granted: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_release_execution:
        extern "C" fn(mm: mm_handle, mode: mm_mode, task: i64, bytes: i64) -> mm_status,
    pub mm_release_task:
        extern "C" fn(mm: mm_handle, task: i64, freed: Option<&mut MaybeUninit<i64>>) -> mm_status,
    pub mm_end_task: extern "C" fn(
        mm: mm_handle,
        task: i64,
        freed: Option<&mut MaybeUninit<i64>>,
        report: Option<&mut MaybeUninit<*const c_char>>,
    ) -> mm_status,
    pub mm_cancel_task: extern "C" fn(mm: mm_handle, task: i64) -> mm_status,
    pub mm_spill_task: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        task: i64,
        bytes: i64,
        freed: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_task_usage:
        extern "C" fn(mm: mm_handle, task: i64, bytes: Option<&mut MaybeUninit<i64>>) -> mm_status,
    pub mm_task_share: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        task: i64,
        bytes: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_task_consumer_usage: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        task: i64,
        bytes: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_pool_info: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        pool: mm_pool,
        size: Option<&mut MaybeUninit<i64>>,
        used: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_max_storage: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        bytes: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_page_size:
        extern "C" fn(mm: mm_handle, bytes: Option<&mut MaybeUninit<i64>>) -> mm_status,
    pub mm_metrics:
        extern "C" fn(mm: mm_handle, out: Option<&mut MaybeUninit<mm_figures>>) -> mm_status,
    pub mm_snapshot: extern "C" fn(
        mm: mm_handle,
        format: mm_format,
        text: Option<&mut MaybeUninit<*const c_char>>,
    ) -> mm_status,
    pub mm_describe:
        extern "C" fn(mm: mm_handle, text: Option<&mut MaybeUninit<*const c_char>>) -> mm_status,
    pub mm_explain_task: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        task: i64,
        text: Option<&mut MaybeUninit<*const c_char>>,
    ) -> mm_status,
    pub mm_explain_storage: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        text: Option<&mut MaybeUninit<*const c_char>>,
    ) -> mm_status,
    pub mm_holders: extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        text: Option<&mut MaybeUninit<*const c_char>>,
    ) -> mm_status,
    pub mm_consumer_new: unsafe extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        task: i64,
        name: *const c_char,
        spill: mm_spill_fn,
        user_data: *mut c_void,
        drop: mm_drop_fn,
        out: Option<&mut MaybeUninit<mm_handle>>,
    ) -> mm_status,
    pub mm_owner_new: unsafe extern "C" fn(
        mm: mm_handle,
        mode: mm_mode,
        name: *const c_char,
        out: Option<&mut MaybeUninit<mm_handle>>,
    ) -> mm_status,
    pub mm_consumer_acquire: extern "C" fn(
        consumer: mm_handle,
        bytes: i64,
        grant: mm_grant,
        timeout_ms: i64,
        granted: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_consumer_release: extern "C" fn(consumer: mm_handle, bytes: i64) -> mm_status,
    pub mm_consumer_transfer:
        extern "C" fn(from: mm_handle, to: mm_handle, bytes: i64) -> mm_status,
    pub mm_consumer_usage:
        extern "C" fn(consumer: mm_handle, bytes: Option<&mut MaybeUninit<i64>>) -> mm_status,
    pub mm_consumer_peak:
        extern "C" fn(consumer: mm_handle, bytes: Option<&mut MaybeUninit<i64>>) -> mm_status,
    pub mm_consumer_explain: extern "C" fn(
        consumer: mm_handle,
        text: Option<&mut MaybeUninit<*const c_char>>,
    ) -> mm_status,
    pub mm_consumer_free: extern "C" fn(consumer: mm_handle) -> mm_status,
    pub mm_page_new: extern "C" fn(
        consumer: mm_handle,
        bytes: i64,
        timeout_ms: i64,
        data: Option<&mut MaybeUninit<*mut c_void>>,
        page: Option<&mut MaybeUninit<mm_handle>>,
    ) -> mm_status,
    pub mm_page_free: extern "C" fn(page: mm_handle) -> mm_status,
    pub mm_store_new: unsafe extern "C" fn(
        mm: mm_handle,
        evicted: mm_block_fn,
        user_data: *mut c_void,
        drop: mm_drop_fn,
        out: Option<&mut MaybeUninit<mm_handle>>,
    ) -> mm_status,
    pub mm_store_put: unsafe extern "C" fn(
        store: mm_handle,
        block: u64,
        group: u64,
        data: *const c_void,
        bytes: i64,
    ) -> mm_status,
    pub mm_store_put_object: unsafe extern "C" fn(
        store: mm_handle,
        mode: mm_mode,
        block: u64,
        group: u64,
        object: *mut c_void,
        bytes: i64,
        drop: mm_drop_fn,
    ) -> mm_status,
    pub mm_store_pin: extern "C" fn(
        store: mm_handle,
        block: u64,
        data: Option<&mut MaybeUninit<*const c_void>>,
        bytes: Option<&mut MaybeUninit<i64>>,
        pin: Option<&mut MaybeUninit<mm_handle>>,
    ) -> mm_status,
    pub mm_pin_free: extern "C" fn(pin: mm_handle) -> mm_status,
    pub mm_store_contains: extern "C" fn(store: mm_handle, block: u64) -> mm_status,
    pub mm_store_remove: extern "C" fn(store: mm_handle, block: u64) -> mm_status,
    pub mm_store_free: extern "C" fn(store: mm_handle) -> mm_status,
    pub mm_unroll_new: extern "C" fn(
        store: mm_handle,
        mode: mm_mode,
        block: u64,
        group: u64,
        out: Option<&mut MaybeUninit<mm_handle>>,
    ) -> mm_status,
    pub mm_unroll_append:
        unsafe extern "C" fn(unroll: mm_handle, data: *const c_void, bytes: i64) -> mm_status,
    pub mm_unroll_reserve: extern "C" fn(unroll: mm_handle, bytes: i64) -> mm_status,
    pub mm_unroll_finish: extern "C" fn(unroll: mm_handle) -> mm_status,
    pub mm_unroll_finish_object: unsafe extern "C" fn(
        unroll: mm_handle,
        object: *mut c_void,
        bytes: i64,
        drop: mm_drop_fn,
    ) -> mm_status,
    pub mm_unroll_appended: extern "C" fn(
        unroll: mm_handle,
        data: Option<&mut MaybeUninit<*const c_void>>,
        bytes: Option<&mut MaybeUninit<i64>>,
    ) -> mm_status,
    pub mm_unroll_free: extern "C" fn(unroll: mm_handle) -> mm_status,
}

static API: mm_api = mm_api {
    version: MM_API_VERSION,
    mm_last_error,
    mm_fail,
    mm_new,
    mm_free,
    mm_set_evictor,
    mm_set_task_spiller,
    mm_set_storage_lock,
    mm_set_unmanaged,
    mm_acquire_storage,
    mm_acquire_unroll,
    mm_release_storage,
    mm_release_unroll,
    mm_release_all_storage,
    mm_acquire_execution,
    mm_release_execution,
    mm_release_task,
    mm_end_task,
    mm_cancel_task,
    mm_spill_task,
    mm_task_usage,
    mm_task_share,
    mm_task_consumer_usage,
    mm_pool_info,
    mm_max_storage,
    mm_page_size,
    mm_metrics,
    mm_snapshot,
    mm_describe,
    mm_explain_task,
    mm_explain_storage,
    mm_holders,
    mm_consumer_new,
    mm_owner_new,
    mm_consumer_acquire,
    mm_consumer_release,
    mm_consumer_transfer,
    mm_consumer_usage,
    mm_consumer_peak,
    mm_consumer_explain,
    mm_consumer_free,
    mm_page_new,
    mm_page_free,
    mm_store_new,
    mm_store_put,
    mm_store_put_object,
    mm_store_pin,
    mm_pin_free,
    mm_store_contains,
    mm_store_remove,
    mm_store_free,
    mm_unroll_new,
    mm_unroll_append,
    mm_unroll_reserve,
    mm_unroll_finish,
    mm_unroll_finish_object,
    mm_unroll_appended,
    mm_unroll_free,
};

/// Returns this copy's function table, which lasts as long as the process. Pass MM_API_VERSION.
/// Returns NULL, and sets mm_last_error, if this copy is older than that.
#[unsafe(no_mangle)]
pub extern "C" fn mm_get_api(version: u32) -> Option<&'static mm_api> {
    let status = boundary::guard(|| match version {
        1..=MM_API_VERSION => Ok(()),
        _ => Err(crate::ffi::convert::invalid(
            "version",
            version.into(),
            &format!("at least 1 and at most {MM_API_VERSION}"),
        )),
    });
    (status == MM_OK).then_some(&API)
}
