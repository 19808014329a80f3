//! What must hold of every workload, and the tally over many.
//!
//! `host` checks two more properties during each run: that the books balance, and that no sleeper
//! would be served if it asked now.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::host::Setup;
use super::tasks::{Run, run};
use super::workload::{Kind, Task, Workload};
use crate::error::{Error, Result};
use crate::report::Limit;

/// Spark's outcome depends on which task runs when, so it counts as doing better than elastic
/// sharing only if it does so in this many orders.
const ORDERS: u64 = 100;

/// The ratios to Spark's cost that are counted. One workload in a hundred may pass the first.
const BOUNDS: [f64; 2] = [1.1, 1.5];

/// A recall spills a whole sort, however little of it was lent, so a few pass the second too.
const WORST_COST: f64 = 3.0;

/// The longest that every task may wait while the ledger's own timers run, one after another.
const LONGEST_STALL: Duration = Duration::from_secs(10);

/// How many of a run's last events a failure shows.
const STORY_LINES: usize = 60;

/// The properties that no rule here assures. One workload in `RARE` may break each.
const FEW_RESTARTS_OF_ONE: &str = "no task restarts over eight times";
const FEW_RESTARTS: &str = "restarts stay under two a task";
const SAME_LUCK: &str = "what completes in Spark meets no share or limit that it missed there";
const RARE: u64 = 10_000;

struct Breach {
    property: String,
    setup: Setup,
}

/// The most that stock Spark has spilled and taken, over the orders tried.
#[derive(Default)]
struct Cost {
    spilled: u64,
    written: u64,
    took: Duration,
}

impl Cost {
    fn raise_to(&mut self, run: &Run) {
        self.spilled = self.spilled.max(run.spilled);
        self.written = self.written.max(run.spilled + run.last_runs);
        self.took = self.took.max(run.took);
    }

    /// The worse of a run's time and its spills, against Spark's. An operator that has spilled
    /// counts as writing all its data.
    fn ratio(&self, run: &Run) -> f64 {
        let written = (run.spilled + run.last_runs) as f64 / self.written as f64;
        written.max(run.took.div_duration_f64(self.took))
    }

    /// Spark's sorts keep their last run in memory. Whether that is large is luck, and a loan changes
    /// the luck. So this ratio is reported, but no rule could bound it.
    fn strict_ratio(&self, run: &Run) -> f64 {
        run.spilled as f64 / self.spilled as f64
    }
}

#[derive(Default)]
pub(super) struct Summary {
    workloads: u64,
    /// The workloads that stock Spark completes, and those in which every task must finish.
    compared: u64,
    must_finish: u64,
    restarts: u64,
    /// How many of the compared ones cost more than each of `BOUNDS`, and likewise for spills alone
    /// if last runs are not counted.
    costly: [u64; 2],
    strictly_costly: [u64; 2],
    /// The workloads with several waits outside the ledger that do, and do not, make good progress.
    tangled: [u64; 2],
    /// The seeds that break each property.
    breaches: BTreeMap<String, Vec<u64>>,
}

impl Summary {
    pub fn check(&mut self, seed: u64) {
        let workload = Workload::new(seed);
        self.workloads += 1;
        if let Err(Breach { property, setup }) = self.check_workload(&workload, seed) {
            if !self.breaches.contains_key(&property) {
                println!("seed {seed} breaks: {property}\n{}", story(&workload, setup));
            }
            self.breaches.entry(property).or_default().push(seed);
        }
    }

    fn check_workload(&mut self, workload: &Workload, seed: u64) -> Result<(), Breach> {
        let elastic = Setup {
            is_elastic: true,
            has_required_grants: true,
            has_leases: true,
            order: seed,
            tells_story: false,
        };
        let (plain, spark) =
            (Setup { has_leases: false, ..elastic }, Setup { is_elastic: false, ..elastic });
        let ours = checked_run(workload, elastic)?;
        require(
            checked_run(workload, plain)?.answers == ours.answers,
            "no answer depends on a lease",
            elastic,
        )?;
        let under_spark = checked_run(workload, spark)?;
        self.restarts += ours.restarts.iter().sum::<u64>();
        self.must_finish += u64::from(must_finish(workload));
        if workload.has_broken_callback() {
            return Ok(());
        }

        let progress = check_progress(workload, &ours, elastic).and(check_progress(
            workload,
            &under_spark,
            spark,
        ));
        // The ledger cannot see a wait outside it, and finds one only by a time-out. Several at once
        // can take more restarts, or more time-outs than a request outlasts.
        match workload.tasks.iter().filter(|task| task.awaits.is_some()).count() {
            0 | 1 => progress?,
            _ => self.tangled[usize::from(progress.is_err())] += 1,
        }

        let mut stock = Cost::default();
        for order in 0..ORDERS {
            if order > 0
                && completes(&ours)
                && (!is_comparable(workload) || stock.ratio(&ours) <= BOUNDS[0])
            {
                break;
            }
            let setup = Setup { has_required_grants: false, order: seed + (order << 20), ..spark };
            let run = attempt(workload, setup)?;
            if !completes(&run) {
                return Ok(());
            }
            stock.raise_to(&run);
        }
        let is_bad_luck = !ours.hangs && ours.failures.iter().all(|(_, it)| is_sparks_refusal(it));
        require(is_bad_luck, "what completes in Spark completes", elastic)?;
        require(completes(&ours), SAME_LUCK, elastic)?;
        if !is_comparable(workload) {
            return Ok(());
        }
        let (ratio, strict) = (stock.ratio(&ours), stock.strict_ratio(&ours));
        self.compared += 1;
        for (place, bound) in BOUNDS.into_iter().enumerate() {
            self.costly[place] += u64::from(ratio > bound);
            self.strictly_costly[place] += u64::from(strict > bound);
        }
        require(ratio <= WORST_COST, "spills and time are never over three times Spark's", elastic)
    }

    pub fn plus(mut self, other: Summary) -> Summary {
        self.workloads += other.workloads;
        self.compared += other.compared;
        self.must_finish += other.must_finish;
        self.restarts += other.restarts;
        let add = |one: [u64; 2], other: [u64; 2]| [one[0] + other[0], one[1] + other[1]];
        self.costly = add(self.costly, other.costly);
        self.strictly_costly = add(self.strictly_costly, other.strictly_costly);
        self.tangled = add(self.tangled, other.tangled);
        for (property, seeds) in other.breaches {
            self.breaches.entry(property).or_default().extend(seeds);
        }
        self
    }

    pub fn holds(&self) -> bool {
        // A sample may stray from one in a hundred by two standard deviations.
        let allowed = self.compared.div_ceil(100);
        let is_rare = |(property, seeds): (&String, &Vec<u64>)| {
            [FEW_RESTARTS_OF_ONE, FEW_RESTARTS, SAME_LUCK].contains(&property.as_str())
                && seeds.len() as u64 <= self.workloads / RARE
        };
        self.breaches.iter().all(is_rare) && self.costly[0] <= allowed + 2 * allowed.isqrt()
    }
}

fn require(holds: bool, property: &str, setup: Setup) -> Result<(), Breach> {
    holds.then_some(()).ok_or_else(|| Breach { property: property.to_owned(), setup })
}

fn completes(run: &Run) -> bool {
    run.failures.is_empty() && !run.hangs
}

/// Whether Spark would have refused it too, with the same tasks holding the same bytes. Loans change
/// when tasks end and operators spill, and so which of them meet.
fn is_sparks_refusal(error: &Error) -> bool {
    let is_bound = |limit| matches!(limit, Limit::TaskShare { .. } | Limit::TaskLimit { .. });
    matches!(error, Error::Refused(why) if is_bound(why.pressure.limit))
}

/// Whether every task can be restarted and fits alone, and none dies of an ordinary refusal.
fn must_finish(workload: &Workload) -> bool {
    let survives =
        |task: &Task| task.restartable && task.operators().all(|it| it.kind != Kind::Unknown);
    workload.all_tasks().all(survives)
        && workload.tasks.iter().all(Task::fits_alone)
        && !workload.has_broken_callback()
}

/// Whether its host has asked for no spills that Spark would not make. A ceiling is there to cause
/// some, and a required request spills before it evicts.
fn is_comparable(workload: &Workload) -> bool {
    let requires_at_once =
        workload.all_tasks().flat_map(Task::operators).any(|it| it.kind == Kind::NativeJoin);
    workload.ceiling.is_none() && !(requires_at_once && workload.cached > 0)
}

/// Runs a workload. A panic is a breach too.
fn attempt(workload: &Workload, setup: Setup) -> Result<Run, Breach> {
    let attempt = AssertUnwindSafe(|| run(workload, setup, &mut String::new()));
    catch_unwind(attempt)
        .map_err(|panic| Breach { property: Error::from_panic(panic).to_string(), setup })
}

/// Runs a workload, and checks what must hold of each run by itself.
fn checked_run(workload: &Workload, setup: Setup) -> Result<Run, Breach> {
    let run = attempt(workload, setup)?;
    let mut tasks = workload.all_tasks().zip(&run.restarts);
    let only_restartable = tasks.all(|(task, restarts)| task.restartable || *restarts == 0);
    require(only_restartable, "only a restartable task steps aside", setup)?;
    // A broken callback keeps bytes that the ledger has to hope for until its time-out.
    if !workload.has_broken_callback() {
        let moves_on = run.longest_stall <= LONGEST_STALL;
        require(moves_on, "while a request waits, a task runs or a remedy is under way", setup)?;
    }
    Ok(run)
}

/// The properties that say how well tasks get out of each other's way.
fn check_progress(workload: &Workload, run: &Run, setup: Setup) -> Result<(), Breach> {
    let (restarts, tasks) = (&run.restarts, run.restarts.len() as u64);
    require(restarts.iter().all(|it| *it <= 8), FEW_RESTARTS_OF_ONE, setup)?;
    require(restarts.iter().sum::<u64>() < 2 * tasks, FEW_RESTARTS, setup)?;
    // Only a wait that Spark would have made too has no time-out, so a hang is Spark's own.
    let finishes = run.failures.is_empty() || !must_finish(workload);
    require(finishes, "restartable tasks that fit alone all finish", setup)
}

fn story(workload: &Workload, setup: Setup) -> String {
    let mut story = String::new();
    let _ = catch_unwind(AssertUnwindSafe(|| {
        run(workload, Setup { tells_story: true, ..setup }, &mut story)
    }));
    let lines: Vec<_> = story.lines().collect();
    let shown =
        std::env::var("STORY_LINES").map_or(STORY_LINES, |it| it.parse().expect("a number"));
    let tasks =
        workload.all_tasks().enumerate().map(|(number, task)| format!("{number}00: {task}\n"));
    let (tasks, last) =
        (tasks.collect::<String>(), lines[lines.len().saturating_sub(shown)..].join("\n"));
    format!("{workload}\n{setup:?}\n{tasks}{last}\n")
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { workloads, compared, must_finish, restarts, costly, strictly_costly, .. } =
            self;
        let [untangled, tangled] = self.tangled;
        writeln!(
            f,
            "{workloads} workloads, {restarts} restarts; {must_finish} must finish whole."
        )?;
        writeln!(
            f,
            "Stock Spark completes {compared}. Over {BOUNDS:?} times its cost: {costly:?}."
        )?;
        writeln!(f, "Without last runs, over those times its spills: {strictly_costly:?}.")?;
        writeln!(
            f,
            "With several outside waits, {untangled} make good progress and {tangled} do not."
        )?;
        self.breaches.iter().try_for_each(|(property, seeds)| {
            writeln!(
                f,
                "{} break: {property}. Seeds: {:?}",
                seeds.len(),
                &seeds[..seeds.len().min(8)]
            )
        })
    }
}
