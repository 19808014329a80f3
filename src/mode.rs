//! The choices that callers name: pools, policies, kinds of grant and consumers' traits.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::Serialize;

/// Where memory lives. Each mode has pools of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// In the JVM's heap.
    OnHeap,
    /// Outside it.
    OffHeap,
}

impl Mode {
    /// Both modes, on-heap first.
    pub const ALL: [Mode; 2] = [Mode::OnHeap, Mode::OffHeap];
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Mode::OnHeap => "on-heap",
            Mode::OffHeap => "off-heap",
        })
    }
}

/// One value for each mode.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PerMode<T>([T; 2]);

impl<T> PerMode<T> {
    pub fn new(value: impl FnMut(Mode) -> T) -> PerMode<T> {
        PerMode(Mode::ALL.map(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    pub fn each_mut(&mut self) -> [&mut T; 2] {
        self.0.each_mut()
    }
}

impl<T> Index<Mode> for PerMode<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, mode: Mode) -> &T {
        &self.0[mode as usize]
    }
}

impl<T> IndexMut<Mode> for PerMode<T> {
    #[inline(always)]
    fn index_mut(&mut self, mode: Mode) -> &mut T {
        &mut self.0[mode as usize]
    }
}

/// What memory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pool {
    /// Cached blocks, and blocks being unrolled.
    Storage,
    /// The working memory of tasks, and of owners that are no task.
    Execution,
}

/// How storage and execution share a mode's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// Each borrows what the other leaves free, and execution evicts down to a protected region.
    Unified,
    /// Each has a fixed region, as in Spark before 1.6.
    Static,
}

/// How tasks share the execution memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sharing {
    /// Each of N active tasks may hold 1/N, whatever the others use.
    Spark,
    /// A task may also borrow what the others do not use.
    Elastic,
}

/// What a request for execution memory accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grant {
    /// Whatever can be found, even nothing, as in Spark.
    Partial,
    /// All of it, or [`Error::Refused`](crate::Error::Refused) and nothing held.
    Whole,
    /// Memory that already exists. It takes what is free and books the rest as an overdraft,
    /// and never waits, spills or evicts.
    Force,
    /// All of it, because without it the task fails. Whatever the shares, it takes free bytes,
    /// then spills, then evicts even protected blocks, and then waits for other tasks. The answer
    /// may be [`Error::StepAside`](crate::Error::StepAside).
    Required,
}

/// Something that a consumer declares about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trait {
    /// Its spill callback is safe to call for other tasks' requests. It is asked to give back what
    /// its task has borrowed, and to spill for any required request.
    SpillsForOthers,
    /// It spills by itself when it is refused. It shares with others of its kind, and leaves room
    /// for consumers that cannot spill.
    SpillsWhenRefused,
    /// Its memory may outlive its task, as a query's result does. At the task's end its bytes
    /// stay booked, to an owner that is named after it and can only release.
    OutlivesTask,
    /// It makes do with less when it is refused, but keeps what it is granted, as a merge of
    /// spilled runs does. Such consumers get equal parts of half of what their task may have.
    MakesDo,
}
