//! The pool's answers to single reservations.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use memledger::{Consumer, Grant, Manager, Mode};
use memledger_datafusion::MemledgerPool;

use crate::off_heap;

const TASK: i64 = 7;

fn pool_in(manager: &Manager) -> Arc<dyn MemoryPool> {
    Arc::new(MemledgerPool::new(manager, TASK))
}

fn fixed(name: &str, pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
    MemoryConsumer::new(name).register(pool)
}

fn spiller(name: &str, pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
    MemoryConsumer::new(name).with_can_spill(true).register(pool)
}

/// Grows in steps of 10 until it is refused.
fn fill(reservation: &MemoryReservation) -> usize {
    while reservation.try_grow(10).is_ok() {}
    reservation.size()
}

#[track_caller]
fn assert_refused(answer: Result<()>, words: &str) {
    match answer {
        Err(DataFusionError::ResourcesExhausted(why)) => assert!(why.contains(words), "{why}"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_consumer_is_one_named_consumer_whatever_its_reservations() {
    let manager = off_heap(1000);
    let pool = pool_in(&manager);
    let consumers = || {
        let tasks = manager.snapshot().unwrap().off_heap.tasks.into_iter();
        let consumers = tasks.flat_map(|task| task.consumers);
        consumers.map(|c| format!("{} {}", c.name, c.used)).collect::<Vec<_>>()
    };
    let (join, twin) = (fixed("join", &pool), fixed("join", &pool));
    join.try_grow(300).unwrap();
    twin.try_grow(50).unwrap();
    let half = join.split(100);
    assert_eq!(consumers(), ["join 300", "join 50"]);
    drop((join, twin));
    assert_eq!(consumers(), ["join 100"]);
    assert_eq!(pool.reserved(), 100);
    drop(half);
    assert!(consumers().is_empty());
}

#[test]
fn a_refusal_names_the_holders_and_books_nothing() {
    let pool = pool_in(&off_heap(1000));
    let (join, window) = (fixed("join", &pool), fixed("window", &pool));
    join.try_grow(900).unwrap();
    assert_refused(window.try_grow(101), "\"join\" of task 7: 900 B");
    assert_refused(window.try_grow(usize::MAX), "\"join\"");
    assert_eq!(pool.reserved(), 900);
}

#[test]
fn grow_overdraws_and_others_get_nothing_until_it_is_paid_back() {
    let pool = pool_in(&off_heap(1000));
    let (scan, join) = (fixed("scan", &pool), fixed("join", &pool));
    scan.grow(1200);
    assert_eq!(pool.reserved(), 1200);
    assert_refused(join.try_grow(1), "overdraft");
    scan.shrink(300);
    assert_eq!(fill(&join), 100);
}

#[test]
fn spillers_get_equal_parts_of_what_the_others_leave() {
    let pool = pool_in(&off_heap(1000));
    let (first, second, join) =
        (spiller("first", &pool), spiller("second", &pool), fixed("join", &pool));
    join.try_grow(200).unwrap();
    assert_eq!(fill(&first), 400);
    assert_refused(
        first.try_grow(1),
        "Largest holders:\n  consumer \"first\" of task 7: 400 B, peak 400 B",
    );
    assert_eq!(fill(&second), 400);
    drop(second);
    assert_eq!(fill(&first), 800);
}

#[test]
fn a_spiller_that_holds_nothing_may_pass_its_part() {
    let pool = pool_in(&off_heap(1000));
    let (first, _second) = (spiller("first", &pool), spiller("second", &pool));
    first.try_grow(700).unwrap();
    assert_refused(first.try_grow(1), "500.0 B part");
}

#[test]
fn the_parts_follow_the_tasks_share() {
    let manager = off_heap(1200);
    let pool = pool_in(&manager);
    let (first, second) = (spiller("first", &pool), spiller("second", &pool));
    manager.acquire_execution(Mode::OffHeap, 8, 1, None).unwrap();
    assert!(matches!(pool.memory_limit(), MemoryLimit::Finite(600)));
    assert_eq!((fill(&first), fill(&second)), (300, 300));
    manager.release_task(8).unwrap();
    assert_eq!((fill(&first), fill(&second)), (600, 600));
}

#[test]
fn a_request_spills_the_tasks_other_consumers_which_reserved_does_not_count() {
    let manager = off_heap(1000);
    let pool = pool_in(&manager);
    let host = Consumer::with_spill(&manager, Mode::OffHeap, TASK, "host", |host, spill| {
        Ok(host.release(spill.bytes)?)
    });
    let host = host.unwrap();
    host.acquire(1000, Grant::Whole, None).unwrap();
    let sort = spiller("sort", &pool);
    sort.try_grow(600).unwrap();
    assert_eq!((host.usage().unwrap(), pool.reserved()), (400, 600));
}

#[test]
fn try_grow_waits_for_other_tasks_but_not_without_limit() {
    let manager = off_heap(1000);
    manager.acquire_execution(Mode::OffHeap, 8, 1000, None).unwrap();
    let waiting = |limit| {
        let pool = MemledgerPool::new(&manager, TASK).with_max_wait(limit);
        fixed("join", &(Arc::new(pool) as _)).try_grow(100)
    };
    assert_refused(waiting(Duration::ZERO), "task 8");
    assert_refused(waiting(Duration::from_millis(10)), "task 8");
    assert_refused(fixed("join", &pool_in(&manager)).try_grow(100), "task 8");

    thread::scope(|scope| {
        let patient = scope.spawn(|| waiting(Duration::MAX));
        while manager.snapshot().unwrap().off_heap.waiters.is_empty() {
            thread::yield_now();
        }
        manager.release_task(8).unwrap();
        patient.join().unwrap().unwrap();
    });
}

#[test]
fn an_ended_task_or_closed_manager_fails_the_query_instead_of_making_it_spill() {
    let manager = off_heap(1000);
    let pool = pool_in(&manager);
    let failure = |reservation: &MemoryReservation| match reservation.try_grow(1).unwrap_err() {
        error if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => panic!(),
        error => error.to_string(),
    };
    let sort = spiller("sort", &pool);
    sort.try_grow(100).unwrap();
    manager.release_task(TASK).unwrap();
    assert!(failure(&sort).contains("cancelled"));
    sort.grow(10);
    sort.free();
    manager.close();
    assert!(failure(&fixed("late", &pool)).contains("closed"));
    assert_eq!(pool.reserved(), 0);
}

#[test]
fn any_name_will_do() {
    let pool = pool_in(&off_heap(1000));
    for name in ["", "a\0b", &"€".repeat(5000)] {
        fixed(name, &pool).try_grow(1).unwrap();
    }
}

#[test]
fn consumers_that_come_and_go_on_many_threads_keep_their_own_books() {
    let pool = pool_in(&off_heap(1 << 20));
    let churn = || {
        let reservations: Vec<_> = (0..500).map(|_| fixed("scan", &pool)).collect();
        reservations.iter().for_each(|scan| scan.try_grow(3).unwrap());
        reservations.into_iter().step_by(2).collect::<Vec<_>>()
    };
    let kept =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(churn)).map(|t| t.join().unwrap()));
    assert_eq!(pool.reserved(), 4 * 250 * 3);
    drop(kept);
    assert_eq!(pool.reserved(), 0);
}
