//! The figures of each stage in one mode, summed over its tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::add;
use super::holder::Holder;
use super::needs::Needs;
use super::series::Micros;
use crate::report::Limit;

/// The most stages kept of tasks that have ended. Running tasks' stages are all kept.
pub(super) const STAGES: usize = 256;

/// The names of the two limits that a larger pool does not lift.
pub(super) const PROCESS_LIMIT: &str = "the process's memory limit";
pub(super) const TASK_LIMIT: &str = "the task's own limit";

pub(super) const LIMIT_NAMES: [&str; 11] = [
    "the task's share",
    "the pool",
    "the protected cache",
    "blocks that could not be evicted",
    "an overdraft",
    TASK_LIMIT,
    "the consumer's part",
    "an older task's claim",
    "what other tasks held",
    "the whole executor",
    PROCESS_LIMIT,
];

/// Sorted by id, except as an update gives them. Tasks that have no label count as one stage,
/// which has no id.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stages(Vec<Stage>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stage {
    pub id: Option<u32>,
    pub description: Option<Arc<str>>,
    pub sql_execution: Option<u64>,
    pub partitions: u32,
    pub started: Micros,
    pub ended: Micros,
    /// The tasks that asked for memory.
    pub tasks: u64,
    /// The needs of those that ran to their end.
    pub needs: Needs,
    pub largest: Task,
    pub spills: u64,
    pub spilled_bytes: u64,
    pub wait_nanos: u64,
    /// The tasks that were short of memory.
    pub short_tasks: u64,
    /// For each limit, the number of tasks whose last shortfall it caused.
    pub limits: BTreeMap<Arc<str>, u64>,
    /// The tasks that went beyond Spark's share and then finished without a spill.
    pub helped: u64,
    /// What those tasks borrowed, together.
    pub borrowed: u64,
    pub failures: u64,
    pub first_failure: Option<Box<Failure>>,
}

/// One task, and the room that it had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Task {
    /// Named after its largest consumer.
    pub holder: Holder,
    pub cannot_spill: bool,
    /// What it would have held with no limit: its peak, plus what it spilled.
    pub need: u64,
    /// Whether it was stopped or refused on the way, so that its true need is larger.
    pub needs_more: bool,
    /// Whether it was refused only because it may not be restarted.
    pub could_not_step_aside: bool,
    pub room: Room,
    /// The largest holder of `room.owners`, if its name is known.
    pub owner: Option<Arc<str>>,
    /// Where it ran. The recording that merges executors fills this in.
    pub executor: Option<Arc<str>>,
}

/// What one mode of an executor offers its tasks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Room {
    /// Both pools together.
    pub size: u64,
    /// The part in which execution may not evict blocks.
    pub region: u64,
    pub cached: u64,
    /// What was held outside any task when the task fell short.
    pub owners: u64,
    pub slots: u64,
    pub elastic: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Failure {
    pub at: Micros,
    pub task: Task,
    /// Whether the Java heap ran out, rather than a pool.
    pub of_heap: bool,
    pub explanation: String,
}

pub(super) fn limit_name(limit: Limit) -> &'static str {
    let [share, pool, protected, unevicted, overdraft, own, part, older, others, executor, process] =
        LIMIT_NAMES;
    match limit {
        Limit::TaskShare { .. } => share,
        Limit::Pool => pool,
        Limit::ProtectedStorage => protected,
        Limit::UnevictedStorage => unevicted,
        Limit::Overdraft { .. } => overdraft,
        Limit::TaskLimit { .. } => own,
        Limit::Part { .. } => part,
        Limit::OlderWaiter { .. } => older,
        Limit::OtherTasks { .. } => others,
        Limit::Executor { .. } => executor,
        Limit::Process { .. } => process,
    }
}

impl Room {
    /// What Spark gives each task when every slot is busy.
    pub fn share(&self) -> u64 {
        let for_tasks = self.size.saturating_sub(self.owners);
        for_tasks.saturating_sub(self.cached.min(self.region)) / self.slots.max(1)
    }
}

impl Stage {
    pub fn name(&self) -> String {
        self.id.map_or("The work".to_owned(), |id| format!("Stage {id}"))
    }

    /// The task that its findings are about.
    pub fn culprit(&self) -> &Task {
        self.first_failure.as_ref().map_or(&self.largest, |failure| &failure.task)
    }

    /// The limit that bound the most tasks.
    pub fn limit(&self) -> Option<&str> {
        self.limits.iter().max_by_key(|(_, tasks)| **tasks).map(|(limit, _)| &**limit)
    }

    /// Orders stages by how much a user wants to see them.
    pub fn trouble(&self) -> impl Ord + use<> {
        (self.failures > 0, self.spilled_bytes, self.short_tasks, self.borrowed, self.largest.need)
    }

    pub fn note_failure(&mut self, failure: Box<Failure>) {
        if self.first_failure.as_ref().is_none_or(|first| failure.at < first.at) {
            self.first_failure = Some(failure);
        }
    }

    fn merge(&mut self, other: Stage) {
        self.started = self.started.min(other.started);
        self.ended = self.ended.max(other.ended);
        self.needs.merge(&other.needs);
        if other.largest.need > self.largest.need {
            self.largest = other.largest;
        }
        for (sum, more) in [
            (&mut self.tasks, other.tasks),
            (&mut self.spills, other.spills),
            (&mut self.spilled_bytes, other.spilled_bytes),
            (&mut self.wait_nanos, other.wait_nanos),
            (&mut self.short_tasks, other.short_tasks),
            (&mut self.helped, other.helped),
            (&mut self.borrowed, other.borrowed),
            (&mut self.failures, other.failures),
        ] {
            add(sum, more);
        }
        for (limit, tasks) in other.limits {
            add(self.limits.entry(limit).or_default(), tasks);
        }
        if let Some(failure) = other.first_failure {
            self.note_failure(failure);
        }
    }
}

impl Stages {
    pub fn iter(&self) -> impl Iterator<Item = &Stage> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Stage> {
        self.0.iter_mut()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The stage with this id. If there is none, `new` is added first.
    pub fn entry(&mut self, id: Option<u32>, new: impl FnOnce() -> Stage) -> &mut Stage {
        let found = self.0.binary_search_by_key(&id, |stage| stage.id);
        let place = found.inspect_err(|place| self.0.insert(*place, new())).unwrap_or_else(|it| it);
        &mut self.0[place]
    }

    /// Adds `others`, and forgets none.
    pub fn merge(&mut self, others: impl IntoIterator<Item = Stages>) {
        self.0.extend(others.into_iter().flat_map(|stages| stages.0));
        self.0.sort_by_key(|stage| stage.id);
        self.0.dedup_by(|later, earlier| {
            let same = later.id == earlier.id;
            if same {
                earlier.merge(std::mem::take(later));
            }
            same
        });
    }

    pub fn merge_ended(&mut self, ended: Stages) {
        if !ended.0.is_empty() {
            self.merge([ended]);
            self.forget_dullest();
        }
    }

    pub fn set_executor(&mut self, executor: &Arc<str>) {
        for stage in &mut self.0 {
            stage.largest.executor = Some(executor.clone());
            if let Some(failure) = &mut stage.first_failure {
                failure.task.executor = Some(executor.clone());
            }
        }
    }

    /// Keeps [`STAGES`], and spares the newest quarter, whose stages may still be running.
    pub fn forget_dullest(&mut self) {
        while self.0.len() > STAGES {
            let older = 0..self.0.len() - STAGES / 4;
            self.0.remove(older.min_by_key(|index| self.0[*index].trouble()).unwrap_or(0));
        }
        self.0.shrink_to(STAGES + 1);
    }
}
