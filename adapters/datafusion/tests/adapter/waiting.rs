//! When `try_grow` waits, and what becomes of tokio's other tasks meanwhile.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use memledger::{Manager, Mode};
use memledger_datafusion::MemledgerPool;
use tokio::task::LocalSet;

use crate::{assert_refused, fixed, off_heap, sort_and_merge, spiller};

const HOG: i64 = 8;

/// A manager of which another task holds every byte, and a pool in it.
fn crowded_out(max_wait: Duration) -> (Manager, Arc<dyn MemoryPool>) {
    let manager = off_heap(1000);
    manager.acquire_execution(Mode::OffHeap, HOG, 1000, None).unwrap();
    let pool = MemledgerPool::new(&manager, 7).with_max_wait(max_wait);
    (manager, Arc::new(pool))
}

fn has_waiters(manager: &Manager) -> bool {
    !manager.waiters(Mode::OffHeap).unwrap().is_empty()
}

fn waits(manager: &Manager) -> u64 {
    manager.metrics().unwrap().counters.waits
}

#[test]
fn a_thread_outside_tokio_waits_for_other_tasks() {
    let (manager, pool) = crowded_out(Duration::MAX);
    let patient = thread::spawn(move || fixed("join", &pool).try_grow(900));
    while !has_waiters(&manager) {
        thread::yield_now();
    }
    manager.release_task(HOG).unwrap();
    patient.join().unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_only_worker_runs_the_task_that_frees_the_memory_while_a_request_waits() {
    let (manager, pool) = crowded_out(Duration::MAX);
    let patient = tokio::spawn(async move {
        tokio::spawn(async move {
            while !has_waiters(&manager) {
                tokio::task::yield_now().await;
            }
            manager.release_task(HOG).unwrap();
        });
        fixed("join", &pool).try_grow(100)
    });
    patient.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_runtime_with_no_workers_is_refused_without_waiting() {
    let (manager, pool) = crowded_out(Duration::MAX);
    assert_refused(fixed("join", &pool).try_grow(100), "task 8");
    assert_eq!(waits(&manager), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_local_set_is_refused_without_waiting() {
    let (manager, pool) = crowded_out(Duration::MAX);
    let local = LocalSet::new();
    let asking = local.spawn_local(async move { fixed("join", &pool).try_grow(100) });
    assert_refused(local.run_until(asking).await.unwrap(), "task 8");
    assert_eq!(waits(&manager), 0);
}

#[test]
fn a_spiller_that_has_something_to_spill_does_not_wait() {
    let (manager, pool) = crowded_out(Duration::MAX);
    let sort = spiller("sort", &pool);
    sort.grow(10);
    assert_refused(sort.try_grow(100), "task 8");
    assert_eq!(waits(&manager), 0);
}

#[test]
fn a_spiller_in_the_middle_of_its_spill_does_not_wait() {
    let (manager, pool) = crowded_out(Duration::from_millis(200));
    let (sort, merge) = sort_and_merge(&pool);
    sort.grow(100);
    assert_refused(sort.try_grow(100), "task 8");
    merge.grow(sort.free());
    assert_refused(sort.try_grow(50), "task 8");
    assert_eq!(waits(&manager), 0);
}

#[test]
fn a_query_waits_in_vain_once_and_not_for_every_batch() {
    let (manager, pool) = crowded_out(Duration::from_secs(1));
    let channels = [(); 4].map(|()| spiller("channel", &pool));
    for channel in channels.iter().cycle().take(20) {
        assert_refused(channel.try_grow(100), "task 8");
    }
    assert_eq!(waits(&manager), 1);

    assert_refused(fixed("join", &pool).try_grow(100), "task 8");
    assert_eq!(waits(&manager), 2);
}

/// Asks for 300 of 1000 bytes while `holder`, of the same query, has 800. It gives them back once
/// the request has been refused.
fn assert_waits_for(holder: impl FnOnce(&Arc<dyn MemoryPool>) -> Vec<MemoryReservation>) {
    let manager = off_heap(1000);
    let pool: Arc<dyn MemoryPool> = Arc::new(MemledgerPool::new(&manager, 7));
    let held = holder(&pool);
    assert_eq!(pool.reserved(), 800);
    let refusals = || manager.metrics().unwrap().counters.refusals;
    let before = refusals();
    let patient = thread::spawn(move || fixed("join[1]", &pool).try_grow(300));
    while refusals() == before && !has_waiters(&manager) {
        thread::yield_now();
    }
    drop(held);
    patient.join().unwrap().unwrap();
}

#[test]
fn a_partition_of_a_join_waits_for_another_to_finish() {
    assert_waits_for(|pool| {
        let join = fixed("join[0]", pool);
        join.try_grow(800).unwrap();
        vec![join]
    });
}

#[test]
fn a_request_waits_for_a_spill_whose_rows_are_with_the_sorts_merge() {
    assert_waits_for(|pool| {
        let (sort, merge) = sort_and_merge(pool);
        sort.try_grow(790).unwrap();
        assert_refused(sort.try_grow(300), "ExternalSorter");
        merge.grow(sort.free());
        vec![sort, merge]
    });
}

#[test]
fn a_request_stops_waiting_for_its_own_query_once_that_stands_still() {
    let pool = MemledgerPool::new(&off_heap(1000), 7).with_max_wait(Duration::MAX);
    let pool: Arc<dyn MemoryPool> = Arc::new(pool);
    let (idle, join) = (fixed("idle", &pool), fixed("join", &pool));
    idle.try_grow(800).unwrap();
    assert_refused(join.try_grow(300), "\"idle\" of task 7: 800 B");
}
