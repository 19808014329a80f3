//! Everything that a call can answer instead of success.

use std::any::Any;

use crate::report::Explanation;
use crate::size::Size;

/// The result of a call into memledger.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A callback's own failure. The caller gets it back as the source of [`Error::Callback`].
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// What a callback answers.
pub type CallbackResult = Result<(), CallbackError>;

/// Why a call did not succeed. Nothing new stays booked after any of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request for all of its bytes or none got none.
    #[error("{0}")]
    Refused(Box<Explanation>),

    /// A request had to wait for longer than it may.
    #[error("{0}")]
    TimedOut(Box<Explanation>),

    /// The task must free everything and start again, so that another can finish.
    #[error("{0}")]
    StepAside(Box<Explanation>),

    /// The task was cancelled or has ended, or the consumer was freed.
    #[error("the request is cancelled: {0}")]
    Cancelled(String),

    /// More was released than was held. What was held has been released.
    #[error("{:#} were released, but only {:#} were held", Size(*asked), Size(*held))]
    OverReleased {
        /// The bytes that the call named.
        asked: u64,
        /// The bytes that it released.
        held: u64,
    },

    /// A setting has a value that is not allowed.
    #[error("{key} is {value:?}; expected {expected}")]
    Setting {
        /// The setting's key.
        key: &'static str,
        /// Its value.
        value: String,
        /// What is allowed.
        expected: String,
    },

    /// An argument makes no sense, or not in the present state.
    #[error("{0}")]
    InvalidArgument(String),

    /// A C or Java handle is null, stale, forged, foreign or of the wrong kind.
    #[error("{0}")]
    InvalidHandle(String),

    /// The manager, store or unroll that the call needs is closed.
    #[error("the {0} is closed")]
    Closed(&'static str),

    /// A callback failed or panicked.
    #[error("the {callback} failed: {source}")]
    Callback {
        /// Which callback.
        callback: &'static str,
        /// Its own error.
        source: CallbackError,
    },

    /// The ledger granted the bytes, but the system's allocator has none.
    #[error("the system could not allocate {:#}", Size(*.0))]
    OutOfMemory(u64),

    /// One of the [`limits`](crate::limits) would be passed.
    #[error("{what} would pass the limit of {limit}")]
    LimitExceeded {
        /// What is counted.
        what: &'static str,
        /// The most that is allowed.
        limit: u64,
    },

    /// Code panicked, and a boundary caught it. A manager that panicked under its lock answers
    /// this from then on.
    #[error("panic: {0}")]
    Panic(String),
}

impl Error {
    /// Keeps a caught panic's message.
    pub(crate) fn from_panic(panic: Box<dyn Any + Send>) -> Error {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Error::Panic(text.unwrap_or("no message").to_owned())
    }

    /// The answer to a release of `asked` bytes by a holder of `held`.
    pub(crate) fn check_release(asked: u64, held: u64) -> Result<()> {
        if asked > held {
            return Err(Error::OverReleased { asked, held });
        }
        Ok(())
    }

    /// Fails if `count` is past `limit`.
    pub(crate) fn check_limit(what: &'static str, count: u64, limit: u64) -> Result<()> {
        if count > limit {
            return Err(Error::LimitExceeded { what, limit });
        }
        Ok(())
    }
}
