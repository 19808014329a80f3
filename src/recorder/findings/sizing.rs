//! The arithmetic behind the advice: how large a pool, or how many partitions, a stage needs.
//!
//! Example: 4 slots under Spark's sharing, and a largest task that held 20 MiB and spilled 80.
//! Its need is 100 MiB, or 150 with headroom. Each task gets a quarter, so the pool must be 600
//! MiB, rounded up to 640.

use super::Remedy;
use crate::mode::Mode;
use crate::recorder::stage::{Room, Stage};

pub(super) const MIB: f64 = (1 << 20) as f64;

/// An operator that never spills needs more than its spills add up to, because it doubles its
/// arrays while it still holds the old ones.
const HEADROOM: f64 = 1.5;

/// The guess for a need that is only known to be larger than some figure.
const UNKNOWN_HEADROOM: f64 = 2.0;

/// Ends a remedy whose size rests on that guess.
pub(super) const FIRST_TRY: &str = ", as a first try: the full need is unknown.";

/// Spark's default for the part of the heap that its pools get.
const HEAP_FRACTION: f64 = 0.6;

fn headroom(stage: &Stage) -> f64 {
    if stage.culprit().needs_more { UNKNOWN_HEADROOM } else { HEADROOM }
}

/// The size of both pools together at which the stage's tasks get what they need.
pub(super) fn pool_for(stage: &Stage) -> f64 {
    let task = stage.culprit();
    let (need, slots) = (task.need as f64, task.room.slots.max(1));
    let at_once = slots.min(stage.tasks.max(stage.partitions.into()).max(1));
    // An engine that refuses by itself, as Comet does, keeps to Spark's share under any sharing.
    let refused_by_engine = stage.failures > 0 && stage.limit().is_none();
    let execution = if !task.room.elastic || refused_by_engine {
        need * at_once as f64
    } else if stage.failures > 0 && task.cannot_spill {
        // It waits for the others to finish, so it only has to fit alone.
        need
    } else {
        // The others that run beside it hold what they need, and an idle slot is kept a floor.
        // A task that did not finish may be as large as the largest.
        let unfinished = (task.need, stage.tasks.saturating_sub(stage.needs.count()));
        let needs = || [unfinished].into_iter().chain(stage.needs.descending());
        let beside = sum_of_first(needs(), at_once) - sum_of_first(needs(), 1);
        let floors = (slots - 1) as f64 / (2.0 * slots as f64);
        let idle = if beside * 2.0 < need * (slots - 1) as f64 { floors } else { 0.0 };
        ((need + beside) / (1.0 - idle)).min(need * slots as f64)
    };
    let execution = execution * headroom(stage) + task.room.owners as f64;
    beside_cache(execution, &task.room).max(task.room.size as f64 * 1.25)
}

/// What the first `tasks` need together, given each need with its number of tasks.
fn sum_of_first(needs: impl Iterator<Item = (u64, u64)>, mut tasks: u64) -> f64 {
    let part = |(need, count): (u64, u64)| {
        let taken = count.min(tasks);
        tasks -= taken;
        need as f64 * taken as f64
    };
    needs.map(part).sum()
}

/// A cache that fills its protected region would fill a larger one too.
fn beside_cache(execution: f64, room: &Room) -> f64 {
    if room.cached > 0 && room.cached >= room.region / 4 * 3 {
        execution / (1.0 - room.region as f64 / room.size.max(1) as f64).max(0.1)
    } else {
        execution + room.cached as f64
    }
}

/// The partitions at which every task fits its share, if the rows divide evenly among them.
pub(super) fn partitions_for(stage: &Stage) -> u64 {
    let task = stage.culprit();
    let parts = task.need as f64 * headroom(stage) / task.room.share().max(1) as f64;
    (parts.ceil().max(2.0) * f64::from(stage.partitions)) as u64
}

/// A size as Spark's settings take it, rounded up to four binary digits.
pub(super) fn setting(bytes: f64) -> String {
    let mebibytes = (bytes / MIB).ceil().clamp(1.0, (1u64 << 43) as f64) as u64;
    let rounded = mebibytes.next_multiple_of(1 << mebibytes.ilog2().saturating_sub(3));
    match rounded % 1024 {
        0 => format!("{}g", rounded / 1024),
        _ => format!("{rounded}m"),
    }
}

/// The setting for the heap of an executor. In local mode the driver is the only one.
pub(super) fn heap_key(executor: Option<&str>) -> &'static str {
    if executor == Some("driver") { "spark.driver.memory" } else { "spark.executor.memory" }
}

/// Changes a mode's pools on `executor` from `size` to `wanted` bytes. `words` end the sentence.
pub(super) fn resize(
    mode: Mode,
    executor: Option<&str>,
    size: u64,
    wanted: f64,
    words: &str,
) -> Remedy {
    if mode == Mode::OffHeap {
        return Remedy::set("spark.memory.offHeap.size", setting(wanted), words);
    }
    let (key, change) = (heap_key(executor), (wanted - size as f64) / HEAP_FRACTION);
    let change = match change > 0.0 {
        true => format!("Raise {key} by {}", setting(change)),
        // Rounding a decrease up could take the whole heap away.
        false => format!("Lower {key} by {}m", (-change / MIB).floor()),
    };
    Remedy::advise(format!("{change}, for a pool of {}{words}", setting(wanted)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_rounded_up_by_an_eighth_at_most() {
        let settings = [0.1, 15.0, 417.0, 600.0, 2000.0].map(|size| setting(size * MIB));
        assert_eq!(settings, ["1m", "15m", "448m", "640m", "2g"]);
    }
}
