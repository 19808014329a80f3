//! Why a request got less than it asked for.

use std::fmt;
use std::sync::Arc;

use super::pressure::Pressure;
use super::who::Who;
use crate::mode::Mode;
use crate::process::ProcessMemory;
use crate::size::Size;

/// Why a request got less than it asked for, as things stood at that moment. `Display` gives a
/// few lines for an operator.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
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
    /// The limit that bound, and the pools.
    pub pressure: Pressure,
    /// Who held execution memory.
    pub holders: Holders,
    /// The first holders that were asked to spill, in order.
    pub spills: Vec<SpillRecord>,
    /// How many more were asked.
    pub other_spills: usize,
    /// A remark on the settings, such as a misspelt key that left the pool empty.
    pub hint: Option<Arc<str>>,
    /// The latest reading of the whole process, if it has `spark.memledger.processLimit` or holds
    /// more than half of its cgroup's limit.
    pub process: Option<ProcessMemory>,
}

/// How a request that fell short ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was granted what could be found.
    Short,
    /// It wanted all or nothing.
    Refused,
    /// It would have had to wait for longer than it may.
    TimedOut,
    /// Its task has to free everything and start again, so that another can finish.
    SteppedAside,
}

/// The largest holders of one mode's execution memory. `Display` gives a line for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holders {
    /// Largest first.
    pub largest: Vec<Holder>,
    /// How many smaller ones are left out.
    pub others: usize,
}

/// A holder of execution memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// Who it is.
    pub who: Who,
    /// What it holds.
    pub bytes: u64,
    /// The most that it has held.
    pub peak: u64,
    /// Whether it has a spill callback, or spills when it is refused.
    pub can_spill: bool,
}

/// What one request got from asking one holder to spill.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// The most holders, and the most spills, that an explanation lists.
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
            Outcome::SteppedAside => writeln!(
                f,
                "must step aside: its task is to free everything and start again, so that \
                 another can finish."
            ),
        }?;
        write!(f, "{}\n{}", self.pressure, self.holders)?;
        if !self.spills.is_empty() {
            writeln!(f, "Asked to spill:")?;
            write_list(f, &self.spills, self.other_spills)?;
        }
        if let Some(process) = &self.process {
            writeln!(f, "In all, {process}.")?;
        }
        if let Some(hint) = &self.hint {
            writeln!(f, "{hint}")?;
        }
        let unspillable = |holder: &Holder| {
            !holder.can_spill
                && matches!(holder.who, Who::Consumer { .. })
                && holder.who.task() == self.who.task()
        };
        let could_spill = self.holders.largest.iter().any(unspillable);
        let missing = self.asked.saturating_sub(self.found);
        let remedies = self.pressure.remedies(&self.who, self.mode, missing, could_spill);
        match remedies.split_last() {
            Some((last, [])) => write!(f, "What helps: {last}."),
            Some((last, first)) => write!(f, "What helps: {}, or {last}.", first.join(", ")),
            None => Ok(()),
        }
    }
}

fn write_list(f: &mut fmt::Formatter<'_>, items: &[impl fmt::Display], more: usize) -> fmt::Result {
    items.iter().try_for_each(|item| writeln!(f, "  {item}"))?;
    if more > 0 {
        writeln!(f, "  and {more} more")?;
    }
    Ok(())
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
