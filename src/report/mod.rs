//! What the ledger tells about itself: plain values, and their text.
//!
//! Names are printed quoted and escaped, so that they stay text whatever they contain.

mod explanation;
mod leaks;
mod snapshot;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

pub use explanation::{Explanation, Holder, Holders, Limit, Outcome, Pressure, SpillRecord};
pub use leaks::{Leak, TaskReport};
pub use snapshot::{
    ConsumerSnapshot, Counters, Metrics, ModeMetrics, ModeSnapshot, PoolInfo, Snapshot,
    TaskSnapshot, WaiterSnapshot,
};

/// Whoever asks for memory or holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Who {
    /// A task, for the bytes that it books through no consumer.
    Task {
        /// The task's id.
        task: i64,
    },
    /// A task's consumer.
    Consumer {
        /// Its name.
        name: Arc<str>,
        /// Its task's id.
        task: i64,
    },
    /// An owner that is no task.
    Owner {
        /// Its name.
        name: Arc<str>,
    },
    /// A block that needs storage.
    Block {
        /// The block's id.
        block: u64,
    },
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Who::Task { task } => write!(f, "task {task}"),
            Who::Consumer { name, task } => write!(f, "consumer {name:?} of task {task}"),
            Who::Owner { name } => write!(f, "owner {name:?}"),
            Who::Block { block } => write!(f, "block {block}"),
        }
    }
}
