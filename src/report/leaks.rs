//! What a task still held at its end.

use std::fmt;

use super::Who;
use crate::mode::Mode;
use crate::size::Size;

/// What a task still held at its end. `Display` names each leak on a line of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskReport {
    /// The task's id.
    pub task: i64,
    /// The bytes that its end freed, in both modes.
    pub freed: u64,
    /// Who held them, largest first.
    pub leaks: Vec<Leak>,
}

/// Bytes that one holder had not released.
#[derive(Clone, Debug, PartialEq, Eq)]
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
