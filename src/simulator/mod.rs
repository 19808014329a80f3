//! Runs the real ledger through seeded workloads, on one thread and a virtual clock.
//!
//! `workload` turns a seed into tasks. `tasks` runs them as a host would, through `host`, which takes
//! the ledger's steps as the manager does. `scheduler` stands in for threads and time. `properties`
//! runs each workload under both kinds of sharing, and says what must hold.

mod host;
mod properties;
mod scheduler;
mod tasks;
mod workload;

use std::ops::Range;
use std::thread;

use properties::Summary;

/// Checks the workloads of these seeds on all cores.
fn simulate(seeds: Range<u64>) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let check = |core| {
        let mut summary = Summary::default();
        seeds.clone().skip(core).step_by(cores).for_each(|seed| summary.check(seed));
        summary
    };
    let summary = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|core| scope.spawn(move || check(core))).collect();
        workers.into_iter().map(|it| it.join().unwrap()).reduce(Summary::plus).unwrap()
    });
    println!("{summary}");
    assert!(summary.holds(), "the workloads above break a property");
}

/// `make simulate` sets the variables.
#[test]
fn seeded_workloads_hold_every_property() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect(name));
    let first = number("SIMULATE_SEED", 0);
    simulate(first..first + number("SIMULATE_COUNT", 3000));
}
