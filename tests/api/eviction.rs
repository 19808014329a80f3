use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use memledger::{Error, Eviction, Manager, Pool};

use crate::support::*;

/// Full of storage, with an evictor that the test writes.
fn full(
    evictor: impl Fn(&Manager, Eviction) -> memledger::CallbackResult + Send + Sync + 'static,
) -> Manager {
    let manager = manager();
    manager.acquire_storage(OFF, 1, 1200).unwrap();
    manager.set_evictor(evictor).unwrap();
    manager
}

/// The evictor logs what it is asked for, and frees that once the keeper lets it.
fn full_with_slow_evictor() -> (Manager, Keeper, Log<u64>) {
    let ((gate, keeper), asked) = (gate(), Log::new());
    let log = asked.clone();
    let manager = full(move |manager, call| {
        log.push(call.bytes);
        gate.pass();
        Ok(manager.release_storage(OFF, call.bytes)?)
    });
    (manager, keeper, asked)
}

#[test]
fn an_evictor_that_fails_halfway_leaves_the_books_whole() {
    let failing = AtomicBool::new(true);
    let manager = full(move |manager, call| {
        if failing.swap(false, Relaxed) {
            manager.release_storage(OFF, 150)?;
            return Err(std::io::Error::other("disk full").into());
        }
        Ok(manager.release_storage(OFF, call.bytes.next_multiple_of(150))?)
    });
    let Err(Error::Callback { source, .. }) = manager.acquire_execution(OFF, 1, 400, None) else {
        panic!("the evictor's error is the caller's");
    };
    assert_eq!(source.downcast::<std::io::Error>().unwrap().to_string(), "disk full");
    assert_eq!((used(&manager, Pool::Storage), active_tasks(&manager)), (1050, 0));
    assert_eq!(size(&manager, Pool::Storage) + size(&manager, Pool::Execution), 1200);

    take(&manager, 1, 400);
    assert_eq!(used(&manager, Pool::Storage), 750);
}

#[test]
fn no_call_waits_for_a_blocked_evictor() {
    let (gate, keeper) = gate();
    let manager = full(move |manager, _| {
        gate.pass();
        Ok(manager.release_storage(OFF, 400)?)
    });
    thread::scope(|scope| {
        scope.spawn(|| take(&manager, 1, 300));
        keeper.await_arrival();
        manager.release_storage(OFF, 200).unwrap();
        assert_eq!(used(&manager, Pool::Storage), 1000);
        drop(keeper);
    });
    assert_eq!(used(&manager, Pool::Storage), 600);
}

#[test]
fn what_an_evictor_frees_is_kept_for_its_own_request() {
    let (manager, (gate, keeper)) = (manager_with("spark.memledger.spillWaitTimeout 10ms"), gate());
    manager.acquire_storage(OFF, 1, 1200).unwrap();
    let evictor = move |manager: &Manager, call: Eviction| {
        if call.block == Some(2) {
            manager.release_storage(OFF, call.bytes)?;
            gate.pass();
        }
        Ok(())
    };
    manager.set_evictor(evictor).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| manager.acquire_storage(OFF, 2, 300).unwrap());
        keeper.await_arrival();
        assert!(matches!(manager.acquire_storage(OFF, 3, 300), Err(Error::Refused(_))));
        assert_eq!(ask(&manager, 1, 300), 0);
        drop(keeper);
    });
    assert_eq!(used(&manager, Pool::Storage), 1200);
}

#[test]
fn a_request_evicts_again_if_another_thread_took_the_free_bytes() {
    let (manager, keeper, asked) = full_with_slow_evictor();
    manager.release_storage(OFF, 100).unwrap();
    take(&manager, 2, 100);
    manager.release_execution(OFF, 2, 100).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| take(&manager, 1, 250));
        keeper.await_arrival();
        take(&manager, 2, 40);
        drop(keeper);
    });
    assert_eq!(asked.take(), [150, 40]);
}

#[test]
fn overlapping_evictions_for_execution_leave_the_protected_region_alone() {
    let (manager, keeper, asked) = full_with_slow_evictor();
    thread::scope(|scope| {
        for task in [1, 2] {
            let manager = &manager;
            scope.spawn(move || manager.acquire_execution(OFF, task, 400, Some(PATIENCE)).unwrap());
            keeper.await_arrival();
        }
        drop(keeper);
    });
    assert_eq!(asked.take(), [400, 200]);
    assert_eq!(used(&manager, Pool::Storage), 600);
}

#[test]
fn an_evictor_may_close_the_manager() {
    let manager = full(|manager, _| {
        manager.close();
        Ok(())
    });
    assert!(matches!(manager.acquire_execution(OFF, 1, 100, None), Err(Error::Closed(_))));
}

#[test]
fn an_evictor_may_end_the_asking_task() {
    let manager = full(|manager, call| {
        manager.release_task(1)?;
        Ok(manager.release_storage(OFF, call.bytes)?)
    });
    assert!(matches!(manager.acquire_execution(OFF, 1, 100, None), Err(Error::Cancelled(_))));
    assert_eq!((used(&manager, Pool::Execution), active_tasks(&manager)), (0, 0));
}

#[test]
fn a_panic_in_the_evictor_is_the_callers_error() {
    let manager = full(|_, _| panic!("broken"));
    let error = manager.acquire_storage(OFF, 2, 100).unwrap_err();
    assert_eq!(error.to_string(), "the evictor failed: panic: broken");
    assert_eq!(used(&manager, Pool::Storage), 1200);
}

#[test]
fn a_second_evictor_is_an_error() {
    let error = full(|_, _| Ok(())).set_evictor(|_, _| Ok(())).unwrap_err();
    assert_eq!(error.to_string(), "the manager already has an evictor or a block store");
}

#[test]
fn an_evictor_that_releases_nothing_serves_nobody() {
    let manager = manager();
    manager.acquire_storage(OFF, 1, 800).unwrap();
    take(&manager, 1, 400);
    manager.set_evictor(|manager, _| Ok(manager.release_storage(OFF, 0)?)).unwrap();
    let mut waiting = pending(&manager, 2, 100);
    assert_eq!(ask(&manager, 1, 100), 0);
    assert_eq!(waiting.resume().unwrap(), None);
}
