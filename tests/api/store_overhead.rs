//! What a store holds beyond its blocks' bytes is bounded by its pool.

use std::thread;

use memledger::{Error, Manager, Pin, Pool, Store};

use crate::support::*;

const POOL: u64 = 32 << 20;
const BLOCKS: u64 = POOL / 2048;

/// A full store whose even blocks are pinned, and are its oldest.
fn with_every_other_block_pinned(manager: &Manager) -> (Store, Vec<Pin>) {
    let store = Store::new(manager).unwrap();
    (0..BLOCKS).for_each(|block| store.put(block, 0, &[block as u8; 2048]).unwrap());
    let pin = |block| store.pin(block).unwrap().unwrap();
    let pins = (0..BLOCKS).step_by(2).map(pin).collect();
    (1..BLOCKS).step_by(2).for_each(|block| drop(pin(block)));
    (store, pins)
}

fn overhead_percent(store: &Store) -> u64 {
    store.figures().unwrap().overhead_bytes * 100 / POOL
}

#[test]
fn the_gaps_between_pinned_blocks_are_closed_as_the_pins_end() {
    for evicts in [false, true] {
        let manager = manager_with("spark.memory.offHeap.size 32m");
        let (store, mut pins) = with_every_other_block_pinned(&manager);
        match evicts {
            true => take(&manager, 1, POOL / 2),
            false => (1..BLOCKS).step_by(2).for_each(|block| _ = store.remove(block).unwrap()),
        }
        assert!(overhead_percent(&store) >= 50);
        pins.truncate(pins.len() / 2);
        assert!(overhead_percent(&store) <= 36, "{}%", overhead_percent(&store));
        drop(pins);
        assert!(overhead_percent(&store) <= 8, "{}%", overhead_percent(&store));

        for block in (0..BLOCKS).step_by(2) {
            assert!(store.pin(block).unwrap().unwrap().bytes().unwrap() == [block as u8; 2048]);
        }
    }
}

#[test]
fn pins_that_keep_no_gaps_do_not_put_off_the_closing_of_others() {
    let store = Store::new(&manager_with("spark.memory.offHeap.size 32m")).unwrap();
    let put_and_pin = |block, bytes: &[u8]| {
        store.put(block, 0, bytes).unwrap();
        store.pin(block).unwrap().unwrap()
    };
    let _dense: Vec<_> = (0..20_000).map(|block| put_and_pin(BLOCKS + block, &[0; 8])).collect();
    let mut pins: Vec<_> = (0..BLOCKS / 2).map(|block| put_and_pin(block, &[0; 2048])).collect();
    pins.retain(|pin| pin.id() % 2 == 0);
    (1..BLOCKS / 2).step_by(2).for_each(|block| _ = store.remove(block).unwrap());
    assert!(overhead_percent(&store) >= 29);
    drop(pins);
    assert!(overhead_percent(&store) <= 11, "{}%", overhead_percent(&store));
}

#[test]
fn old_blocks_that_were_pinned_keep_their_age_when_they_are_moved() {
    let manager = manager_with("spark.memory.offHeap.size 32m");
    let (store, mut pins) = with_every_other_block_pinned(&manager);
    take(&manager, 1, POOL / 2);
    pins.drain(..pins.len() * 2 / 5);
    assert!(overhead_percent(&store) <= 42, "{}%", overhead_percent(&store));
    store.put(BLOCKS, 0, &[0; 4096]).unwrap();
    assert_eq!([0, 2, 4].map(|block| store.contains(block).unwrap()), [false, false, true]);
}

#[test]
fn the_gaps_that_removed_blocks_leave_with_their_last_pins_are_closed() {
    let (store, pins) =
        with_every_other_block_pinned(&manager_with("spark.memory.offHeap.size 32m"));
    (0..BLOCKS).step_by(2).for_each(|block| _ = store.remove(block).unwrap());
    drop(pins);
    assert!(overhead_percent(&store) <= 8, "{}%", overhead_percent(&store));
}

/// What a pool of 1200 bytes has records for: (1200 + 1 MiB) / 64.
const RECORDS: u64 = 16_402;

#[test]
fn a_store_that_is_out_of_records_evicts_its_oldest_blocks() {
    type Put = fn(&Store, u64);
    let puts: [(Put, u64); 4] = [
        (|store, block| store.put(block, 0, &[]).unwrap(), RECORDS),
        (|store, block| store.replace(block, 0, &[]).unwrap(), RECORDS),
        (|store, block| store.unroll(OFF, block, 0).unwrap().finish().unwrap(), RECORDS),
        (|store, block| store.put_object(OFF, block, 0, (), 0).unwrap(), RECORDS / 2),
    ];
    for (put, most) in puts {
        let (manager, evicted) =
            (manager_with("spark.storage.unrollMemoryThreshold 1"), Log::new());
        let log = evicted.clone();
        let store = Store::with_listener(&manager, move |block| {
            log.push(block.id());
            Ok(())
        });
        let store = store.unwrap();
        (0..most).for_each(|block| put(&store, block));
        store.pin(1).unwrap();
        (most..most + 3).for_each(|block| put(&store, block));
        assert_eq!((evicted.take(), store.figures().unwrap().blocks), (vec![0, 2, 3], most));
        assert_eq!(used(&manager, Pool::Storage), 0);
    }
}

#[test]
fn threads_that_share_the_last_records_are_not_refused() {
    let store = &Store::with_listener(&manager(), |_| Ok(())).unwrap();
    let put = |block: u64| store.put(block, 0, &[0; 1][..usize::from(block.is_multiple_of(20))]);
    thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || (0..10_000).try_for_each(|step| put(thread << 32 | step)).unwrap());
        }
    });
    // Each thread may take the same last record, and each may then evict for all of them.
    assert!((RECORDS - 16..RECORDS + 4).contains(&store.figures().unwrap().blocks));
}

#[test]
fn a_put_is_refused_if_no_block_may_give_up_its_record() {
    let manager = manager();
    let store = Store::new(&manager).unwrap();
    store.put(0, 8, &[0; 100]).unwrap();
    (1..RECORDS).for_each(|block| store.put(block, 9, &[]).unwrap());
    // An object needs two records, and block 0 has one.
    let refusal = store.put_object(OFF, RECORDS, 9, (), 10).unwrap_err();
    assert!(matches!(refusal, Error::Refused(_)));
    assert!(refusal.to_string().contains("16402 blocks"), "{refusal}");
    assert_eq!(used(&manager, Pool::Storage), 100);
    store.replace(1, 9, &[1; 10]).unwrap();
    assert!(store.contains(0).unwrap());
    store.put(RECORDS, 9, &[]).unwrap();
    assert!(!store.contains(0).unwrap());
}
