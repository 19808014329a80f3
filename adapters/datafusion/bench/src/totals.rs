//! What was measured, and its sums as rows for `benches/report`.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::cases::{Case, Group};
use crate::run::WORKERS;

const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Greedy,
    Fair,
    Elastic,
    SparkSharing,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Contender::Greedy => "GreedyMemoryPool",
            Contender::Fair => "FairSpillPool",
            Contender::Elastic => "memledger",
            Contender::SparkSharing => "Spark's sharing",
        }
    }
}

/// All runs of one case on one contender.
pub struct Measurement<'a> {
    pub case: &'a Case,
    pub contender: Contender,
    pub queries: Vec<Tally>,
    /// Each run's longest stall.
    pub stalls: Vec<Duration>,
}

/// All runs of one query in a case.
#[derive(Clone, Default)]
pub struct Tally {
    /// The bytes that each completed run spilled.
    pub spilled: Vec<usize>,
    /// Why each of the others failed.
    pub failures: Vec<String>,
}

impl Measurement<'_> {
    pub fn of_each_contender(case: &Case) -> Vec<Measurement<'_>> {
        let lone = (case.queries.len() == 1).then_some(Contender::SparkSharing);
        let queries = vec![Tally::default(); case.queries.len()];
        ([Contender::Greedy, Contender::Fair, Contender::Elastic].into_iter().chain(lone))
            .map(|contender| Measurement {
                case,
                contender,
                queries: queries.clone(),
                stalls: vec![],
            })
            .collect()
    }
}

impl Tally {
    fn mean_spilled_mib(&self) -> Option<f64> {
        let runs = self.spilled.len();
        (runs > 0).then(|| self.spilled.iter().sum::<usize>() as f64 / runs as f64 / MIB)
    }
}

impl fmt::Display for Measurement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failures: Vec<_> = self.queries.iter().map(|query| query.failures.len()).collect();
        let mib =
            |query: &Tally| query.mean_spilled_mib().map_or("-".into(), |it| format!("{it:.0}"));
        let spilled: Vec<_> = self.queries.iter().map(mib).collect();
        let stall = self.stalls.iter().max().map_or(0, Duration::as_millis);
        let (case, contender, spilled) =
            (&self.case.name, self.contender.name(), spilled.join(", "));
        write!(
            f,
            "{case:24} {contender:17} failed {failures:?}, spilled [{spilled}] MiB, stalled {stall} ms"
        )?;
        let why = self.queries.iter().find_map(|query| query.failures.first());
        why.map_or(Ok(()), |why| write!(f, "\n    {}", why.trim_end().replace('\n', "\n    ")))
    }
}

/// The measurements of the same cases for a peer and for memledger.
struct Pairs<'a>(Vec<[&'a Measurement<'a>; 2]>);

impl<'a> Pairs<'a> {
    fn of(all: &'a [Measurement], [peer, ours]: [Contender; 2], group: Option<Group>) -> Pairs<'a> {
        let cases = all.chunk_by(|a, b| a.case.name == b.case.name);
        let cases = cases.filter(|case| group.is_none_or(|group| case[0].case.group == group));
        let pair = |case: &'a [Measurement]| {
            let find = |contender| case.iter().find(|it| it.contender == contender);
            Some([find(peer)?, find(ours)?])
        };
        Pairs(cases.filter_map(pair).collect())
    }

    fn queries(&self) -> impl Iterator<Item = [&Tally; 2]> {
        let pairs = self.0.iter().flat_map(|[peer, ours]| peer.queries.iter().zip(&ours.queries));
        pairs.map(<[_; 2]>::from)
    }

    fn failures(&self) -> [f64; 2] {
        sum(self.queries().map(|pair| pair.map(|query| query.failures.len() as f64)))
    }

    /// Leaves out each query that neither pool ever completed in its case.
    fn avoidable_failures(&self) -> [f64; 2] {
        let possible = self.queries().filter(|pair| pair.iter().any(|it| !it.spilled.is_empty()));
        sum(possible.map(|pair| pair.map(|query| query.failures.len() as f64)))
    }

    /// Only of the queries that both pools completed, since one that fails early spills little.
    fn spilled_mib(&self) -> [f64; 2] {
        let both =
            |[peer, ours]: [&Tally; 2]| Some([peer.mean_spilled_mib()?, ours.mean_spilled_mib()?]);
        sum(self.queries().filter_map(both))
    }

    fn longest_stall_ms(&self) -> [f64; 2] {
        [0, 1].map(|side| {
            let longest = self.0.iter().flat_map(|pair| &pair[side].stalls).max();
            longest.map_or(0.0, |stall| stall.as_secs_f64() * 1e3)
        })
    }
}

fn sum(pairs: impl Iterator<Item = [f64; 2]>) -> [f64; 2] {
    pairs.fold([0.0; 2], |sum, pair| [sum[0] + pair[0], sum[1] + pair[1]])
}

pub fn rows(all: &[Measurement]) -> String {
    let mut rows = String::new();
    let mut row = |case: &str, peer: Contender, [theirs, ours]: [f64; 2], unit: &str, goal: u32| {
        let key = format!("DataFusion queries\t{case}\t{WORKERS}\t{}", peer.name());
        writeln!(rows, "{key}\t{theirs:.0}\t{ours:.0}\t{unit}\t{goal}").expect("it is a string");
    };
    let groups = [
        (Group::Alone, "TPC-H alone"),
        (Group::Mixes, "TPC-H in mixes"),
        (Group::Sorts, "sorts"),
        (Group::Strings, "sorts of strings"),
    ];
    for peer in [Contender::Greedy, Contender::Fair] {
        let pairs = |group| Pairs::of(all, [peer, Contender::Elastic], group);
        let spill_goal = if peer == Contender::Fair { 2 } else { 0 };
        row("failures", peer, pairs(None).failures(), "queries", 2);
        row(
            "failures where either pool completes",
            peer,
            pairs(None).avoidable_failures(),
            "queries",
            0,
        );
        row("spilled where both complete", peer, pairs(None).spilled_mib(), "MiB", spill_goal);
        row("longest stall of a 10 ms timer", peer, pairs(None).longest_stall_ms(), "ms", 1);
        for (group, name) in groups {
            row(&format!("failures, {name}"), peer, pairs(Some(group)).failures(), "queries", 0);
            row(&format!("spilled, {name}"), peer, pairs(Some(group)).spilled_mib(), "MiB", 0);
        }
    }
    let lone = Pairs::of(all, [Contender::Fair, Contender::SparkSharing], None);
    row(
        "failures of lone queries, Spark's sharing",
        Contender::Fair,
        lone.failures(),
        "queries",
        1,
    );
    rows
}
