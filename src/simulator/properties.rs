//! What must hold of every workload, and the tally over many.
//!
//! `host` checks two more properties at every call: that the books balance, and that no sleeper
//! would be served if it asked now.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::host::Setup;
use super::tasks::{Run, run};
use super::workload::{Kind, Task, Workload};
use crate::error::{Error, Result};

/// Spark's outcome depends on which task runs when, so it is tried in this many orders, and in many
/// more before it counts as doing better than elastic sharing.
const FEW_ORDERS: u64 = 2;
const MANY_ORDERS: u64 = 400;

/// The longest that every task may wait while the ledger's own timers run.
const LONGEST_STALL: Duration = Duration::from_secs(5);

/// How many of a run's last events a failure shows.
const STORY_LINES: usize = 60;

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
    /// counts as writing all its data. A ceiling is there to make tasks spill, so it excuses both.
    fn ratio(&self, run: &Run, workload: &Workload) -> f64 {
        let written = (run.spilled + run.last_runs) as f64 / self.written as f64;
        workload.ceiling.map_or(written.max(run.took.div_duration_f64(self.took)), |_| 1.0)
    }

    /// Spark's sorts keep their last run in memory. Whether that is large is luck, and a loan changes
    /// the luck. So this ratio is reported, but no rule could bound it.
    fn strict_ratio(&self, run: &Run, workload: &Workload) -> f64 {
        workload.ceiling.map_or(run.spilled as f64 / self.spilled as f64, |_| 1.0)
    }
}

#[derive(Default)]
pub(super) struct Summary {
    workloads: u64,
    /// The workloads that stock Spark completes, and those in which every task must finish.
    compared: u64,
    must_finish: u64,
    restarts: u64,
    /// How many of the compared ones cost over 1.1 times as much as in Spark.
    costly: u64,
    /// How many spill over 1.1 and 1.5 times as much, if last runs are not counted.
    strictly_costly: [u64; 2],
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
        checked_run(workload, spark)?;
        self.restarts += ours.restarts.iter().sum::<u64>();
        self.must_finish += u64::from(must_finish(workload));
        if workload.has_broken_callback() {
            return Ok(());
        }

        let mut stock = Cost::default();
        for order in 0..MANY_ORDERS {
            if order >= FEW_ORDERS && completes(&ours) && stock.ratio(&ours, workload) <= 1.1 {
                break;
            }
            let setup = Setup { has_required_grants: false, order: seed + (order << 20), ..spark };
            let run = attempt(workload, setup)?;
            if !completes(&run) {
                return Ok(());
            }
            stock.raise_to(&run);
        }
        let (ratio, strict) = (stock.ratio(&ours, workload), stock.strict_ratio(&ours, workload));
        self.compared += 1;
        self.costly += u64::from(ratio > 1.1);
        self.strictly_costly[0] += u64::from(strict > 1.1);
        self.strictly_costly[1] += u64::from(strict > 1.5);
        if ratio > 1.1 && std::env::var("COSTLY").is_ok() {
            println!("COSTLY {seed} {ratio:.2} {:.2}", ours.took.div_duration_f64(stock.took));
        }
        require(completes(&ours), "what completes in Spark completes", elastic)?;
        require(ratio <= 1.5, "spills and time are never over 1.5 times Spark's", elastic)
    }

    pub fn plus(mut self, other: Summary) -> Summary {
        self.workloads += other.workloads;
        self.compared += other.compared;
        self.must_finish += other.must_finish;
        self.restarts += other.restarts;
        self.costly += other.costly;
        self.strictly_costly =
            [0, 1].map(|it| self.strictly_costly[it] + other.strictly_costly[it]);
        for (property, seeds) in other.breaches {
            self.breaches.entry(property).or_default().extend(seeds);
        }
        self
    }

    pub fn holds(&self) -> bool {
        self.breaches.is_empty() && self.costly <= self.compared.div_ceil(100)
    }
}

fn require(holds: bool, property: &str, setup: Setup) -> Result<(), Breach> {
    holds.then_some(()).ok_or_else(|| Breach { property: property.to_owned(), setup })
}

fn completes(run: &Run) -> bool {
    run.failures.is_empty() && !run.hangs
}

/// Whether every task can be restarted and fits alone, and none dies of an ordinary refusal.
fn must_finish(workload: &Workload) -> bool {
    let survives =
        |task: &Task| task.restartable && task.operators().all(|it| it.kind != Kind::Unknown);
    workload.all_tasks().all(survives)
        && workload.tasks.iter().all(Task::fits_alone)
        && !workload.has_broken_callback()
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
    let restarts = || workload.all_tasks().zip(run.restarts.iter().copied());
    let check = |holds, property| require(holds, property, setup);
    check(
        restarts().all(|(task, restarts)| task.restartable || restarts == 0),
        "only a restartable task steps aside",
    )?;
    check(restarts().all(|(_, restarts)| restarts <= 8), "no task restarts over eight times")?;
    check(
        run.restarts.iter().sum::<u64>() < 2 * run.restarts.len() as u64,
        "restarts stay under two a task",
    )?;
    // Only a wait that Spark would have made too has no time-out, so a hang is Spark's own.
    let finishes = run.failures.is_empty();
    check(finishes || !must_finish(workload), "restartable tasks that fit alone all finish")?;
    let moves_on = run.longest_stall <= LONGEST_STALL || workload.has_broken_callback();
    check(moves_on, "while a request waits, a task runs or a remedy is under way")?;
    Ok(run)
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
        let Summary { workloads, compared, must_finish, restarts, costly, .. } = self;
        writeln!(
            f,
            "{workloads} workloads, with {restarts} restarts; in {must_finish} every task had to finish."
        )?;
        writeln!(
            f,
            "Stock Spark completes {compared}, of which {costly} cost over 1.1 times as much."
        )?;
        let [over_a_tenth, over_half] = self.strictly_costly;
        writeln!(
            f,
            "Without last runs, {over_a_tenth} spill over 1.1 times as much, {over_half} over 1.5."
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
