//! Requests that would fall short only because of another thread's eviction or spill.

use std::thread;

use memledger::{Consumer, Error, Grant, Manager, Pool};

use crate::support::*;

/// Full of storage. Its first eviction frees what it is asked for, and then stops at the gate.
fn full_with_one_slow_eviction() -> (Manager, Keeper) {
    let (manager, (gate, keeper)) = (manager(), gate());
    let gate = std::sync::Mutex::new(Some(gate));
    manager.acquire_storage(OFF, 1, 1200).unwrap();
    let evictor = move |manager: &Manager, call: memledger::Eviction| {
        manager.release_storage(OFF, call.bytes)?;
        let first = gate.lock().unwrap().take();
        first.iter().for_each(Gate::pass);
        Ok(())
    };
    manager.set_evictor(evictor).unwrap();
    (manager, keeper)
}

#[test]
fn a_small_request_outwaits_a_task_that_is_evicting_all_that_may_go() {
    let (manager, keeper) = full_with_one_slow_eviction();
    thread::scope(|scope| {
        scope.spawn(|| drop(holder(&manager, 1, "large", 600)));
        keeper.await_arrival();
        let small = holder(&manager, 2, "small", 0);
        scope.spawn(move || small.acquire(1, Grant::Whole, None).unwrap());
        await_waiters(&manager, 1);
        drop(keeper);
    });
}

#[test]
fn a_task_outwaits_a_put_that_is_evicting() {
    let (manager, keeper) = full_with_one_slow_eviction();
    let join = holder(&manager, 1, "join", 0);
    thread::scope(|scope| {
        scope.spawn(|| manager.acquire_storage(OFF, 2, 480).unwrap());
        keeper.await_arrival();
        scope.spawn(|| join.acquire(240, Grant::Whole, None).unwrap());
        await_waiters(&manager, 1);
        drop(keeper);
    });
    assert_eq!(used(&manager, Pool::Storage), 960);
}

#[test]
fn a_request_outwaits_one_that_holds_the_free_bytes_during_a_spill() {
    let (manager, (gate, keeper)) = (manager(), gate());
    let sort = Consumer::with_spill(&manager, OFF, 1, "sort", move |sort, _| {
        gate.pass();
        Ok(sort.release(sort.usage()?)?)
    });
    sort.as_ref().unwrap().acquire(1100, Grant::Whole, None).unwrap();
    let table = Consumer::owner(&manager, OFF, "table").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| holder(&manager, 1, "join", 300));
        keeper.await_arrival();
        scope.spawn(|| table.acquire(50, Grant::Whole, None).unwrap());
        await_waiters(&manager, 1);
        drop(keeper);
    });
}

#[test]
fn a_request_from_inside_a_callback_waits_for_no_eviction() {
    let (manager, keeper) = full_with_one_slow_eviction();
    let buffer = Consumer::owner(&manager, OFF, "buffer").unwrap();
    let sort = Consumer::with_spill(&manager, OFF, 2, "sort", move |_, _| {
        assert!(matches!(buffer.acquire(100, Grant::Whole, None), Err(Error::Refused(_))));
        Ok(())
    });
    sort.as_ref().unwrap().acquire(1, Grant::Force, None).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| manager.acquire_execution(OFF, 1, 600, None));
        keeper.await_arrival();
        manager.spill_task(OFF, 2, 1).unwrap().wait().unwrap();
        assert_eq!(manager.metrics().unwrap().counters.waits, 0);
        drop(keeper);
    });
}

#[test]
fn a_whole_request_that_cannot_succeed_is_refused_at_once_and_disturbs_nothing() {
    // Past the pool, past the protected blocks, and past what the task cannot spill.
    for bytes in [1300, 700, 550] {
        let manager = manager();
        let evicted = evict_as_asked(&manager);
        let sort = Consumer::with_spill(&manager, OFF, 1, "sort", spill_as_asked).unwrap();
        sort.acquire(100, Grant::Whole, None).unwrap();
        let join = holder(&manager, 1, "join", 100);
        manager.acquire_storage(OFF, 1, 900).unwrap();
        assert!(matches!(join.acquire(bytes, Grant::Whole, None), Err(Error::Refused(_))));
        assert!(matches!(join.allocate_page(bytes, None), Err(Error::Refused(_))));
        assert_eq!((evicted.take(), sort.usage().unwrap()), (vec![], 100));
    }
}

#[test]
fn a_whole_request_waits_only_if_the_others_end_would_let_it_succeed() {
    let manager = manager();
    take(&manager, 1, 1200);
    let join = holder(&manager, 2, "join", 0);
    assert!(matches!(join.acquire(1201, Grant::Whole, None), Err(Error::Refused(_))));
    thread::scope(|scope| {
        scope.spawn(|| join.acquire(1000, Grant::Whole, None).unwrap());
        await_waiters(&manager, 1);
        manager.release_task(1).unwrap();
    });
}

#[test]
fn shares_do_not_grow_by_the_bytes_that_another_threads_put_has_evicted() {
    let manager = manager();
    [(1, 400), (2, 1)].into_iter().for_each(|(task, bytes)| take(&manager, task, bytes));
    manager.acquire_storage(OFF, 1, 700).unwrap();
    let granted = Log::new();
    let log = granted.clone();
    let evictor = move |manager: &Manager, _| {
        manager.release_storage(OFF, 700)?;
        thread::scope(|scope| _ = scope.spawn(|| log.push(ask(manager, 1, 50))));
        Ok(())
    };
    manager.set_evictor(evictor).unwrap();
    manager.acquire_storage(OFF, 2, 600).unwrap();
    assert_eq!(granted.take(), [0]);
}
