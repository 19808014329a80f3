//! Why a stage failed, spilled or fell short. A stage gets one finding at most.

use std::time::Duration;

use super::sizing::{self, MIB};
use super::{Cause, Finding, Remedy, Severity, counted};
use crate::mode::Mode;
use crate::recorder::stage::{PROCESS_LIMIT, Stage, TASK_LIMIT, Task};
use crate::size::Size;

/// A task that needs this many times the median is skewed.
const SKEW: f64 = 3.0;

/// Beyond this many partitions, or below this share, dividing a stage further does not pay.
const MOST_PARTITIONS: u64 = 20_000;
const LEAST_SHARE: f64 = 4.0 * MIB;

/// Spills are tiny if there are this many, and each frees less than this part of a task's share.
const MANY_SPILLS: u64 = 20;
const TINY_PART: u64 = 16;

pub(super) fn finding(mode: Mode, stage: &Stage) -> Option<Finding> {
    let cause = cause(stage)?;
    Some(Finding {
        cause,
        severity: match (stage.failures, stage.spills) {
            (1.., _) => Severity::Failure,
            (0, 1..) => Severity::Warning,
            (0, 0) => Severity::Note,
        },
        mode: Some(mode),
        stage: stage.id,
        headline: headline(cause, stage),
        evidence: evidence(mode, stage),
        remedies: remedies(cause, mode, stage),
    })
}

fn cause(stage: &Stage) -> Option<Cause> {
    let room = stage.culprit().room;
    let share = room.share();
    let divisible = stage.partitions > 0
        && share as f64 >= LEAST_SHARE
        && sizing::partitions_for(stage) <= MOST_PARTITIONS;
    Some(match &stage.first_failure {
        Some(failure) if failure.of_heap => Cause::HeapExhausted,
        None if stage.spills == 0 && stage.short_tasks == 0 => return None,
        None if stage.short_tasks == 0 => Cause::SpillThreshold,
        _ if stage.limit() == Some(PROCESS_LIMIT) => Cause::ContainerFull,
        _ if stage.limit() == Some(TASK_LIMIT) => Cause::TaskLimit,
        _ if room.owners > 0 && room.owners >= room.size / 2 => Cause::HeldByOwners,
        None if stage.spills >= MANY_SPILLS
            && stage.spilled_bytes / stage.spills < share / TINY_PART =>
        {
            Cause::TinySpills
        }
        _ if stage.id.is_some() && times_the_median(stage) >= SKEW => Cause::Skew,
        _ if divisible => Cause::TooFewPartitions,
        _ => Cause::TooLittleMemory,
    })
}

fn times_the_median(stage: &Stage) -> f64 {
    let median = stage.needs.median().filter(|_| stage.needs.count() >= 2);
    median.map_or(1.0, |median| stage.culprit().need as f64 / median.max(1) as f64)
}

fn task_name(task: &Task) -> String {
    task.holder.task.map_or("a task".to_owned(), |id| format!("task {id}"))
}

fn headline(cause: Cause, stage: &Stage) -> String {
    let (name, task) = (stage.name(), stage.culprit());
    let (who, spilled) = (task_name(task), Size(stage.spilled_bytes));
    let outcome = match (stage.failures, stage.spills) {
        (1.., _) => "ran out of memory".to_owned(),
        (0, 1..) => format!("spilled {spilled}"),
        (0, 0) => "fell short".to_owned(),
    };
    let bound = if task.needs_more { "more than" } else { "about" };
    let needs = format!("{who} needs {bound} {}", Size(task.need));
    let operator = match task.holder.name.as_deref().map(str::escape_debug) {
        Some(operator) if task.cannot_spill => format!(", and its {operator} cannot spill"),
        Some(operator) => format!(" for its {operator}"),
        None => String::new(),
    };
    match cause {
        Cause::HeapExhausted => format!("{name} ran out of Java heap, in {who}."),
        Cause::SpillThreshold => format!("{name} spilled {spilled}, though memory was not short."),
        Cause::TinySpills => format!(
            "{name} spilled {} times, only {} at a time.",
            stage.spills,
            Size(stage.spilled_bytes / stage.spills),
        ),
        Cause::Skew => {
            let times = format!("{:.0} times the median", times_the_median(stage));
            match task.cannot_spill {
                true => format!("{name} is skewed and {outcome}: {needs}, {times}{operator}."),
                false => format!("{name} is skewed and {outcome}: {needs}{operator}, {times}."),
            }
        }
        Cause::ContainerFull => {
            format!("{name} {outcome}, because the process was near its limit.")
        }
        Cause::HeldByOwners => format!(
            "{name} {outcome}, because {} of {} were held outside any task: {needs}{operator}.",
            Size(task.room.owners),
            Size(task.room.size),
        ),
        Cause::TaskLimit => format!("{name} {outcome} at a limit of its own: {needs}{operator}."),
        Cause::TooFewPartitions => format!(
            "{name} {outcome} with only {}: {needs}{operator}.",
            counted(stage.partitions.into(), "partition"),
        ),
        _ => format!("{name} {outcome}, because the pool is too small: {needs}{operator}."),
    }
}

fn evidence(mode: Mode, stage: &Stage) -> String {
    let task = stage.culprit();
    let mut sentences = Vec::new();
    if let (Some(partition), Some(executor)) = (task.holder.partition, &task.executor) {
        let executor = executor.escape_debug();
        sentences.push(format!("It ran partition {partition} on executor {executor}."));
    }
    sentences.push(format!(
        "The {mode} pool is {} for {}, a share of {} each.",
        Size(task.room.size),
        counted(task.room.slots, "task slot"),
        Size(task.room.share()),
    ));
    if let Some(owner) = &task.owner {
        let held = Size(task.room.owners);
        sentences.push(format!("Owners that are no task held {held}; the largest was {owner:?}."));
    }
    if let Some(median) = stage.needs.median().filter(|_| stage.needs.count() >= 2) {
        sentences.push(format!("The median task needs {}.", Size(median)));
    }
    if stage.failures > 0 {
        sentences.push(format!("{} failed.", counted(stage.failures, "attempt")));
    }
    if let waited @ 1.. = stage.wait_nanos / 1_000_000 {
        sentences.push(format!("Tasks waited {:.1?}.", Duration::from_millis(waited)));
    }
    if let Some(limit) = stage.limit() {
        sentences.push(format!("The limit was {limit}."));
    }
    if let Some(id) = stage.sql_execution {
        sentences.push(format!("SQL execution {id}."));
    }
    if let Some(description) = &stage.description {
        sentences.push(format!("Job: {description:?}."));
    }
    sentences.join(" ")
}

fn remedies(cause: Cause, mode: Mode, stage: &Stage) -> Vec<Remedy> {
    let task = stage.culprit();
    let advise = |words: &[&str]| words.iter().copied().map(Remedy::advise).collect();
    match cause {
        Cause::HeapExhausted => {
            return advise(&[
                &format!(
                    "Raise {}. The ledger does not book the objects that a job's own code holds, \
                     so it cannot say by how much.",
                    sizing::heap_key(task.executor.as_deref()),
                ),
                "Hold less at once: look for collect_list, groupByKey, large rows and broadcasts.",
            ]);
        }
        Cause::SpillThreshold => {
            return advise(&["Raise the operator's own threshold, such as \
                 spark.sql.windowExec.buffer.spill.threshold or \
                 spark.shuffle.spill.numElementsForceSpillThreshold. More memory will not help."]);
        }
        Cause::ContainerFull => {
            return advise(&[
                "Raise spark.executor.memoryOverhead, or give the process a larger container, and \
                 raise spark.memledger.processLimit with it if that is set. A larger pool will \
                 not help.",
                "Hold less memory that is not booked, such as native libraries' own buffers.",
            ]);
        }
        Cause::TaskLimit => {
            return advise(&["Raise the task's own limit. A larger pool will not help."]);
        }
        _ => {}
    }

    if was_harmless(stage) {
        return advise(&["Nothing has to change: the tasks went on with what they got, and none \
             spilled. With more data, this one may fail."]);
    }

    let mut remedies = Vec::new();
    if cause == Cause::HeldByOwners {
        remedies.push(Remedy::advise("Make the owners hold less, or give them a spill callback."));
    }
    if task.cannot_spill && task.holder.name.as_deref() == Some("hash join") {
        remedies.push(Remedy::advise(
            "Use a merge join, which can spill: give the join the hint MERGE, not SHUFFLE_HASH.",
        ));
    }
    if cause == Cause::TooFewPartitions {
        remedies.push(more_partitions(stage));
    }
    let could_borrow = task.need < task.room.size.saturating_sub(task.room.cached) / 2;
    if !task.room.elastic && could_borrow && (cause == Cause::Skew || stage.failures > 0) {
        let words = ", so that the task can borrow what the others leave idle. A task that runs the \
                     job's own code does so only with spark.memledger.restarts=all.";
        remedies.push(Remedy::set("spark.memledger.sharing", "elastic", words));
    }
    if task.could_not_step_aside {
        let words = " if the driver's log says that this would allow the task to step aside, and \
                     it is harmless to run the job's code twice.";
        remedies.push(Remedy::set("spark.memledger.restarts", "all", words));
    }
    let words = if task.needs_more { sizing::FIRST_TRY } else { "." };
    remedies.push(sizing::resize(
        mode,
        task.executor.as_deref(),
        task.room.size,
        sizing::pool_for(stage),
        words,
    ));
    if cause == Cause::Skew {
        remedies.push(Remedy::advise(
            "Filter out or salt the key with the most rows. More partitions do not divide one key.",
        ));
    }
    remedies
}

/// Whether every task finished although one was short. A holder that can spill may have done so
/// without telling, so only one that cannot is known to have lost nothing.
fn was_harmless(stage: &Stage) -> bool {
    stage.spills == 0 && stage.needs.count() == stage.tasks && stage.culprit().cannot_spill
}

fn more_partitions(stage: &Stage) -> Remedy {
    let partitions = sizing::partitions_for(stage);
    if stage.partitions == 1 && stage.sql_execution.is_some() {
        return Remedy::advise(format!(
            "Divide the stage into {partitions} partitions. A window with no PARTITION BY, or a \
             coalesce(1), puts all rows in one whatever the settings."
        ));
    }
    if stage.sql_execution.is_none() {
        return Remedy::advise(format!("Give the stage {partitions} partitions."));
    }
    let words = " if the stage reads a shuffle, and keep adaptive execution from coalescing them. \
                 Otherwise repartition its input to that many.";
    Remedy::set("spark.sql.shuffle.partitions", partitions, words)
}
