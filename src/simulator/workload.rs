//! What a seed stands for: an executor, and the tasks that it is to run.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use crate::mode::Mode;

/// The bytes of each mode, half of which are the protected region.
pub(super) const POOL: u64 = 1_000_000;

#[derive(Debug)]
pub(super) struct Workload {
    pub slots: u64,
    /// The slots take these in order.
    pub tasks: Vec<Task>,
    /// What is cached off-heap at the start.
    pub cached: u64,
    pub ceiling: Option<u64>,
    /// Whether the host says which tasks are reruns.
    pub marks_reruns: bool,
    pub evictor: Callback,
}

#[derive(Debug)]
pub(super) struct Task {
    pub restartable: bool,
    pub limit: Option<u64>,
    /// Each thread opens its operators in order, and holds them all until its work is done.
    pub threads: Vec<Vec<Operator>>,
    /// How long it works once its operators are full, and the cached bytes that it pins meanwhile.
    pub work: Duration,
    pub pins: u64,
    /// A block that it caches at its end.
    pub caches: u64,
    /// A task that it starts outside the slots once its operators are full, and waits for.
    pub awaits: Option<Box<Task>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operator {
    pub kind: Kind,
    pub mode: Mode,
    pub bytes: u64,
    pub page: u64,
    /// How long it takes to fill a page.
    pub pace: Duration,
    /// After this a request is given up, and made again.
    pub deadline: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Spark's sort: it books directly, spills when it is short, and can be recalled once it is full.
    Sort,
    /// A native sort with a spill callback, which may be safe for other tasks to call.
    NativeSort { callback: Callback, for_others: bool },
    /// DataFusion's aggregation, which spills when it is refused.
    Aggregate,
    /// Spark's hash join, which makes a required request when it is refused.
    Join,
    /// A native join, all of whose requests are required.
    NativeJoin,
    /// A consumer that nobody knows, and that dies when it is refused.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Callback {
    Works,
    IsSlow,
    FreesNothing,
    Fails,
}

impl Callback {
    fn is_broken(self) -> bool {
        matches!(self, Callback::FreesNothing | Callback::Fails)
    }
}

/// What sets one workload apart. Each has only some of the hardships, so that none hides another.
struct Climate {
    random: Rng,
    slots: u64,
    /// The most that a heavy task needs, and one task in how many is heavy.
    heaviest: u64,
    heavy_one_in: u8,
    kinds: Vec<u8>,
    has_two_modes: bool,
    has_threads: bool,
    has_slow_tasks: bool,
    has_waits: bool,
    has_cache: bool,
    has_limits: bool,
    has_unrestartable: bool,
    has_faults: bool,
}

impl Workload {
    pub fn new(seed: u64) -> Workload {
        let mut random = Rng::with_seed(seed);
        let mut one_in = |count| random.u8(..count) == 0;
        let [has_two_modes, has_threads, has_slow_tasks, has_waits] = [4; 4].map(&mut one_in);
        let [has_cache, has_limits, has_unrestartable, has_faults] = [3, 6, 3, 12].map(&mut one_in);
        let (has_ceiling, marks_reruns) = (one_in(10), one_in(2));
        let mut climate = Climate {
            slots: random.u64(2..=8),
            heaviest: POOL / 10 * random.u64(2..=12),
            heavy_one_in: random.u8(1..=5),
            kinds: (0..random.u8(1..5)).map(|_| random.u8(..6)).collect(),
            random,
            has_two_modes,
            has_threads,
            has_slow_tasks,
            has_waits,
            has_cache,
            has_limits,
            has_unrestartable,
            has_faults,
        };
        let count = climate.random.u64(2..=2 * climate.slots + 2);
        Workload {
            slots: climate.slots,
            tasks: (0..count).map(|_| climate.task(true)).collect(),
            cached: if has_cache { climate.random.u64(..=POOL) } else { 0 },
            ceiling: has_ceiling.then(|| climate.random.u64(POOL / 10..POOL)),
            marks_reruns,
            evictor: climate.callback(),
        }
    }

    pub fn all_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().flat_map(|task| [task].into_iter().chain(task.awaits.as_deref()))
    }

    /// Whether a callback may fail a task, or keep bytes for ever, whatever the ledger does.
    pub fn has_broken_callback(&self) -> bool {
        let is_broken = |it: &Operator| matches!(it.kind, Kind::NativeSort { callback, .. } if callback.is_broken());
        self.evictor.is_broken() || self.all_tasks().flat_map(Task::operators).any(is_broken)
    }
}

impl Task {
    pub fn operators(&self) -> impl Iterator<Item = &Operator> {
        self.threads.iter().flatten()
    }

    /// Whether it fits the executor and its own limit, with the task that it waits for. A sort
    /// counts in full, since it keeps what it has while its task's other operators fill.
    pub fn fits_alone(&self) -> bool {
        let need = |task: &Task, mode| {
            task.operators().filter(|it| it.mode == mode).map(|it| it.bytes).sum::<u64>()
        };
        let family = || [self].into_iter().chain(self.awaits.as_deref());
        Mode::ALL.into_iter().all(|mode| {
            family().map(|task| need(task, mode) + task.pins).sum::<u64>() <= POOL
                && family().all(|task| task.limit.is_none_or(|limit| need(task, mode) <= limit))
        })
    }
}

impl Climate {
    fn sometimes(&mut self, is_possible: bool) -> bool {
        is_possible && self.random.u8(..3) == 0
    }

    fn callback(&mut self) -> Callback {
        let kinds = [
            Callback::Works,
            Callback::Works,
            Callback::IsSlow,
            Callback::FreesNothing,
            Callback::Fails,
        ];
        kinds[self.random.usize(..if self.has_faults { 5 } else { 3 })]
    }

    fn task(&mut self, may_wait: bool) -> Task {
        let need = match (self.random.u8(..self.heavy_one_in), self.random.u8(..3)) {
            (0, _) if may_wait => self.random.u64(self.heaviest / 2..=self.heaviest),
            (_, 0) => self.random.u64(1..POOL / 200),
            _ => self.random.u64(1..=POOL / self.slots),
        };
        let threads = 1 + u64::from(self.sometimes(self.has_threads));
        let operators = self.random.u64(1..=2);
        let thread =
            |_| (0..operators).map(|_| self.operator(need.div_ceil(threads * operators))).collect();
        let threads = (0..threads).map(thread).collect();
        let longest = if self.sometimes(self.has_slow_tasks) { 120_000 } else { 3000 };
        let mut cache =
            || if self.sometimes(self.has_cache) { self.random.u64(..POOL / 5) } else { 0 };
        let (pins, caches) = (cache(), cache());
        Task {
            restartable: !self.sometimes(self.has_unrestartable),
            limit: self.sometimes(self.has_limits).then(|| self.random.u64(need / 2..=2 * need)),
            threads,
            work: Duration::from_millis(self.random.u64(1..longest)),
            pins,
            caches,
            awaits: self.sometimes(self.has_waits && may_wait).then(|| Box::new(self.task(false))),
        }
    }

    fn operator(&mut self, bytes: u64) -> Operator {
        let kind = match self.kinds[self.random.usize(..self.kinds.len())] {
            0 => Kind::Sort,
            1 => Kind::NativeSort { callback: self.callback(), for_others: self.random.bool() },
            2 => Kind::Aggregate,
            3 => Kind::Join,
            4 => Kind::NativeJoin,
            _ => Kind::Unknown,
        };
        let slowest = if self.sometimes(self.has_slow_tasks) { 5000 } else { 300 };
        Operator {
            kind,
            mode: if self.sometimes(self.has_two_modes) { Mode::OnHeap } else { Mode::OffHeap },
            bytes,
            page: bytes.div_ceil(self.random.u64(1..12)).min(POOL / self.slots / 2),
            pace: Duration::from_millis(self.random.u64(1..slowest)),
            deadline: self
                .sometimes(self.has_limits)
                .then(|| Duration::from_millis(self.random.u64(..2000))),
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Workload { slots, cached, ceiling, marks_reruns, evictor, .. } = self;
        write!(
            f,
            "{slots} slots, {cached} cached, ceiling {ceiling:?}, evictor {evictor:?}, marks reruns: {marks_reruns}"
        )
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Operator { kind, mode, bytes, .. } in self.operators() {
            write!(f, "{kind:?} of {bytes} {mode}, ")?;
        }
        write!(f, "works {:?}", self.work)?;
        let notes = [
            (self.threads.len() > 1, "has two threads".to_owned()),
            (!self.restartable, "cannot restart".to_owned()),
            (self.limit.is_some(), format!("may hold {}", self.limit.unwrap_or(0))),
            (self.pins > 0, format!("pins {}", self.pins)),
            (self.awaits.is_some(), "waits for the next".to_owned()),
        ];
        notes.iter().filter(|(applies, _)| *applies).try_for_each(|(_, note)| write!(f, ", {note}"))
    }
}
