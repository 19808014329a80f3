//! Counts one task's figures into those of its stage.

use super::add;
use super::labels::TaskNotes;
use super::series::Micros;
use super::stage::{Failure, PROCESS_LIMIT, Room, Stage, Stages, Task, limit_name};
use crate::report::{Limit, TaskFigures};

pub(super) fn count_task(
    stages: &mut Stages,
    task: i64,
    figures: &TaskFigures,
    notes: &TaskNotes,
    room: Room,
    now: Micros,
    ended: bool,
) {
    let (label, started) = (notes.label.as_ref(), notes.started.unwrap_or(now));
    let id = label.map(|label| label.stage);
    let stage = stages.entry(id, || Stage {
        id,
        description: label.and_then(|label| label.description.clone()),
        sql_execution: label.and_then(|label| label.sql_execution),
        partitions: label.map_or(0, |label| label.partitions),
        started,
        ..Stage::default()
    });
    (stage.started, stage.ended) = (stage.started.min(started), stage.ended.max(now));
    stage.tasks += 1;
    add(&mut stage.spills, notes.spills);
    add(&mut stage.spilled_bytes, notes.spilled_bytes);
    add(&mut stage.wait_nanos, figures.wait_nanos);

    let failed = notes.failure.is_some();
    // A host need not report a failure. A task that never got what it was denied went no further.
    let stopped = notes.turned_down && figures.peak < figures.need;
    let gave_up = failed || (stopped && !figures.stepped_aside && !notes.cut_short);
    // A task that was made good by a required grant, or that starts again, lost nothing for good.
    let made_good =
        notes.spills == 0 && !gave_up && (figures.required_grants > 0 || notes.cut_short);
    // A request that the task's own spill callbacks made room for is no shortfall to the ledger.
    let was_short = figures.shortfalls > 0 || figures.spilled_bytes > 0;
    stage.short_tasks += u64::from(was_short && !made_good);
    let limit = match figures.limit {
        Some(own @ Limit::TaskLimit { .. }) => Some(limit_name(own)),
        // Whatever else bound it, a larger pool would be of no use under the ceiling.
        _ if was_short && notes.met_ceiling => Some(PROCESS_LIMIT),
        limit => limit.map(limit_name),
    };
    if let Some(limit) = limit.filter(|_| !made_good) {
        add(stage.limits.entry(limit.into()).or_default(), 1);
    }
    // A holder that can spill may have done so without telling. One that cannot has made do.
    let (name, can_spill) = notes.main_consumer().unzip();
    let unrelieved = figures.shortfalls > 0 && notes.spills == 0 && !made_good;
    let needs_more = gave_up || (unrelieved && can_spill != Some(false));
    let unspilled = figures.peak.saturating_add(notes.spilled_bytes);
    let need = if needs_more { figures.need } else { figures.need.max(unspilled) };

    // The need of a task that stopped half-way would make the others look skewed. A host that
    // gives no labels may never end its tasks, so those count as they are.
    let finished = !notes.cut_short && !stopped && (ended || label.is_none());
    if finished {
        stage.needs.note(need);
    }
    if finished
        && room.elastic
        && figures.borrowed > 0
        && notes.spills == 0
        && !needs_more
        && !unrelieved
    {
        stage.helped += 1;
        add(&mut stage.borrowed, figures.borrowed);
    }

    let record = || Task {
        holder: notes.holder(task, name.clone()),
        cannot_spill: can_spill == Some(false),
        need,
        needs_more,
        could_not_step_aside: figures.could_not_step_aside,
        room: Room { owners: notes.owners_bytes, ..room },
        owner: notes.owner.clone(),
        executor: None,
    };
    if need > stage.largest.need || stage.tasks == 1 {
        stage.largest = record();
    }
    if let Some(failure) = &notes.failure {
        stage.failures += 1;
        stage.note_failure(Box::new(Failure { task: record(), ..Failure::clone(failure) }));
    }
}
