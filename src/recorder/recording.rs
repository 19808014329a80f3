//! The recording of one manager, or of all the executors of an application.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use super::cache::Cache;
use super::history::{History, Incident, ProcessSample, SAMPLES};
use super::labels::shorten;
use super::series::Micros;
use super::stage::{Stage, Stages};
use super::update;
use crate::error::{Error, Result};
use crate::map::Map;
use crate::mode::Mode;

/// Beyond this many executors, one that runs no task is forgotten for each that comes. Those that
/// are long gone and had no trouble go first.
const EXECUTORS: usize = 1024;

/// The most executors that run tasks at once. None of those is forgotten.
const BUSY_EXECUTORS: usize = 16 * EXECUTORS;

/// The samples of one mode that all executors share: 32 each for the most executors.
const SHARED_SAMPLES: usize = 32 * EXECUTORS;

/// The most executors that keep all their samples, because findings show their timelines close up.
/// Any with a failure may be among them; spills can fill only half of the places.
const DETAILED_EXECUTORS: usize = 16;

/// What one or more managers have recorded, in bounded memory.
///
/// [`Manager::recording`](crate::Manager::recording) gives a manager's own. For an application,
/// make an empty one and [`merge`](Recording::merge) each executor's updates into it.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(super) title: Arc<str>,
    pub(super) executors: Map<Arc<str>, Executor>,
    /// The ended tasks of all executors, for each mode.
    ended: [Stages; 2],
    pub(super) cache: Cache,
    /// How many samples each executor may keep.
    samples: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Executor {
    pub history: History,
    pub ran_tasks: bool,
    detailed: bool,
    /// The host's words for why it is gone.
    pub lost: Option<Arc<str>>,
}

impl Recording {
    /// An empty recording, whose page has this title.
    pub fn new(title: &str) -> Recording {
        Recording {
            title: shorten(title),
            executors: Map::default(),
            ended: Default::default(),
            cache: Cache::default(),
            samples: SAMPLES,
        }
    }

    /// Adds an update from [`Manager::take_recording_update`](crate::Manager::take_recording_update).
    /// A text that is no such update, of this version of the library, is refused and changes
    /// nothing. Texts in it are cut as a manager cuts its own.
    pub fn merge(&mut self, executor: &str, update: &str) -> Result<()> {
        let history = update::read(executor, update)?;
        if self.executors.len() >= BUSY_EXECUTORS
            && !self.executors.contains_key(&shorten(executor))
        {
            let busy = self.executors.values().filter(|it| it.is_busy()).count() as u64;
            Error::check_limit("the executors that run tasks", busy + 1, BUSY_EXECUTORS as u64)?;
        }
        self.add(executor, history);
        Ok(())
    }

    /// Notes that a cached block is now in memory. With [`Recording::note_block_evicted`], this
    /// lets the findings tell a cache that is rebuilt from one that is only replaced.
    pub fn note_block_stored(&mut self, block: &str, mode: Mode, bytes: u64) {
        self.cache.stored(block_key(block), mode, bytes);
    }

    /// Notes that a cached block has left memory.
    pub fn note_block_evicted(&mut self, block: &str) {
        self.cache.evicted(block_key(block));
    }

    /// Notes that an executor is gone, and the cluster's words for why.
    pub fn note_executor_lost(&mut self, executor: &str, reason: &str) {
        self.executor(shorten(executor)).lost = Some(shorten(reason));
    }

    pub(super) fn add(&mut self, executor: &str, mut history: History) {
        let id = shorten(executor);
        let mut ran_tasks = false;
        for (mode, all) in history.modes.iter_mut().zip(&mut self.ended) {
            ran_tasks |= mode.ended.iter().chain(mode.running.iter()).next().is_some();
            mode.running.set_executor(&id);
            mode.ended.set_executor(&id);
            all.merge_ended(std::mem::take(&mut mode.ended));
        }
        let detailed = || self.executors.values().filter(|it| it.detailed).count();
        let has = |incident| history.total(incident).0 > 0;
        let earns_detail = (has(Incident::Failure) && detailed() < DETAILED_EXECUTORS)
            || (has(Incident::Spill) && detailed() < DETAILED_EXECUTORS / 2);
        self.executor(id.clone());
        let executor = &mut self.executors[&id];
        executor.detailed |= earns_detail;
        executor.history.merge(history, if executor.detailed { SAMPLES } else { self.samples });
        executor.ran_tasks |= ran_tasks;
    }

    /// The executor with this id, which is added if it is new.
    fn executor(&mut self, id: Arc<str>) -> &mut Executor {
        if !self.executors.contains_key(&id) {
            self.make_room();
        }
        self.executors.entry(id).or_default()
    }

    fn make_room(&mut self) {
        if self.executors.len() >= EXECUTORS {
            let worth = |it: &Executor| (it.is_remarkable(), it.history.span().map(|span| span.1));
            let idle = self.executors.values().enumerate().filter(|(_, it)| !it.is_busy());
            if let Some((dullest, _)) = idle.min_by_key(|(_, it)| worth(it)) {
                self.executors.shift_remove_index(dullest);
            }
        } else if (self.executors.len() + 1) * self.samples > SHARED_SAMPLES {
            self.samples /= 2;
            let ordinary = self.executors.values_mut().filter(|it| !it.detailed);
            ordinary.for_each(|it| it.history.thin(self.samples));
        }
    }

    /// Every stage with its mode, running tasks included, those with the most trouble first.
    pub(super) fn stages(&self) -> Vec<(Mode, Stage)> {
        let mut all = Vec::new();
        for mode in Mode::ALL {
            let mut stages = self.ended[mode as usize].clone();
            let histories = self.executors.values().map(|it| &it.history.modes[mode as usize]);
            stages.merge(histories.map(|history| history.running.clone()));
            all.extend(stages.iter().map(|stage| (mode, stage.clone())));
        }
        all.sort_by_key(|(_, stage)| Reverse(stage.trouble()));
        all
    }

    /// The executors that have run tasks, which leaves out a driver. If none has, all of them.
    pub(super) fn workers(&self) -> Vec<&Executor> {
        let any = self.executors.values().any(|it| it.ran_tasks);
        self.executors.values().filter(|it| it.ran_tasks || !any).collect()
    }

    /// The first and the last moment recorded.
    pub(super) fn span(&self) -> Option<(Micros, Micros)> {
        let spans = self.executors.values().filter_map(|it| it.history.span());
        spans.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
    }
}

impl Executor {
    fn is_busy(&self) -> bool {
        self.lost.is_none() && self.history.modes.iter().any(|mode| mode.running.len() > 0)
    }

    /// The largest part of its container's limit that it has held, or 0 if it has no limit.
    pub fn fullness(&self) -> f64 {
        let of_limit = |it: &ProcessSample| Some(it.total() as f64 / it.limit?.max(1) as f64);
        self.history.fullest_process().and_then(of_limit).unwrap_or(0.0)
    }

    /// Whether YARN or Kubernetes says that its container was full. The exit code 137 follows any
    /// hard kill, so it counts only for a process that was seen to be nearly full.
    pub fn was_killed(&self) -> bool {
        let reason = self.lost.as_deref().unwrap_or_default().to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| reason.contains(sign));
        says(&["memory limit", "oomkilled"])
            || (says(&["code 137", "code: 137", "status: 137"]) && self.fullness() >= 0.75)
    }

    pub fn is_remarkable(&self) -> bool {
        self.was_killed() || self.history.total(Incident::Failure).0 > 0
    }
}

fn block_key(block: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(block)
}
