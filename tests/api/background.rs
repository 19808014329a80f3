//! The evictions that no request asks for, near the process's limit.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use memledger::{CallbackResult, Config, Eviction, Manager, Pool, StorageLock, Store};

use crate::support::*;

const MIB: u64 = 1 << 20;

/// A manager whose process is past its limit, which leaves the pools about 4 MiB.
fn past_the_limit(settings: &str) -> Manager {
    let conf = format!(
        "spark.memory.offHeap.size 64m\nspark.memledger.sharing elastic\n\
         spark.memledger.processLimit 1m\n{settings}"
    );
    Manager::new(Config::from_conf(&conf, 0, 2).unwrap())
}

/// Lifts the ceiling for long enough to `put` 32 MiB. The next reading brings it back.
fn overfill(manager: &Manager, put: impl Fn() -> memledger::Result<()>) {
    while manager.set_off_heap_ceiling(None).and_then(|()| put()).is_err() {}
}

fn overfill_storage(manager: &Manager) {
    overfill(manager, || manager.acquire_storage(OFF, 1, 32 * MIB));
}

/// `install` makes a callback report each of its calls. Load can only lengthen their pauses.
fn backs_off(install: impl FnOnce(&Manager, Box<dyn Fn() + Send + Sync>)) -> bool {
    let (manager, (called, calls)) = (past_the_limit(""), channel());
    overfill_storage(&manager);
    install(&manager, Box::new(move || _ = called.send(Instant::now())));
    let moments = [(); 7].map(|()| calls.recv_timeout(PATIENCE).unwrap());
    manager.close();
    moments[6] - moments[5] >= Duration::from_millis(320)
}

fn backs_off_from(evictor: fn(&Manager, Eviction) -> CallbackResult) -> bool {
    backs_off(|manager, report| {
        let reporting = move |manager: &Manager, call| {
            report();
            evictor(manager, call)
        };
        manager.set_evictor(reporting).unwrap();
    })
}

#[test]
fn an_evictor_that_fails_is_called_ever_less_often() {
    assert!(backs_off_from(|_, _| Err("the disk is full".into())));
}

#[test]
fn an_evictor_that_frees_next_to_nothing_is_called_ever_less_often() {
    assert!(backs_off_from(|_, _| Ok(())));
    assert!(backs_off_from(|manager, _| Ok(manager.release_storage(OFF, 1)?)));
}

#[test]
fn a_storage_lock_that_fails_is_tried_ever_less_often() {
    struct Broken(Box<dyn Fn() + Send + Sync>);

    impl StorageLock for Broken {
        fn with_lock(&self, _: &mut dyn FnMut()) -> CallbackResult {
            (self.0)();
            Err("it is poisoned".into())
        }
    }

    assert!(backs_off(|manager, report| {
        manager.set_storage_lock(Broken(report)).unwrap();
        evict_as_asked(manager);
    }));
}

#[test]
fn an_evictor_that_recovers_brings_the_cache_under_the_limit() {
    let (manager, failures) = (past_the_limit(""), Mutex::new(0..3));
    let (done, emptied) = channel();
    overfill_storage(&manager);
    let evictor = move |manager: &Manager, _| -> CallbackResult {
        if failures.lock().unwrap().next().is_some() {
            return Err("the disk is full".into());
        }
        manager.release_storage(OFF, MIB)?;
        if used(manager, Pool::Storage) == 24 * MIB {
            done.send(())?;
        }
        Ok(())
    };
    manager.set_evictor(evictor).unwrap();
    emptied.recv_timeout(PATIENCE).unwrap();
}

/// A store whose listener is running on the background thread, and does `action` there.
fn evicting_store(manager: &Manager, action: impl Fn() + Send + Sync + 'static) -> Store {
    let (arrive, arrived) = channel();
    let store = Store::with_listener(manager, move |_| {
        let _ = arrive.send(());
        action();
        Ok(())
    })
    .unwrap();
    overfill(manager, || store.put_object(OFF, 1, 0, (), 32 * MIB));
    arrived.recv_timeout(PATIENCE).unwrap();
    store
}

#[test]
fn closing_a_store_or_a_manager_outwaits_the_background_threads_call() {
    let closes: [fn(&Manager, &Store); 2] = [|_, it| it.close(), |it, _| it.close()];
    for close in closes {
        let (manager, returned) = (past_the_limit(""), Arc::new(AtomicBool::new(false)));
        let returning = returned.clone();
        let store = evicting_store(&manager, move || {
            thread::sleep(Duration::from_millis(100));
            returning.store(true, SeqCst);
        });
        close(&manager, &store);
        assert!(returned.load(SeqCst));
    }
}

#[test]
fn a_close_goes_on_if_the_background_threads_call_needs_the_closers_lock() {
    let manager = past_the_limit("spark.memledger.spillWaitTimeout 10ms");
    let (hosts_lock, (done, returned)) = (Arc::new(Mutex::new(())), channel());
    let (needed, held) = (hosts_lock.clone(), hosts_lock.lock().unwrap());
    let store = evicting_store(&manager, move || _ = done.send(needed.lock().is_ok()));
    store.close();
    drop(held);
    assert_eq!(returned.recv_timeout(PATIENCE), Ok(true));
}
