//! Why a request got less than it asked for.

use std::fmt;

use super::Who;
use crate::mode::Mode;
use crate::size::Size;

/// Why a request got less than it asked for. `Display` gives a few lines for an operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// Who asked.
    pub who: Who,
    /// In which mode.
    pub mode: Mode,
    /// The bytes asked for.
    pub asked: u64,
    /// The bytes that could be found. They were granted only if the outcome is short.
    pub found: u64,
    /// How the request ended.
    pub outcome: Outcome,
    /// The limit that bound, and the pools at that moment.
    pub pressure: Pressure,
    /// Who holds execution memory. In an error they are those of
    /// the moment of failure; in an explanation asked for later, those of that later moment.
    pub holders: Holders,
    /// Who was asked to spill, in order.
    pub spills: Vec<SpillRecord>,
}

/// How a request that fell short ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was granted what could be found.
    Short,
    /// It wanted all or nothing.
    Refused,
    /// It would have had to wait for longer than it may.
    TimedOut,
}

/// The limit that bound a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The task holds its fair share.
    TaskShare {
        /// What the task holds.
        held: u64,
        /// The most that it may hold.
        share: u64,
        /// What the tasks have to share.
        shared: u64,
        /// The number of active tasks.
        tasks: u64,
    },
    /// The pool has no more.
    Pool,
    /// Blocks within the protected region hold the rest, and execution may not evict them.
    ProtectedStorage,
    /// Blocks hold the rest, and too few of them were evicted.
    UnevictedStorage,
    /// Forced grants have booked more than there is.
    Overdraft {
        /// By how much.
        bytes: u64,
    },
}

/// One mode's memory when a request fell short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pressure {
    /// The limit that bound.
    pub limit: Limit,
    /// Both pools together.
    pub total: u64,
    /// What storage held.
    pub storage_used: u64,
    /// The size of the protected storage region.
    pub storage_region: u64,
    /// What execution held.
    pub execution_used: u64,
    /// The part of it that owners held.
    pub owners_used: u64,
    /// The unmanaged memory that the host reported.
    pub unmanaged: u64,
}

/// The largest holders of one mode's execution memory. `Display` gives a line for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holders {
    /// Largest first.
    pub largest: Vec<Holder>,
    /// How many smaller ones are left out.
    pub others: usize,
}

/// A holder of execution memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Who it is.
    pub who: Who,
    /// What it holds.
    pub bytes: u64,
    /// The most that it has held.
    pub peak: u64,
    /// Whether it has a spill callback.
    pub can_spill: bool,
}

/// What one request got from asking one holder to spill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpillRecord {
    /// Who was asked.
    pub who: Who,
    /// The bytes asked for in the first call.
    pub asked: u64,
    /// The bytes freed in all calls.
    pub freed: u64,
    /// How often its callback ran.
    pub calls: u32,
    /// Whether it was passed over because it was already spilling.
    pub busy: bool,
}

impl Explanation {
    /// The most holders, and the most spills, that the text lists.
    pub(crate) const LISTED: usize = 5;
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (asked, found) = (Size(self.asked), Size(self.found));
        write!(f, "{} asked for {asked:#} {} and ", self.who, self.mode)?;
        match self.outcome {
            Outcome::Short => writeln!(f, "was granted {found:#}."),
            Outcome::Refused => writeln!(f, "was refused: {found:#} could be found."),
            Outcome::TimedOut => writeln!(f, "timed out waiting for other tasks to release."),
        }?;
        writeln!(f, "{}", self.pressure)?;

        write!(f, "{}", self.holders)?;
        if !self.spills.is_empty() {
            let listed = self.spills.len().min(Self::LISTED);
            writeln!(f, "Asked to spill:")?;
            write_list(f, &self.spills[..listed], self.spills.len() - listed)?;
        }

        let larger = match self.mode {
            Mode::OnHeap => "a larger heap",
            Mode::OffHeap => "a larger spark.memory.offHeap.size",
        };
        let remedy = match self.pressure.limit {
            Limit::TaskShare { .. } => "fewer tasks at once, letting the task's holders spill",
            Limit::Pool => "smaller requests, letting the largest holders spill",
            Limit::ProtectedStorage => "caching less, a lower spark.memory.storageFraction",
            Limit::UnevictedStorage => "caching less, keeping fewer blocks pinned",
            Limit::Overdraft { .. } => "releasing the forced bytes",
        };
        write!(f, "What helps: {remedy}, or {larger}.")
    }
}

fn write_list(f: &mut fmt::Formatter<'_>, items: &[impl fmt::Display], more: usize) -> fmt::Result {
    items.iter().try_for_each(|item| writeln!(f, "  {item}"))?;
    if more > 0 {
        writeln!(f, "  and {more} more")?;
    }
    Ok(())
}

impl fmt::Display for Pressure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.limit {
            Limit::TaskShare { held, share, shared, tasks } => writeln!(
                f,
                "Limit: the task's share. It holds {} of its {} share ({} / {tasks} tasks).",
                Size(held),
                Size(share),
                Size(shared),
            ),
            Limit::Pool => writeln!(f, "Limit: the pool, which has no more to give."),
            Limit::ProtectedStorage => writeln!(
                f,
                "Limit: the protected storage region of {}, whose blocks tasks cannot evict.",
                Size(self.storage_region),
            ),
            Limit::UnevictedStorage => {
                writeln!(f, "Limit: the pool, whose storage could not be evicted.")
            }
            Limit::Overdraft { bytes } => writeln!(
                f,
                "Limit: an overdraft. Forced grants are {} over the limit.",
                Size(bytes),
            ),
        }?;
        write!(f, "Of {}, execution holds {}", Size(self.total), Size(self.execution_used))?;
        if self.owners_used > 0 {
            write!(f, " ({} outside any task)", Size(self.owners_used))?;
        }
        let free = self.total.saturating_sub(self.storage_used + self.execution_used);
        write!(f, " and storage {}; {} are free", Size(self.storage_used), Size(free))?;
        if self.unmanaged > 0 {
            write!(f, ", less {} of unmanaged memory", Size(self.unmanaged))?;
        }
        write!(f, ".")
    }
}

impl fmt::Display for Holders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.largest.is_empty() {
            writeln!(f, "Largest holders:")?;
        }
        write_list(f, &self.largest, self.others)
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, peak {}", self.who, Size(self.bytes), Size(self.peak))?;
        if !self.can_spill && matches!(self.who, Who::Consumer { .. }) {
            write!(f, ", cannot spill")?;
        }
        Ok(())
    }
}

impl fmt::Display for SpillRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: asked for {}, freed {}", self.who, Size(self.asked), Size(self.freed))?;
        if self.calls > 1 {
            write!(f, " in {} calls", self.calls)?;
        }
        if self.busy {
            write!(f, ", busy with another spill")?;
        }
        Ok(())
    }
}
