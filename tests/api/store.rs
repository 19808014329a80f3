use std::sync::{Arc, OnceLock};
use std::thread;

use memledger::{Config, Error, Manager, Mode, Pool, Store};

use crate::support::*;

fn logging(manager: &Manager) -> (Store, Log<u64>) {
    let evicted = Log::new();
    let log = evicted.clone();
    let store = Store::with_listener(manager, move |block| {
        log.push(block.id());
        Ok(())
    });
    (store.unwrap(), evicted)
}

/// Puts blocks 1 to 6, of 200 bytes each, which fill the pool.
fn fill(store: &Store, groups: [u64; 6]) {
    for (block, group) in (1..).zip(groups) {
        store.put(block, group, &[block as u8; 200]).unwrap();
    }
}

#[test]
fn the_least_recently_used_unpinned_blocks_go_first() {
    let (store, evicted) = logging(&manager());
    fill(&store, [0; 6]);
    let pin = store.pin(1).unwrap().unwrap();
    for block in [3, 4, 5, 6] {
        store.pin(block).unwrap();
    }
    assert!(store.contains(2).unwrap());
    store.put(7, 0, &[7; 300]).unwrap();
    assert_eq!(evicted.take(), [2, 3]);
    assert_eq!(pin.bytes().unwrap(), [1; 200]);
}

#[test]
fn a_block_does_not_evict_its_own_group_but_execution_does() {
    let manager = manager();
    let (store, evicted) = logging(&manager);
    fill(&store, [9, 9, 8, 9, 0, 9]);
    store.put(7, 9, &[0; 400]).unwrap();
    assert_eq!(evicted.take(), [3, 5]);
    take(&manager, 1, 100);
    assert_eq!(evicted.take(), [1]);
}

#[test]
fn nothing_goes_unless_enough_can() {
    let (store, evicted) = logging(&manager());
    fill(&store, [9, 9, 8, 9, 9, 9]);
    assert!(matches!(store.put(7, 9, &[0; 201]), Err(Error::Refused(_))));
    assert!(evicted.take().is_empty());
    store.put(7, 9, &[0; 200]).unwrap();
}

#[test]
fn only_the_mode_asked_for_is_evicted() {
    let conf = "spark.testing true\nspark.memory.fraction 1\nspark.memory.offHeap.size 1200";
    let (store, evicted) = logging(&Manager::new(Config::from_conf(conf, 1000, 1).unwrap()));
    store.put_object(Mode::OnHeap, 10, 0, "older", 1000).unwrap();
    fill(&store, [0; 6]);
    store.put(7, 0, &[0; 1]).unwrap();
    assert_eq!(store.pin(10).unwrap().unwrap().object(), Some(&"older"));
    store.put_object(Mode::OnHeap, 11, 0, "newer", 1).unwrap();
    assert_eq!(evicted.take(), [1, 10]);
}

#[test]
fn a_failing_listener_keeps_its_block_and_the_later_ones() {
    let manager = manager();
    let store = Store::with_listener(&manager, |block| {
        if block.id() == 2 { Err("disk full".into()) } else { Ok(()) }
    });
    let store = store.unwrap();
    fill(&store, [0; 6]);
    assert_eq!(
        store.put(7, 0, &[0; 600]).unwrap_err().to_string(),
        "the evictor failed: disk full"
    );
    assert_eq!(
        [1, 2, 3, 7].map(|block| store.contains(block).unwrap()),
        [false, true, true, false]
    );
    assert_eq!(used(&manager, Pool::Storage), 1000);
}

#[test]
fn a_pinned_block_stays_valid_and_booked_whatever_is_removed_or_closed() {
    let manager = manager();
    let store = Store::new(&manager).unwrap();
    fill(&store, [0; 6]);
    let [first, second] = [1, 2].map(|block| store.pin(block).unwrap().unwrap());
    assert!(store.remove(1).unwrap() && !store.remove(1).unwrap());
    assert_eq!(used(&manager, Pool::Storage), 1200);
    store.close();
    drop(first);
    assert_eq!(used(&manager, Pool::Storage), 200);
    manager.close();
    assert_eq!(second.bytes().unwrap(), [2; 200]);
}

#[test]
fn putting_a_present_block_is_an_error_that_evicts_nothing() {
    let (store, evicted) = logging(&manager());
    fill(&store, [0; 6]);
    assert_eq!(
        store.put(6, 0, &[0; 10]).unwrap_err().to_string(),
        "block 6 is already in the store"
    );
    assert!(evicted.take().is_empty());
}

#[test]
fn a_manager_has_one_store_at_a_time() {
    let manager = manager();
    let store = Store::new(&manager).unwrap();
    Store::new(&manager).unwrap_err();
    fill(&store, [0; 6]);
    take(&manager, 1, 100);
    drop(store);
    fill(&Store::new(&manager).map(|store| (manager.release_task(1), store).1).unwrap(), [0; 6]);
    assert_eq!(used(&manager, Pool::Storage), 0);
}

#[test]
fn a_block_that_is_pinned_while_it_or_another_is_written_stays() {
    for (pinned, shown) in [(1, vec![1, 2, 3]), (2, vec![1, 3])] {
        let (manager, (gate, keeper), evicted) = (manager(), gate(), Log::new());
        let log = evicted.clone();
        let store = Store::with_listener(&manager, move |block| {
            gate.pass();
            log.push(block.id());
            Ok(())
        });
        let store = store.unwrap();
        fill(&store, [0; 6]);
        let _pin = thread::scope(|scope| {
            scope.spawn(|| store.put(7, 0, &[0; 400]).unwrap());
            keeper.await_arrival();
            let pin = store.pin(pinned).unwrap();
            drop(keeper);
            pin
        });
        assert_eq!(evicted.take(), shown);
        assert!(store.contains(pinned).unwrap());
    }
}

#[test]
fn a_listener_may_use_and_close_its_store() {
    let (manager, own) = (manager(), Arc::new(OnceLock::<Store>::new()));
    let inside = own.clone();
    let store = Store::with_listener(&manager, move |block| {
        let store = inside.get().unwrap();
        assert!(store.remove(block.id())?);
        store.close();
        Ok(())
    });
    let store = own.get_or_init(|| store.unwrap());
    fill(store, [0; 6]);
    assert!(matches!(store.put(7, 0, &[0; 400]), Err(Error::Closed("block store"))));
    assert_eq!(used(&manager, Pool::Storage), 0);
}
