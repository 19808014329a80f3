//! Calls that are made in the middle of a read's copy, which no host can time.

use super::Store;
use crate::{Config, Manager, Mode, Pool};

/// Makes `call` while the only block of a full store is being copied. Returns what is then booked.
fn booked_after(call: fn(&Manager, &Store)) -> u64 {
    let conf = "spark.memory.offHeap.size 4000\nspark.memory.storageFraction 0";
    let manager = Manager::new(Config::from_conf(conf, 0, 1).unwrap());
    let store = Store::new(&manager).unwrap();
    store.put(1, 9, &[1; 4000]).unwrap();
    let copy = |part: &[u8]| {
        call(&manager, &store);
        part.to_vec()
    };
    assert!(store.read_with(1, 0, 4000, copy).unwrap() == Some((4000, vec![1; 4000])));
    manager.pool_info(Mode::OffHeap, Pool::Storage).unwrap().used
}

#[test]
fn a_block_that_is_being_read_can_be_evicted() {
    assert_eq!(booked_after(|_, store| store.put(2, 0, &[2; 4000]).unwrap()), 4000);
    let task = |manager: &Manager, _: &Store| {
        assert_eq!(manager.acquire_execution(Mode::OffHeap, 1, 4000, None).unwrap(), 4000);
    };
    assert_eq!(booked_after(task), 0);
}

#[test]
fn a_block_that_is_being_read_gives_up_its_storage_when_it_is_replaced_or_removed() {
    assert_eq!(booked_after(|_, store| store.replace(1, 9, &[2; 4000]).unwrap()), 4000);
    let renew = |_: &Manager, store: &Store| {
        store.remove(1).and_then(|_| store.put(1, 9, &[2; 3000])).unwrap();
    };
    assert_eq!(booked_after(renew), 3000);
}

#[test]
fn a_read_outlasts_the_closing_of_its_store() {
    assert_eq!(booked_after(|_, store| store.close()), 0);
}
