//! How a task has fared, and what it still held at its end.

use std::fmt;

use super::pressure::Limit;
use super::who::Who;
use crate::mode::Mode;
use crate::size::Size;

/// What a task still held at its end. `Display` names each leak on a line of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskReport {
    /// The task's id.
    pub task: i64,
    /// The bytes that its end freed, in both modes.
    pub freed: u64,
    /// Who held them, largest first.
    pub leaks: Vec<Leak>,
    /// How it fared in each mode, in the order of [`Mode::ALL`].
    pub figures: [TaskFigures; 2],
}

/// How a task has fared in one mode. A task that its host has not opened is forgotten, with these
/// figures, whenever it has neither bytes nor consumers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskFigures {
    /// What it holds, with its consumers. In a [`TaskReport`], what its end freed.
    pub used: u64,
    /// The most that it has held, to within 3% of the pools' total.
    pub peak: u64,
    /// The most that it has held or asked to hold. After a shortfall its true need may be larger.
    pub need: u64,
    /// The most that it is known to have held above Spark's share.
    pub borrowed: u64,
    /// The bytes that its consumers' spill callbacks have freed.
    pub spilled_bytes: u64,
    /// The time that its requests have waited, in nanoseconds.
    pub wait_nanos: u64,
    /// Its requests that got less than they asked for.
    pub shortfalls: u64,
    /// Its required requests that were granted, not counting those that fitted at once.
    pub required_grants: u64,
    /// The sum of its consumers' exact peaks, freed consumers included.
    pub consumer_peaks: u64,
    /// Whether it has been told to step aside.
    pub stepped_aside: bool,
    /// Whether it was refused because it could not, where another task would have stepped aside.
    pub could_not_step_aside: bool,
    /// The limit that bound its latest shortfall.
    pub limit: Option<Limit>,
}

/// Bytes that one holder had not released.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leak {
    /// A consumer, or the task itself.
    pub who: Who,
    /// The bytes' mode.
    pub mode: Mode,
    /// How many.
    pub bytes: u64,
    /// The most that the holder had held.
    pub peak: u64,
    /// How many pages it had not freed.
    pub pages: usize,
}

impl fmt::Display for TaskReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} ended holding {:#}", self.task, Size(self.freed))?;
        for leak in &self.leaks {
            let (bytes, peak) = (Size(leak.bytes), Size(leak.peak));
            write!(f, "\n  {}: {bytes:#} {}, peak {peak}", leak.who, leak.mode)?;
            match leak.pages {
                0 => {}
                1 => write!(f, ", 1 page")?,
                pages => write!(f, ", {pages} pages")?,
            }
        }
        Ok(())
    }
}
