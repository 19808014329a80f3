//! Who held how much over time, what went wrong, and what to change.
//!
//! Every manager records itself, unless `spark.memledger.recorder` is false. The fast path takes no
//! part: a background thread samples the holders, and events come from the slow path.
//!
//! ```
//! use memledger::recorder::{Cause, TaskLabel};
//! use memledger::{Config, Manager, Mode};
//!
//! let manager = Manager::new(Config::from_conf("spark.memory.offHeap.size 64m", 0, 1)?);
//! manager.label_task(7, TaskLabel::new(4, 0, 2).description("nightly join"))?;
//! manager.acquire_execution(Mode::OffHeap, 7, 100 << 20, None)?;
//! manager.note_spill(Mode::OffHeap, 7, "sort", 64 << 20)?;
//! manager.release_task(7)?;
//!
//! let recording = manager.recording("nightly")?;
//! assert_eq!(recording.findings()[0].cause, Cause::TooFewPartitions);
//! assert!(recording.html().contains("Stage 4 spilled 64 MiB"));
//! # Ok::<(), memledger::Error>(())
//! ```

// A ledger writes to its `journal`. The manager moves both journals' `history` to its `archive`,
// from which a `recording` is made, here or on a driver. `findings`, `page` and `trace` read that.
mod archive;
mod cache;
mod failure;
mod findings;
mod history;
mod holder;
mod journal;
mod labels;
mod needs;
mod notebook;
mod page;
mod recording;
mod series;
mod stage;
mod tally;
mod trace;
mod update;

pub(crate) use archive::{Archive, Lately};
pub use failure::Fault;
pub use findings::{Cause, Finding, Remedy, Severity};
pub(crate) use history::Incident;
pub(crate) use journal::{Journal, Moment};
pub use labels::{Operator, TaskLabel};
pub use recording::Recording;
pub(crate) use stage::Room;
pub use update::MAX_UPDATE_BYTES;

/// Adds without overflow: a sum of byte counts has no upper limit.
fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}
