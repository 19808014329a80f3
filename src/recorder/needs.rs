//! What the tasks of a stage needed, as a histogram whose size does not grow with their number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::add;

/// A need is rounded down to this many binary digits, which loses less than 1/16 of it.
const DIGITS: u32 = 5;

/// How many tasks had each rounded need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Needs(BTreeMap<u64, u64>);

impl Needs {
    pub fn note(&mut self, need: u64) {
        add(self.0.entry(rounded(need)).or_default(), 1);
    }

    /// A need that [`Needs::note`] cannot have written.
    pub fn unrounded(&self) -> Option<u64> {
        self.0.keys().copied().find(|need| rounded(*need) != *need)
    }

    pub fn merge(&mut self, other: &Needs) {
        other.0.iter().for_each(|(need, tasks)| add(self.0.entry(*need).or_default(), *tasks));
    }

    pub fn count(&self) -> u64 {
        self.0.values().fold(0, |count, tasks| tasks.saturating_add(count))
    }

    /// Of an even number of needs, the lower of the two in the middle.
    pub fn median(&self) -> Option<u64> {
        let (half, mut seen) = (self.count().div_ceil(2), 0);
        self.0.iter().find_map(|(need, tasks)| {
            add(&mut seen, *tasks);
            (seen >= half).then_some(*need)
        })
    }

    /// Each need with its number of tasks, largest first.
    pub fn descending(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().rev().map(|(need, tasks)| (*need, *tasks))
    }
}

fn rounded(need: u64) -> u64 {
    let dropped = (u64::BITS - need.leading_zeros()).saturating_sub(DIGITS);
    need >> dropped << dropped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_within_a_sixteenth_however_many_tasks_there_are() {
        let mut needs = Needs::default();
        (1..=100_000).for_each(|need| needs.note(need));
        assert_eq!(needs.median(), Some(49_152));
        assert!(needs.0.len() < 250);
    }
}
