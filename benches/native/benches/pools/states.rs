//! States in which the fast path is easily lost, each beside the same calls without that state.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use memledger::{Config, Consumer, Grant, Manager, Mode, Progress};

use crate::Result;
use crate::contenders::{Contender, SIZES, cycle_consumer, repeat};

const MODE: Mode = Mode::OffHeap;
const MIB: u64 = 1 << 20;
const POOL: u64 = 4096 * MIB;
const MANY: usize = 100_000;
const STEP: u64 = 64;

/// Makes a contender under this kind of sharing, in the state or without it.
type Make = fn(&str, bool) -> Result<Contender>;

pub struct State {
    pub section: &'static str,
    pub case: &'static str,
    /// What the calls without the state are called.
    pub peer: &'static str,
    /// How many times slower the state may make them, under Spark's and under elastic sharing.
    pub allowed: [f64; 2],
    pub make: Make,
}

pub const STATES: [State; 7] = [
    State {
        section: "Pressure",
        case: "a request that fits while a task waits for its floor",
        peer: "nobody waiting",
        allowed: [1.5, 1.5],
        make: |sharing, waits| beside_a_waiter(sharing, waits.then_some(Grant::Partial), pairs),
    },
    State {
        section: "Pressure",
        case: "a request that fits while a required one waits",
        peer: "nobody waiting",
        allowed: [1.5, 1.5],
        make: |sharing, waits| beside_a_waiter(sharing, waits.then_some(Grant::Required), pairs),
    },
    State {
        section: "Pressure",
        case: "1,024 steps of 64 bytes while a task waits for its floor",
        peer: "nobody waiting",
        allowed: [2.0, 2.0],
        make: |sharing, waits| beside_a_waiter(sharing, waits.then_some(Grant::Partial), steps),
    },
    State {
        section: "Pressure",
        case: "1,024 steps of 64 bytes while a required request waits",
        peer: "nobody waiting",
        allowed: [2.0, 2.0],
        make: |sharing, waits| beside_a_waiter(sharing, waits.then_some(Grant::Required), steps),
    },
    // Spark moves the pools' border by exactly each request, so each has to take the lock.
    State {
        section: "Growth",
        case: "growing after the cache filled the pool",
        peer: "a fresh pool",
        allowed: [12.0, 1.5],
        make: growing,
    },
    State {
        section: "Scale",
        case: "100,000 busy consumers",
        peer: "their cache misses",
        allowed: [2.0, 2.0],
        make: |sharing, booked| if booked { many_consumers(sharing) } else { Ok(cache_misses()) },
    },
    State {
        section: "Scale",
        case: "another manager beside 100,000 consumers",
        peer: "no neighbour",
        allowed: [2.0, 2.0],
        make: beside_many,
    },
];

fn manager(sharing: &str) -> Result<Manager> {
    let settings = [
        ("spark.memory.offHeap.size", POOL.to_string()),
        ("spark.memledger.sharing", sharing.to_owned()),
    ];
    Ok(Manager::new(Config::from_pairs(settings, 0, 1)?))
}

/// One task holds all but 16 MiB. The timed task works within those, which a third finds too few.
fn beside_a_waiter(
    sharing: &str,
    waiter: Option<Grant>,
    work: impl Fn(&Consumer, u64) -> bool + Sync + 'static,
) -> Result<Contender> {
    let manager = manager(sharing)?;
    let [large, timed, third] = [1, 2, 3].map(|task| Consumer::new(&manager, MODE, task, "sort"));
    let (large, timed, third) = (large?, timed?, third?);
    large.acquire(POOL - 16 * MIB, Grant::Whole, None)?;
    timed.acquire(MIB, Grant::Whole, None)?;
    let request = waiter.map(|grant| third.request(512 * MIB, grant, None)).transpose()?;
    if let Some(Progress::Done(_)) = request {
        return Err("the third task did not wait".into());
    }
    let kept = Mutex::new((large, third, request));
    Ok(Box::new(move |_, passes| {
        let _kept = &kept;
        work(&timed, passes)
    }))
}

fn pairs(consumer: &Consumer, passes: u64) -> bool {
    repeat(passes, |bytes| cycle_consumer(consumer, bytes))
}

/// A pair stays within even a narrow lease. A holding that climbs and then falls leaves it.
fn steps(consumer: &Consumer, passes: u64) -> bool {
    let up = || consumer.acquire(STEP, Grant::Partial, None).is_ok_and(|granted| granted == STEP);
    let down = || consumer.release(STEP).is_ok();
    // A pass is timed as one pair for each of the sizes, so it has as many steps.
    (0..passes).all(|_| SIZES.iter().all(|_| up()) && SIZES.iter().all(|_| down()))
}

/// In each pass a new consumer grows by every size, and releases nothing until it is dropped.
fn growing(sharing: &str, after_the_cache: bool) -> Result<Contender> {
    let manager = manager(sharing)?;
    let pass = move |task| {
        if after_the_cache {
            manager.acquire_storage(MODE, 1, POOL)?;
            manager.release_storage(MODE, POOL)?;
        }
        let consumer = Consumer::new(&manager, MODE, task, "sort")?;
        SIZES.iter().try_for_each(|&bytes| consumer.acquire(bytes, Grant::Whole, None).map(drop))
    };
    Ok(Box::new(move |task, passes| (0..passes).all(|_| pass(task).is_ok())))
}

/// Uses each of `items` in turn, in an order that has nothing to do with their addresses. The sizes
/// are cut to 1 KiB at most, so that all of them fit the pool at once.
fn in_turn<T: Sync + 'static>(
    mut items: Vec<T>,
    cycle: impl Fn(&T, u64) -> bool + Sync + 'static,
) -> Contender {
    fastrand::Rng::with_seed(7).shuffle(&mut items);
    let next = AtomicUsize::new(0);
    Box::new(move |_, passes| {
        (0..passes).all(|_| {
            let first = next.fetch_add(SIZES.len(), Relaxed);
            let turns = (first..).map(|turn| &items[turn % MANY]);
            turns.zip(SIZES.iter()).all(|(item, bytes)| cycle(item, bytes.div_ceil(1024)))
        })
    })
}

fn many_consumers(sharing: &str) -> Result<Contender> {
    let manager = manager(sharing)?;
    let open = |index| Consumer::new(&manager, MODE, index as i64 % 16, "operator");
    let consumers = (0..MANY).map(open).collect::<memledger::Result<_>>()?;
    Ok(in_turn(consumers, cycle_consumer))
}

/// The least that any ledger does: it reads a consumer, and changes a counter that belongs to it.
fn cache_misses() -> Contender {
    #[repr(align(64))]
    struct Line<T>(T);

    let counters: Vec<_> = (0..MANY).map(|_| Line(AtomicU64::new(0))).collect();
    let consumers = (0..MANY).map(|index| Box::new(Line(index))).collect();
    in_turn(consumers, move |consumer, bytes| {
        let Line(counter) = &counters[consumer.0];
        counter.fetch_add(bytes, Relaxed);
        counter.fetch_sub(bytes, Relaxed) == bytes
    })
}

/// All managers of a process share the fast path's lines, which the neighbour's consumers fill.
fn beside_many(sharing: &str, has_neighbour: bool) -> Result<Contender> {
    let neighbour = has_neighbour.then(|| many_consumers(sharing)).transpose()?;
    let passes = (3 * MANY / SIZES.len()) as u64;
    assert!(neighbour.iter().all(|busy| busy(0, passes)), "a grant was not whole");
    let manager = manager(sharing)?;
    Ok(Box::new(move |task, passes| {
        let _kept = &neighbour;
        let consumer = Consumer::new(&manager, MODE, task, "operator").unwrap();
        repeat(passes, |bytes| cycle_consumer(&consumer, bytes))
    }))
}
