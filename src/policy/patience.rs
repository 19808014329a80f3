//! How long a request waits before each remedy, and whose bytes it then needs.

use std::time::Duration;

/// The times that follow from `spark.memledger.requiredWaitTimeout`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    /// A wait ends once the tasks that ran when it began have released nothing for this long.
    pub time_out: Duration,
}

impl Patience {
    /// After this long a request is overdue, and may pass older waiters. See `bounds`.
    pub const OVERDUE: Duration = Duration::from_secs(1);

    /// For this long a required request hopes that its own task's spillers will be refused, and
    /// spill. They may be on its own thread, and then never do.
    pub const HOPE: Duration = Duration::from_secs(2);

    /// A task that has made no request for this long is no longer expected to grow again.
    pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);

    /// Memory stops being scarce once no task has grown by required requests for this long.
    pub const SCARCITY: Duration = Duration::from_secs(10);

    /// After how long without a request a task has stopped growing, if it has grown again
    /// after `longest_pause` before.
    pub fn before_growth_ends(longest_pause: Duration) -> Duration {
        (2 * longest_pause).max(Duration::from_secs(2))
    }

    /// How long a waiter leaves a task alone that had run for `run` when the wait began. Restarting
    /// it then loses no more time than waiting has.
    pub fn before_restart(self, run: Duration) -> Duration {
        run.max(Duration::from_secs(10)).min(self.time_out)
    }

    /// A waiter that has seen no release for this long keeps no bytes from younger tasks any more.
    /// Those in its way may be waiting for them, outside the ledger.
    pub fn before_yielding(self) -> Duration {
        self.time_out / 2
    }

    /// How long a request that has waited for `waited` sleeps before it tries again. Nobody tells
    /// the ledger when a host's block is unpinned, or when a borrower becomes able to spill.
    pub fn before_retry(waited: Duration) -> Duration {
        (waited / 8).clamp(Duration::from_millis(20), Duration::from_secs(5))
    }
}

/// The first of the `holders` that together free `lacking` bytes, without any that the others make
/// needless. `None` if all of them are too few.
pub(crate) fn needed<T: Copy>(holders: &[(T, u64)], lacking: u64) -> Option<Vec<T>> {
    let mut freed = 0;
    let last = holders.iter().position(|(_, held)| {
        freed += held;
        freed >= lacking
    })?;
    let mut chosen = Vec::new();
    for &(holder, held) in holders[..=last].iter().rev() {
        match freed - held >= lacking {
            true => freed -= held,
            false => chosen.push(holder),
        }
    }
    Some(chosen)
}
