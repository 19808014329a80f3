//! The header's types and constants.

use std::ffi::{c_char, c_void};

/// Refers to a manager, consumer, store, pin, unroll or page. 0 is never valid, and a freed handle
/// stays invalid. Each is freed by its own function, also after its manager has been.
pub type mm_handle = u64;

/// 0 or more: an answer. Below 0: misuse or failure, and nothing new is booked.
pub type mm_status = i32;
/// Success. An execution grant may still be short.
pub const MM_OK: mm_status = 0;
/// No room for all the bytes, or no such block.
pub const MM_REFUSED: mm_status = 1;
/// The request had to wait for longer than it may. It holds nothing.
pub const MM_TIMED_OUT: mm_status = 2;
/// The task was cancelled or has ended, its wait was interrupted, or the consumer was freed during
/// the call.
pub const MM_CANCELLED: mm_status = 3;
/// Fewer bytes were held than the call named. Those have been released.
pub const MM_OVER_RELEASED: mm_status = 4;
/// The task holds memory that another cannot do without. It must free everything and start
/// again, so that the other can finish.
pub const MM_STEP_ASIDE: mm_status = 5;
/// A null pointer, a negative size, an unknown mode, or a call that makes no sense now.
pub const MM_INVALID_ARGUMENT: mm_status = -1;
/// A handle is 0, stale, forged, of the wrong kind or from another copy of the library.
pub const MM_INVALID_HANDLE: mm_status = -2;
/// A setting has a value that is not allowed.
pub const MM_INVALID_SETTING: mm_status = -3;
/// The manager, store or unroll that the call needs has been freed or has ended.
pub const MM_CLOSED: mm_status = -4;
/// A callback answered something other than MM_OK, or threw.
pub const MM_CALLBACK_FAILED: mm_status = -5;
/// The ledger granted the bytes, but the system's allocator has none.
pub const MM_OUT_OF_MEMORY: mm_status = -6;
/// One of the documented limits would be passed.
pub const MM_LIMIT_EXCEEDED: mm_status = -7;
/// A fault in memledger. If it left the books half changed, the manager answers this from then on.
pub const MM_INTERNAL_ERROR: mm_status = -8;

/// Where memory lives. Each mode has a ledger of its own.
pub type mm_mode = i32;
/// In the JVM's heap.
pub const MM_ON_HEAP: mm_mode = 0;
/// Outside it.
pub const MM_OFF_HEAP: mm_mode = 1;

/// What memory is for.
pub type mm_pool = i32;
/// Cached blocks, and blocks being unrolled.
pub const MM_STORAGE: mm_pool = 0;
/// The working memory of tasks and owners.
pub const MM_EXECUTION: mm_pool = 1;

/// What a consumer's request accepts.
pub type mm_grant = i32;
/// Whatever can be found, even nothing, as in Spark.
pub const MM_PARTIAL: mm_grant = 0;
/// All of it, or MM_REFUSED and nothing held.
pub const MM_WHOLE: mm_grant = 1;
/// Memory that already exists. It takes what is free and books the rest as an overdraft, and
/// never waits, spills or evicts.
pub const MM_FORCE: mm_grant = 2;
/// All of it, because without it the task fails. Whatever the shares, it takes free bytes, then
/// spills, then evicts even protected blocks, and then waits for other tasks. It ends as MM_WHOLE
/// does, or with MM_STEP_ASIDE.
pub const MM_REQUIRED: mm_grant = 3;

/// Something that a consumer declares about itself.
pub type mm_trait = i32;
/// Its spill callback is safe to call for other tasks' requests. It is asked to give back what its
/// task has borrowed, and to spill for any required request.
pub const MM_SPILLS_FOR_OTHERS: mm_trait = 0;
/// It spills by itself when it is refused. It shares with others of its kind, and leaves room for
/// consumers that cannot spill. It must have no spill callback.
pub const MM_SPILLS_WHEN_REFUSED: mm_trait = 1;
/// Its memory may outlive its task, as a query's result does. At the task's end its bytes stay
/// booked, and from then on it can only release them.
pub const MM_OUTLIVES_TASK: mm_trait = 2;
/// It makes do with less when it is refused, but keeps what it is granted, as a merge of spilled
/// runs does. Such consumers get equal parts of half of what their task may have.
pub const MM_MAKES_DO: mm_trait = 3;

/// The form of a snapshot.
pub type mm_format = i32;
/// Lines with bars, for people.
pub const MM_TEXT: mm_format = 0;
/// One JSON object.
pub const MM_JSON: mm_format = 1;

/// Frees a callback's `user_data`, on any thread. It runs once: when what it was given to has been
/// freed and the last callback has returned. It does not run if the call that was given it fails.
/// May be NULL.
pub type mm_drop_fn = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// Frees `bytes` of storage by calling mm_release_storage on this thread. `block` needs the room,
/// or is 0 when execution does. It may run on several threads at once. Any answer but MM_OK fails
/// the request; freeing too little is no failure.
pub type mm_evict_fn = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        mode: mm_mode,
        block: u64,
        bytes: i64,
    ) -> mm_status,
>;

/// Frees about `bytes` by calling mm_consumer_release on `consumer`. `trigger` is the consumer that
/// asked, or 0 for mm_spill_task. It never runs twice at once. Any answer but MM_OK fails the request.
pub type mm_spill_fn = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        consumer: mm_handle,
        trigger: mm_handle,
        bytes: i64,
    ) -> mm_status,
>;

/// Frees about `bytes` by calling mm_release_execution for `task`. It may run on several threads
/// at once. Any answer but MM_OK fails the request.
pub type mm_task_spill_fn = Option<
    unsafe extern "C" fn(user_data: *mut c_void, mode: mm_mode, task: i64, bytes: i64) -> mm_status,
>;

/// Is shown a block before it is evicted. `data` is its bytes, or the object that the host put,
/// and is valid during the call. Any answer but MM_OK keeps the block and fails the request.
pub type mm_block_fn = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        block: u64,
        data: *const c_void,
        bytes: i64,
    ) -> mm_status,
>;

/// Takes or leaves the host's storage lock.
pub type mm_lock_fn = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// One pool's figures.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct mm_pool_figures {
    /// Its present size.
    pub size: i64,
    /// The bytes in use.
    pub used: i64,
    /// The most seen in use.
    pub peak: i64,
}

/// Every pool's figures, and what has happened since the manager was created. This struct never
/// grows: mm_counter reads the counters that are not in it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct mm_figures {
    /// By mm_mode, then by mm_pool.
    pub pools: [[mm_pool_figures; 2]; 2],
    /// By mm_mode: the forced bytes that do not fit the execution pool.
    pub overdraft: [i64; 2],
    /// Requests that waited.
    pub waits: i64,
    /// The time that they waited.
    pub wait_nanos: i64,
    /// Calls of the evictor.
    pub evictions: i64,
    /// The bytes that they released.
    pub evicted_bytes: i64,
    /// Calls of spill callbacks.
    pub spills: i64,
    /// The bytes that they released.
    pub spilled_bytes: i64,
    /// Execution requests that were granted less than they asked for.
    pub short_grants: i64,
    /// Storage, unroll and whole requests that were refused.
    pub refusals: i64,
    /// Requests that timed out.
    pub time_outs: i64,
}

/// How a task has fared in one mode.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct mm_task_stats {
    /// What it holds, with its consumers.
    pub used: i64,
    /// The most that it has held, to within 3% of the pools' total.
    pub peak: i64,
    /// The most that it has held or asked to hold.
    pub need: i64,
    /// The most that it has held above Spark's share.
    pub borrowed: i64,
    /// The bytes that its consumers' spill callbacks have freed.
    pub spilled_bytes: i64,
    /// The time that its requests have waited.
    pub wait_nanos: i64,
    /// Its requests that got less than they asked for.
    pub shortfalls: i64,
    /// Its required grants, not counting those that fitted at once.
    pub required_grants: i64,
    /// The sum of its consumers' exact peaks, freed consumers included.
    pub consumer_peaks: i64,
    /// 1 if it has been told to step aside, else 0.
    pub stepped_aside: i64,
    /// The limit that bound its latest shortfall, such as "task_share", "task_limit", "pool" or
    /// "protected_storage"; "" if it has had none. The text is a constant.
    pub limit: *const c_char,
    /// Zeros: room for the figures of later versions.
    pub reserved: [i64; 5],
}
