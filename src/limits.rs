//! The limits past which a call answers [`Error::LimitExceeded`](crate::Error::LimitExceeded).

/// The most bytes in a settings text, or in all keys and values together.
pub const MAX_SETTINGS_BYTES: usize = 4 << 20;

/// The most UTF-8 bytes in the name of a consumer or an owner.
pub const MAX_NAME_BYTES: usize = 4096;

/// The most live C and Java handles in a process.
pub const MAX_HANDLES: usize = 1 << 22;

/// The most callbacks that may run inside one another on one thread.
pub const MAX_CALLBACK_DEPTH: u32 = 32;

/// The largest pool, and the most bytes booked in one: what C's and Java's sizes can hold.
pub const MAX_BYTES: u64 = i64::MAX as u64;

/// The most tasks that were cancelled or interrupted while they held nothing, and have not been
/// released since. Those whose ids differ only in their lowest six bits may count as one.
pub const MAX_STOPPED_TASKS: usize = 1 << 20;

/// Of tasks that were retired, at least this many of the latest are remembered by their ids.
/// Passing it is no error.
pub const REMEMBERED_TASKS: usize = 8192;

/// The most tasks of one manager that have a label and have not ended.
pub const MAX_LABELLED_TASKS: usize = 1 << 18;
