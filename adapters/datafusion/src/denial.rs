//! The ledger's answers, and the errors that DataFusion sees for them.

use datafusion_common::{DataFusionError, Result};

/// Why a request was not granted.
pub(crate) enum Denial {
    /// There is no memory for it.
    Refused(String),
    /// There might have been, had it waited for longer.
    TimedOut(String),
    /// Its query must give up its memory, so that another can finish.
    SteppedAside(String),
    /// The task or the manager has ended, or a callback failed.
    Failed(DataFusionError),
}

pub(crate) type Answer = Result<(), Denial>;

impl From<Denial> for DataFusionError {
    fn from(denial: Denial) -> DataFusionError {
        match denial {
            Denial::Refused(why) | Denial::TimedOut(why) | Denial::SteppedAside(why) => {
                Self::ResourcesExhausted(why)
            }
            Denial::Failed(error) => error,
        }
    }
}

pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
