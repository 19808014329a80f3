//! Who holds memory, and what a report calls it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A holder of execution memory, as a user knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Holder {
    pub name: Option<Arc<str>>,
    pub task: Option<i64>,
    pub stage: Option<u32>,
    pub partition: Option<u32>,
}

impl Holder {
    /// The name that it shares with the same operator in the other tasks of its stage.
    pub fn group(&self) -> String {
        match (&self.name, self.stage) {
            (Some(name), Some(stage)) => format!("{name}, stage {stage}"),
            (Some(name), None) => name.to_string(),
            (None, Some(stage)) => format!("tasks of stage {stage}"),
            (None, None) => self.to_string(),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, self.task) {
            (Some(name), Some(task)) => write!(f, "{name} of task {task}"),
            (Some(name), None) => write!(f, "{name}"),
            (None, Some(task)) => write!(f, "task {task}"),
            (None, None) => write!(f, "a block"),
        }?;
        if let (Some(stage), Some(partition)) = (self.stage, self.partition) {
            write!(f, " (stage {stage}, partition {partition})")?;
        }
        Ok(())
    }
}
