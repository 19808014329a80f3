//! The process's peak resident size against the pool's. Each test runs in a process of its own.

mod isolated;

use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use isolated::{alone, status_bytes};
use memledger::{Config, Consumer, Grant, Manager, Mode, Page, Store};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const POOL: usize = 128 * MIB;

fn manager(pool: usize, settings: &str) -> Manager {
    let conf = format!("spark.memory.offHeap.size {pool}\n{settings}");
    Manager::new(Config::from_conf(&conf, 0, 1).unwrap())
}

fn written_page(consumer: &Consumer, size: usize) -> Page {
    let mut page = consumer.allocate_page(size as u64, None).unwrap();
    page.as_uninit_mut().fill(MaybeUninit::new(1));
    page
}

/// Caches blocks from `threads` threads and reads them in a random order, so that the evicted ones
/// lie between the others. Then another thread takes half of the pool as pages and frees them, and
/// the cache is filled again.
fn stays_within_the_pool(threads: u64, block_size: fn(&mut fastrand::Rng) -> usize) {
    let manager = manager(POOL, "spark.memory.storageFraction 0.4");
    let (store, rows) = (&Store::new(&manager).unwrap(), &mut vec![0; 6 * MIB]);
    fastrand::Rng::with_seed(0).fill(rows);
    let rows = &*rows;
    let fill = |round: u64| {
        thread::scope(|scope| {
            for thread in round * threads..(round + 1) * threads {
                scope.spawn(move || {
                    let (mut random, mut bytes) = (fastrand::Rng::with_seed(thread), 0);
                    for block in thread << 32.. {
                        let size = block_size(&mut random);
                        store.put(block, 0, &rows[block as usize % 256..][..size]).unwrap();
                        bytes += size;
                        if bytes > POOL * 5 / 4 / threads as usize {
                            break;
                        }
                    }
                });
            }
        });
    };
    let read_all = || {
        let mut blocks = store.blocks().unwrap();
        fastrand::Rng::with_seed(1).shuffle(&mut blocks);
        for block in blocks {
            let pin = store.pin(block).unwrap().unwrap();
            assert!(rows[block as usize % 256..].starts_with(pin.bytes().unwrap()));
        }
    };

    let start = status_bytes("VmRSS");
    fill(0);
    read_all();
    let sort = Consumer::new(&manager, Mode::OffHeap, 1, "sort").unwrap();
    let take_pages = || (0..POOL / 2 / MIB).map(|_| written_page(&sort, MIB)).collect::<Vec<_>>();
    drop(thread::scope(|scope| scope.spawn(take_pages).join().unwrap()));
    read_all();
    fill(1);
    let grown = (status_bytes("VmHWM") - start) as f64 / POOL as f64;
    println!("the process grew by {grown:.3} times the pool at most");
    assert!(grown < 1.15);

    store.close();
    assert!(status_bytes("VmRSS") < start + 8 * MIB);
}

#[test]
fn evicted_blocks_of_64_kib_make_real_room_for_pages() {
    alone(|| stays_within_the_pool(1, |_| 64 * KIB));
}

#[test]
fn evicted_blocks_that_share_every_page_with_their_neighbours_make_real_room() {
    alone(|| stays_within_the_pool(1, |_| 4 * KIB + 1));
}

#[test]
fn small_blocks_of_many_sizes_from_many_threads_stay_within_the_pool() {
    alone(|| stays_within_the_pool(4, |random| random.usize(4 * KIB..12 * KIB)));
}

#[test]
fn blocks_from_4_kib_to_5_mib_from_many_threads_stay_within_the_pool() {
    alone(|| stays_within_the_pool(4, |random| (4096.0 * 1280f64.powf(random.f64())) as usize));
}

#[test]
fn a_store_of_tiny_blocks_takes_twice_its_pool_and_says_so() {
    alone(|| {
        let store = Store::new(&manager(64 * MIB, "")).unwrap();
        let start = status_bytes("VmRSS");
        for block in 0..1_200_000 {
            store.put(block, 0, &[1; 64]).unwrap();
        }
        let (grown, figures) = (status_bytes("VmHWM") - start, store.figures().unwrap());
        println!("the process grew by {} MiB at most; {figures}", grown / MIB);
        assert!(grown < 132 * MIB);
        assert!(grown.abs_diff((figures.bytes + figures.overhead_bytes) as usize) < 6 * MIB);
    });
}

/// Puts a million blocks that are smaller than their records into a pool of 16 MiB.
fn grows_by_less_than(mebibytes: usize, put: fn(&Store, u64) -> memledger::Result<()>) {
    let store = Store::new(&manager(16 * MIB, "")).unwrap();
    let start = status_bytes("VmRSS");
    (0..1_000_000).for_each(|block| put(&store, block).unwrap());
    let grown = (status_bytes("VmHWM") - start) / MIB;
    println!("the process grew by {grown} MiB at most; {}", store.figures().unwrap());
    assert!(grown < mebibytes);
}

#[test]
fn the_records_of_empty_blocks_are_bounded_by_the_pool() {
    alone(|| grows_by_less_than(28, |store, block| store.put(block, 0, &[])));
}

#[test]
fn the_records_of_blocks_of_a_few_bytes_are_bounded_by_the_pool() {
    alone(|| grows_by_less_than(28, |store, block| store.put(block, 0, &[1; 8])));
}

#[test]
fn the_records_of_objects_of_no_size_are_bounded_by_the_pool() {
    alone(|| {
        grows_by_less_than(28, |store, block| store.put_object(Mode::OffHeap, block, 0, (), 0))
    });
}

const ELASTIC_IN_400_MIB: &str =
    "spark.memledger.sharing elastic\nspark.memledger.processLimit 400m";

/// Memory that is resident and that nobody books.
fn unbooked(bytes: usize) -> Vec<u8> {
    std::hint::black_box(vec![1; bytes])
}

/// Sorts a gigabyte in parts that `allocate` books. Returns the number of spills.
fn sort<T: Send + 'static>(manager: &Manager, part: usize, allocate: fn(&Consumer) -> T) -> u64 {
    let parts = Arc::new(Mutex::new(Vec::new()));
    let held = parts.clone();
    let sort = Consumer::with_spill(manager, Mode::OffHeap, 1, "sort", move |sort, _| {
        held.lock().unwrap().clear();
        Ok(sort.release(sort.usage()?)?)
    });
    let sort = sort.unwrap();
    for _ in 0..1024 * MIB / part {
        let part = allocate(&sort);
        parts.lock().unwrap().push(part);
    }
    println!("peak {} MiB\n{}", status_bytes("VmHWM") / MIB, manager.snapshot().unwrap());
    manager.metrics().unwrap().counters.spills
}

#[test]
fn a_sort_spills_before_unbooked_memory_takes_the_process_past_its_limit() {
    alone(|| {
        let _unbooked = unbooked(250 * MIB);
        let manager = manager(256 * MIB, ELASTIC_IN_400_MIB);
        let spills = sort(&manager, MIB, |sort| written_page(sort, MIB));
        assert!(status_bytes("VmHWM") < 400 * MIB && spills < 16);
    });
}

#[test]
fn a_limit_that_is_far_away_changes_nothing() {
    alone(|| {
        let _unbooked = unbooked(50 * MIB);
        let manager = manager(256 * MIB, ELASTIC_IN_400_MIB);
        assert_eq!(sort(&manager, MIB, |sort| written_page(sort, MIB)), 3);
    });
}

#[test]
fn memory_that_malloc_keeps_after_a_spill_does_not_bring_the_next_spill_nearer() {
    alone(|| {
        let _unbooked = unbooked(250 * MIB);
        let manager = manager(256 * MIB, ELASTIC_IN_400_MIB);
        let spills = sort(&manager, 64 * KIB, |sort| {
            sort.acquire(64 * KIB as u64, Grant::Whole, None).unwrap();
            let part = unbooked(64 * KIB);
            // A small survivor above each part keeps malloc from shrinking its heap.
            unbooked(1100).leak();
            part
        });
        assert!(status_bytes("VmHWM") < 400 * MIB && spills < 80);
    });
}

#[test]
fn pages_that_are_booked_long_before_they_are_written_stay_within_the_limit() {
    alone(|| {
        let _unbooked = unbooked(250 * MIB);
        let manager = manager(256 * MIB, ELASTIC_IN_400_MIB);
        let mut booked = 0;
        while manager.acquire_execution(Mode::OffHeap, 1, 8 << 20, None).unwrap() == 8 << 20 {
            booked += 8 * MIB;
            manager.process_memory().unwrap();
            thread::sleep(Duration::from_millis(15));
        }
        assert!((100 * MIB..140 * MIB).contains(&booked), "{booked}");
        let why = manager.explain_task(Mode::OffHeap, 1).unwrap().unwrap();
        assert!(why.process.unwrap().unbooked >= 245 << 20, "{why}");
        assert!(why.to_string().contains("of its 400 MiB limit"), "{why}");
    });
}

#[test]
fn the_cache_shrinks_when_unbooked_memory_grows_and_may_grow_again_afterwards() {
    alone(|| {
        let manager = manager(256 * MIB, ELASTIC_IN_400_MIB);
        let (store, rows) = (Store::new(&manager).unwrap(), unbooked(MIB));
        let mut blocks = 0..;
        let mut put = || store.put(blocks.next().unwrap(), 0, &rows).unwrap();
        let cached = || store.figures().unwrap().bytes as usize;
        (0..256).for_each(|_| put());
        assert_eq!(cached(), 256 * MIB);

        let start = Instant::now();
        let grown = unbooked(250 * MIB);
        while status_bytes("VmRSS") > 400 * MIB {
            assert!(start.elapsed().as_secs() < 60, "the cache never shrank");
            thread::sleep(Duration::from_millis(5));
        }
        assert!(cached() > 80 * MIB);
        drop(grown);
        while cached() < 256 * MIB {
            assert!(start.elapsed().as_secs() < 60, "the cache never grew again");
            put();
        }
    });
}

#[test]
fn the_process_is_still_watched_while_a_listener_writes_for_long() {
    alone(|| {
        let caching = manager(256 * MIB, ELASTIC_IN_400_MIB);
        let ((writing, began), disk) = (mpsc::channel(), Arc::new(Mutex::new(())));
        let (_busy, shared_disk) = (disk.lock().unwrap(), disk.clone());
        let store = Store::with_listener(&caching, move |_| {
            let _ = writing.send(());
            drop(shared_disk.lock());
            Ok(())
        });
        let (store, rows) = (store.unwrap(), unbooked(MIB));
        (0..64).for_each(|block| store.put(block, 0, &rows).unwrap());
        let grown = unbooked(330 * MIB);
        began.recv_timeout(Duration::from_secs(60)).expect("the cache never shrank");

        let other = manager(256 * MIB, ELASTIC_IN_400_MIB);
        let fits = || other.acquire_storage(Mode::OffHeap, 0, 100 << 20).is_ok();
        assert!(!fits());
        drop(grown);
        let start = Instant::now();
        while !fits() {
            assert!(start.elapsed().as_secs() < 60, "the ceiling never rose");
            thread::sleep(Duration::from_millis(5));
        }
    });
}

#[test]
fn a_request_with_nothing_to_spill_succeeds_past_the_limit() {
    alone(|| {
        let _unbooked = unbooked(64 * MIB);
        let manager =
            manager(64 * MIB, "spark.memledger.sharing elastic\nspark.memledger.processLimit 32m");
        let join = Consumer::new(&manager, Mode::OffHeap, 1, "join").unwrap();
        assert_eq!(join.acquire(64 << 20, Grant::Whole, None).unwrap(), 64 << 20);
    });
}
