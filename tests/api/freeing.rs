//! What is freed while its callback runs.

use std::sync::{Arc, Mutex};

use memledger::{Consumer, Error, Grant, Manager, Pool, Store};

use crate::support::*;

/// A consumer of task 1 that holds the whole pool. It is freed as it spills, and then fails.
fn freed_while_it_spills(manager: &Manager, error: fn() -> memledger::CallbackError) {
    let slot = Arc::new(Mutex::new(None));
    let own = slot.clone();
    let sort = Consumer::with_spill(manager, OFF, 1, "sort", move |_, _| {
        drop(own.lock().unwrap().take());
        Err(error())
    })
    .unwrap();
    sort.acquire(1200, Grant::Whole, None).unwrap();
    *slot.lock().unwrap() = Some(sort);
}

#[test]
fn a_consumer_that_is_freed_while_it_spills_does_not_fail_its_own_task() {
    for grant in [Grant::Partial, Grant::Whole, Grant::Required] {
        let manager = manager();
        freed_while_it_spills(&manager, || "nothing is left to release".into());
        assert_eq!(holder(&manager, 1, "join", 0).acquire(300, grant, None).unwrap(), 300);
        assert_eq!(used(&manager, Pool::Execution), 0);
    }
}

#[test]
fn a_consumer_that_is_freed_while_it_spills_does_not_fail_its_host() {
    let manager = manager();
    freed_while_it_spills(&manager, || panic!("nothing is left to release"));
    assert_eq!(manager.spill_task(OFF, 1, 300).unwrap().wait().unwrap(), 1200);
}

#[test]
fn an_excused_failure_is_dropped_outside_the_managers_lock() {
    #[derive(Debug, thiserror::Error)]
    #[error("it calls back in when it is dropped")]
    struct Nosy(Manager, Log<u64>);

    impl Drop for Nosy {
        fn drop(&mut self) {
            self.1.push(used(&self.0, Pool::Execution));
        }
    }

    let (manager, seen) = (manager(), Log::new());
    let (host, log) = (manager.clone(), seen.clone());
    let sort = Consumer::with_spill(&manager, OFF, 2, "sort", move |_, _| {
        host.release_task(2)?;
        Err(Nosy(host.clone(), log.clone()).into())
    })
    .unwrap();
    sort.declare(memledger::Trait::SpillsForOthers).unwrap();
    sort.acquire(1200, Grant::Whole, None).unwrap();
    let (done, answer) = std::sync::mpsc::channel();
    std::thread::spawn(move || done.send((require(&manager, 1, 300).unwrap(), seen.take())));
    let answer = answer.recv_timeout(PATIENCE);
    // After a deadlock, dropping the consumer would hang the test.
    std::mem::forget(sort);
    assert_eq!(answer, Ok((300, vec![0])));
}

#[test]
fn a_store_that_is_closed_while_it_evicts_does_not_fail_the_asker() {
    let (manager, slot) = (manager(), Arc::new(Mutex::new(None::<Store>)));
    let own = slot.clone();
    let store = Store::with_listener(&manager, move |_| {
        let store = own.lock().unwrap().take().ok_or(Error::Closed("block store"))?;
        store.close();
        Ok(store.contains(1).map(drop)?)
    })
    .unwrap();
    store.put(1, 0, &[0; 1200]).unwrap();
    *slot.lock().unwrap() = Some(store);
    take(&manager, 1, 300);
}
