//! What the public API hides: whether a call takes the fast path.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::fast_path::Key;
use crate::{Config, Consumer, Grant, Manager, Mode, Progress};

const OFF: Mode = Mode::OffHeap;
const MIB: u64 = 1 << 20;

fn manager(sharing: &str) -> Manager {
    let conf = format!("spark.memory.offHeap.size 1000m\nspark.memledger.sharing {sharing}");
    Manager::new(Config::from_conf(&conf, 0, 4).unwrap())
}

fn take(manager: &Manager, task: i64, bytes: u64) {
    assert_eq!(manager.acquire_execution(OFF, task, bytes, Some(Duration::ZERO)).unwrap(), bytes);
}

/// Whether a task that keeps acquiring and releasing a little soon does so within a lease.
fn reaches_the_fast_path(manager: &Manager, task: i64) -> bool {
    for _ in 0..4 {
        take(manager, task, 1000);
        manager.release_execution(OFF, task, 1000).unwrap();
    }
    let key = Key::task(manager.id(), OFF, task);
    key.acquire(1000) && key.release(1000)
}

#[test]
fn a_task_a_consumer_and_storage_each_get_a_lease() {
    let manager = manager("spark");
    assert!(reaches_the_fast_path(&manager, 1));
    let sort = Consumer::new(&manager, OFF, 2, "sort").unwrap();
    sort.acquire(1000, Grant::Whole, None).unwrap();
    manager.acquire_storage(OFF, 1, 1000).unwrap();
    let keys = [Key::consumer(sort.id()), Key::storage(manager.id(), OFF)];
    assert_eq!(keys.map(|key| key.acquire(1000)), [true; 2]);
    manager.snapshot().unwrap();
    assert_eq!(keys.map(|key| key.acquire(1000)), [false; 2]);
}

#[test]
fn a_borrower_gets_a_lease() {
    let manager = manager("elastic");
    (2..5).for_each(|task| take(&manager, task, MIB));
    take(&manager, 1, 500 * MIB);
    assert!(reaches_the_fast_path(&manager, 1));
}

#[test]
fn a_small_task_gets_a_lease_while_another_waits() {
    for (sharing, grant) in
        [("spark", Grant::Partial), ("elastic", Grant::Partial), ("elastic", Grant::Required)]
    {
        let manager = manager(sharing);
        take(&manager, 1, 950 * MIB);
        let join = Consumer::new(&manager, OFF, 2, "join").unwrap();
        let waiting = join.request(300 * MIB, grant, None).unwrap();
        assert!(matches!(waiting, Progress::Pending(_)));
        assert!(reaches_the_fast_path(&manager, 3), "{sharing}, {grant:?}");
    }
}

#[test]
fn under_elastic_sharing_a_task_grows_into_an_emptied_cache_within_leases() {
    let manager = manager("elastic");
    manager.acquire_storage(OFF, 1, 1000 * MIB).unwrap();
    manager.release_storage(OFF, 1000 * MIB).unwrap();
    let key = Key::task(manager.id(), OFF, 1);
    let slow =
        (0..10_000).filter(|_| !key.acquire(64 << 10)).inspect(|_| take(&manager, 1, 64 << 10));
    assert!(slow.count() < 100);
}

#[test]
fn a_hundred_thousand_busy_consumers_nearly_all_get_a_lease() {
    let manager = manager("spark");
    let consumers: Vec<_> =
        (0..100_000).map(|task| Consumer::new(&manager, OFF, task % 8, "sort").unwrap()).collect();
    for consumer in consumers.iter().cycle().take(300_000) {
        consumer.acquire(100, Grant::Whole, None).unwrap();
        consumer.release(100).unwrap();
    }
    let leased = consumers.iter().filter(|consumer| Key::consumer(consumer.id()).acquire(100));
    assert!(leased.count() > 95_000);
}

#[test]
fn a_consumer_that_is_dropped_by_the_hosts_own_panic_breaks_nothing() {
    let manager = manager("spark");
    let panicking =
        || Consumer::new(&manager, OFF, 1, "sort").map(|_sort| panic!("the host's fault"));
    catch_unwind(AssertUnwindSafe(panicking)).unwrap_err();
    take(&manager, 1, 1000 * MIB);
}
