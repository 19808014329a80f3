//! The pool's answers to single reservations.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use memledger::{Consumer, Grant, Manager, Mode};
use memledger_datafusion::MemledgerPool;

use crate::{assert_refused, fill, fixed, off_heap, spiller};

const TASK: i64 = 7;

fn pool_in(manager: &Manager) -> Arc<dyn MemoryPool> {
    Arc::new(MemledgerPool::new(manager, TASK).with_max_wait(Duration::ZERO))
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
fn idle_spillers_do_not_hold_a_busy_one_to_an_equal_part() {
    let pool = pool_in(&off_heap(1000));
    let (sorts, join) = ([(); 8].map(|()| spiller("sort", &pool)), fixed("join", &pool));
    assert_eq!(fill(&sorts[0]), 620);
    assert_refused(sorts[0].try_grow(10), "\"sort\" of task 7: 620 B, peak 620 B\n");
    assert_eq!(fill(&join), 380);
}

#[test]
fn a_consumers_reservations_share_one_part() {
    let pool = pool_in(&off_heap(800));
    let (sort, _idle) = (spiller("sort", &pool), spiller("idle", &pool));
    sort.try_grow(300).unwrap();
    assert_eq!(fill(&sort.new_empty()), 200);
}

#[test]
fn a_spiller_that_has_nothing_left_to_spill_may_pass_its_part() {
    let pool = pool_in(&off_heap(800));
    let (sort, _idle) = (spiller("sort", &pool), spiller("idle", &pool));
    sort.try_grow(750).unwrap();
    assert_refused(sort.try_grow(1), "the consumer's part");
    sort.shrink(400);
    sort.try_grow(420).unwrap();
}

#[test]
fn a_second_reservation_may_grow_into_room_that_its_consumer_had_before() {
    let pool = pool_in(&off_heap(800));
    let (runs, _idle, join) =
        (spiller("groups", &pool), spiller("idle", &pool), fixed("join", &pool));
    runs.try_grow(500).unwrap();
    runs.shrink(250);
    join.try_grow(200).unwrap();
    assert_eq!(fill(&runs.new_empty()), 250);
}

#[test]
fn a_query_keeps_to_its_own_limit_until_its_pool_is_dropped() -> Result<()> {
    let query_id = TASK;
    let whole = MemledgerPool::with_size(1000)?;
    let manager = whole.manager().expect("it is not attached");
    let pool = MemledgerPool::new(manager, query_id).with_limit(300)?;

    let limited: Arc<dyn MemoryPool> = Arc::new(pool);
    assert!(matches!(limited.memory_limit(), MemoryLimit::Finite(300)));
    let join = fixed("join", &limited);
    assert_eq!(fill(&join), 300);
    assert_refused(join.try_grow(1), "own limit of 300 B");
    assert_eq!(manager.task_usage(TASK).unwrap(), 300);
    drop((join, limited));
    assert_eq!(fill(&fixed("join", &pool_in(manager))), 1000);
    Ok(())
}

#[test]
fn a_spiller_borrows_from_other_queries_only_under_elastic_sharing() {
    let elastic = MemledgerPool::with_size(1200).unwrap().manager().unwrap().clone();
    for (manager, most) in [(off_heap(1200), 600), (elastic, 900)] {
        manager.acquire_execution(Mode::OffHeap, 8, 1, None).unwrap();
        assert_eq!(fill(&spiller("sort", &pool_in(&manager))), most);
    }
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
