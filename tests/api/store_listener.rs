//! A listener gets one call for a block's id at a time, in the order of the block's versions.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, OnceLock};
use std::thread;
use std::time::Duration;

use memledger::{Block, Config, Error, Grant, Manager, Mode, Store};

use crate::support::*;

/// A block's first byte, or its object.
fn version(block: &Block) -> u8 {
    block.bytes().map_or_else(|| *block.object().unwrap(), |bytes| bytes[0])
}

/// Holds up the listener's call for version 1 of block 1, lets `renew` store version 2, and has
/// `evict` ask for its room. Returns the versions in the order in which their calls ended.
fn versions_written(renew: fn(&Store), evict: fn(&Manager, &Store), fails: bool) -> Vec<u8> {
    let conf = "spark.testing true\nspark.memory.fraction 1\nspark.memory.offHeap.size 1200\n\
                spark.memory.storageFraction 0\nspark.storage.unrollMemoryThreshold 1\n\
                spark.storage.unrollMemoryGrowthFactor 1\nspark.memledger.sharing elastic\n\
                spark.memledger.processLimit 0";
    let manager = Manager::new(Config::from_conf(conf, 1200, 1).unwrap());
    let ((gate, keeper), written) = (gate(), Log::new());
    let log = written.clone();
    let store = Store::with_listener(&manager, move |block| {
        match version(block) {
            0 => return Ok(()),
            1 => gate.pass(),
            _ => {}
        }
        log.push(version(block));
        if fails && version(block) == 1 { Err("disk full".into()) } else { Ok(()) }
    });
    let store = store.unwrap();
    store.put(1, 0, &[1; 400]).unwrap();
    store.put(2, 0, &[0; 400]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(store.put(3, 0, &[0; 500]).is_err(), fails));
        keeper.await_arrival();
        renew(&store);
        let_run(&scope.spawn(|| evict(&manager, &store)));
        drop(keeper);
    });
    store.put(9, 0, &[0; 1200]).unwrap();
    written.take()
}

#[test]
fn a_new_version_is_shown_only_after_the_call_for_the_old_one_has_returned() {
    let renewals: [fn(&Store); 4] = [
        |store| store.replace(1, 0, &[2; 200]).unwrap(),
        |store| store.replace_object(OFF, 1, 0, 2u8, 200).unwrap(),
        |store| store.remove(1).and_then(|_| store.put(1, 0, &[2; 200])).unwrap(),
        |store| {
            store.remove(1).unwrap();
            let mut unroll = store.unroll(OFF, 1, 0).unwrap();
            unroll.append(&[2; 200]).and_then(|()| unroll.finish()).unwrap();
        },
    ];
    let evictions: [fn(&Manager, &Store); 3] = [
        |_, store| store.put(4, 0, &[0; 700]).unwrap(),
        |manager, _| _ = holder(manager, 1, "join", 0).acquire(700, Grant::Whole, None).unwrap(),
        |manager, _| {
            manager.set_off_heap_ceiling(Some(500)).unwrap();
            manager.set_off_heap_ceiling(None).unwrap();
        },
    ];
    for renew in renewals {
        assert_eq!(versions_written(renew, evictions[0], false), [1, 2]);
    }
    for evict in evictions {
        assert_eq!(versions_written(renewals[0], evict, true), [1, 2]);
    }
}

#[test]
fn a_new_version_in_the_other_mode_waits_for_the_old_ones_call_too() {
    let renew = |store: &Store| store.replace_object(Mode::OnHeap, 1, 0, 2u8, 1200).unwrap();
    let evict = |_: &Manager, store: &Store| store.put_object(Mode::OnHeap, 4, 0, 0u8, 1).unwrap();
    assert_eq!(versions_written(renew, evict, false), [1, 2]);
}

#[test]
fn a_listener_that_replaces_its_block_is_not_shown_the_new_version_inside_that_call() {
    let (own, written) = (Arc::new(OnceLock::<Store>::new()), Log::new());
    let (inside, log) = (own.clone(), written.clone());
    let store = Store::with_listener(&manager(), move |block| {
        if version(block) == 1 {
            let store = inside.get().unwrap();
            store.replace(1, 0, &[2; 100])?;
            assert!(matches!(store.put(3, 0, &[0; 600]), Err(Error::Refused(_))));
        }
        log.push(version(block));
        Ok(())
    });
    let store = own.get_or_init(|| store.unwrap());
    store.put(1, 0, &[1; 600]).unwrap();
    store.put(2, 0, &[0; 700]).unwrap();
    store.put(4, 0, &[0; 1200]).unwrap();
    assert_eq!(written.take(), [1, 2, 0]);
    store.close();
}

#[test]
fn a_host_that_falls_back_on_its_disk_reads_what_it_last_wrote() {
    const BLOCKS: usize = 32;
    let disk = Arc::new([const { AtomicU8::new(0) }; BLOCKS]);
    let shared = disk.clone();
    let store = Store::with_listener(&manager(), move |block| {
        if version(block).is_multiple_of(16) {
            thread::sleep(Duration::from_micros(200));
        }
        shared[block.id() as usize].store(version(block), SeqCst);
        Ok(())
    });
    let (store, stale, start) = (&store.unwrap(), &AtomicU64::new(0), &Barrier::new(4));
    thread::scope(|scope| {
        for thread in 0..4 {
            let disk = &disk;
            scope.spawn(move || {
                let (mut random, mut latest) = (fastrand::Rng::with_seed(thread), [0u8; BLOCKS]);
                start.wait();
                for _ in 0..5000 {
                    // Each thread has eight blocks of its own.
                    let [written, read] = [(); 2].map(|()| 8 * thread as usize + random.usize(..8));
                    latest[written] = latest[written].wrapping_add(1);
                    store.replace(written as u64, 0, &[latest[written]; 200]).unwrap();
                    let mut found = [0];
                    if store.read(read as u64, 0, &mut found).unwrap().is_none() {
                        found[0] = disk[read].load(SeqCst);
                    }
                    stale.fetch_add(u64::from(found[0] != latest[read]), SeqCst);
                }
            });
        }
    });
    assert_eq!(stale.load(SeqCst), 0);
}
