//! What the library allocates and keeps. The figures are the process's, so these run one by one.

mod isolated;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use isolated::{alone, status_bytes};
use memledger::c::*;
use memledger::limits::MAX_HANDLES;
use memledger::{Config, Consumer, Grant, Manager, Mode, Store};

const OFF: Mode = Mode::OffHeap;
const MIB: usize = 1 << 20;

struct Counting;

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it only counts what it passes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn manager(size: &str) -> Manager {
    // The recorder grows with the time, up to a bound that its own tests check.
    let settings = [("spark.memory.offHeap.size", size), ("spark.memledger.recorder", "false")];
    Manager::new(Config::from_pairs(settings, 0, 1).unwrap())
}

fn created(
    create: impl FnOnce(Option<&mut MaybeUninit<mm_handle>>) -> mm_status,
) -> Result<mm_handle, mm_status> {
    let mut handle = MaybeUninit::new(0);
    match create(Some(&mut handle)) {
        // SAFETY: it started initialised.
        MM_OK => Ok(unsafe { handle.assume_init() }),
        status => Err(status),
    }
}

/// A manager with a store that holds block 1.
fn c_manager_and_store() -> (mm_handle, mm_handle) {
    // SAFETY: the pointers are a C string, one byte, or NULL where that is allowed.
    unsafe {
        let mm = created(|out| {
            mm_new(
                c"spark.memory.offHeap.size 1g\nspark.memledger.recorder false".as_ptr(),
                0,
                1,
                out,
            )
        })
        .unwrap();
        let store = created(|out| mm_store_new(mm, None, null_mut(), None, out)).unwrap();
        assert_eq!(mm_store_put(store, 1, 0, c"".as_ptr().cast(), 1), MM_OK);
        (mm, store)
    }
}

fn c_pin(store: mm_handle) -> Result<mm_handle, mm_status> {
    created(|out| {
        mm_store_pin(
            store,
            1,
            Some(&mut MaybeUninit::new(null())),
            Some(&mut MaybeUninit::new(0)),
            out,
        )
    })
}

#[test]
fn the_fast_path_allocates_nothing() {
    let manager = manager("1g");
    let sort = Consumer::new(&manager, OFF, 2, "sort").unwrap();
    let round = |bytes| {
        manager.acquire_execution(OFF, 1, bytes, None).unwrap();
        sort.acquire(bytes, Grant::Whole, None).unwrap();
        manager.acquire_storage(OFF, 1, bytes).unwrap();
        manager.release_execution(OFF, 1, bytes).unwrap();
        sort.release(bytes).unwrap();
        manager.release_storage(OFF, bytes).unwrap();
    };
    round(10_000);
    let before = ALLOCATIONS.get();
    (1..10_000).for_each(round);
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn an_idle_task_or_consumer_takes_under_a_kilobyte_and_gives_it_back() {
    alone(|| {
        let manager = manager("1t");
        let start = LIVE_BYTES.load(Relaxed);
        for count in [10_000, 100_000] {
            for task in 0..count {
                manager.acquire_execution(OFF, task, 100, None).unwrap();
            }
            let with_tasks = LIVE_BYTES.load(Relaxed);
            let consumers: Vec<_> = (0..count)
                .map(|task| Consumer::new(&manager, OFF, task, "sort").unwrap())
                .collect();
            let each = [with_tasks - start, LIVE_BYTES.load(Relaxed) - with_tasks]
                .map(|bytes| bytes / count as isize);
            println!("{count} of each: {each:?} bytes for a task and a consumer");
            assert!(each[0] < 1000 && each[1] < 1000);

            drop(consumers);
            (0..count).for_each(|task| drop(manager.release_task(task)));
            assert!(LIVE_BYTES.load(Relaxed) - start < 32_000);
        }
    });
}

#[test]
fn tasks_that_are_never_ended_do_not_pile_up() {
    alone(|| {
        let manager = manager("1t");
        let start = LIVE_BYTES.load(Relaxed);
        for task in 0..200_000 {
            manager.acquire_execution(OFF, task, 100, None).unwrap();
            manager.release_execution(OFF, task, 100).unwrap();
        }
        assert!(LIVE_BYTES.load(Relaxed) - start < MIB as isize);
        (0..200_000).for_each(|task| manager.note_failure(OFF, task).unwrap());
        assert!(LIVE_BYTES.load(Relaxed) - start < 4 * MIB as isize);
    });
}

#[test]
fn cancels_after_the_end_and_retired_tasks_take_bounded_memory() {
    alone(|| {
        let manager = manager("1t");
        let start = LIVE_BYTES.load(Relaxed);
        for task in 0..100_000 {
            manager.cancel_task(2 * task).unwrap();
            manager.retire_task(2 * task + 1).unwrap();
        }
        assert!(LIVE_BYTES.load(Relaxed) - start < 2 * MIB as isize);
    });
}

#[test]
fn a_shortfall_keeps_under_two_kilobytes_however_many_were_asked_to_spill() {
    alone(|| {
        let manager = manager("500");
        let stuck = |_| Consumer::with_spill(&manager, OFF, 1, "stuck", |_, _| Ok(())).unwrap();
        let consumers: Vec<_> = (0..500).map(stuck).collect();
        let ask = |consumer: &Consumer| consumer.acquire(1, Grant::Partial, None).unwrap();
        assert_eq!(consumers.iter().map(ask).sum::<u64>(), 500);
        let start = LIVE_BYTES.load(Relaxed);
        assert_eq!(consumers.iter().map(ask).sum::<u64>(), 0);
        assert!(LIVE_BYTES.load(Relaxed) - start < 500 * 2000);
    });
}

#[test]
fn a_million_of_everything_leave_nothing_behind_and_no_handle_comes_back() {
    alone(|| {
        let (mm, store) = c_manager_and_store();
        // SAFETY: the pointers are C strings, one byte, or NULL where that is allowed.
        let round = |task: i64| unsafe {
            let brief = created(|out| mm_new(c"".as_ptr(), 1 << 30, 1, out)).unwrap();
            let consumer = created(|out| {
                mm_consumer_new(
                    mm,
                    MM_OFF_HEAP,
                    task,
                    c"sort".as_ptr(),
                    None,
                    null_mut(),
                    None,
                    out,
                )
            })
            .unwrap();
            created(|out| mm_page_new(consumer, 100, 0, Some(&mut MaybeUninit::uninit()), out))
                .unwrap();
            let block = task as u64 + 2;
            let answers = [
                mm_acquire_execution(
                    brief,
                    MM_ON_HEAP,
                    task,
                    100,
                    0,
                    Some(&mut MaybeUninit::uninit()),
                ),
                mm_free(brief),
                mm_store_put(store, block, 0, c"".as_ptr().cast(), 1),
                mm_store_remove(store, block),
                mm_pin_free(c_pin(store).unwrap()),
                mm_release_task(mm, task, Some(&mut MaybeUninit::uninit())),
                mm_consumer_free(consumer),
            ];
            assert_eq!(answers, [MM_OK; 7]);
            brief
        };
        let first = round(0);
        let (live, resident) = (LIVE_BYTES.load(Relaxed), status_bytes("RssAnon"));
        for task in 1..1_000_000 {
            assert_ne!(round(task), first);
        }
        let grown = (LIVE_BYTES.load(Relaxed) - live, status_bytes("RssAnon") - resident);
        println!("grown by {grown:?} bytes, allocated and resident");
        // The lines for leases take 128 KiB, all of which has been touched by now.
        assert!(grown.0 < 100_000 && grown.1 < 3 * MIB);
        assert_eq!(mm_free(first), MM_INVALID_HANDLE);
    });
}

#[test]
fn handles_past_the_limit_are_refused() {
    alone(|| {
        let (_mm, store) = c_manager_and_store();
        let pins: Vec<_> = std::iter::from_fn(|| c_pin(store).ok()).collect();
        assert!(
            (MAX_HANDLES..MAX_HANDLES + MAX_HANDLES / 100).contains(&(pins.len() + 2)),
            "{}",
            pins.len()
        );
        assert_eq!(c_pin(store), Err(MM_LIMIT_EXCEEDED));
        assert!(pins.iter().all(|pin| mm_pin_free(*pin) == MM_OK));
        c_pin(store).unwrap();
    });
}

#[test]
fn a_gibibyte_of_settings_or_of_a_name_is_refused_without_a_copy() {
    alone(|| {
        let (mm, _store) = c_manager_and_store();
        let mut text = vec![b'a'; 1024 * MIB];
        text[1024 * MIB - 1] = 0;
        let text = text.as_ptr().cast();
        // SAFETY: the text is a C string.
        let answers = unsafe {
            [
                created(|out| mm_new(text, 0, 1, out)),
                created(|out| mm_owner_new(mm, MM_OFF_HEAP, text, out)),
            ]
        };
        assert_eq!(answers, [Err(MM_LIMIT_EXCEEDED); 2]);
    });
}

#[test]
fn ten_times_the_pool_goes_through_the_disk_within_the_pool_and_a_margin_of_8_mib() {
    alone(|| {
        const POOL: usize = 64 * MIB;
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().to_owned();
        let store = Store::with_listener(&manager("64m"), move |block| {
            Ok(std::fs::File::create(root.join(block.id().to_string()))?
                .write_all(block.bytes().unwrap())?)
        });
        let store = store.unwrap();
        let mut noise = vec![0; MIB];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        let contents = |block: u64| {
            let mut random = fastrand::Rng::with_seed(block);
            &noise[random.usize(..MIB / 4)..random.usize(MIB / 4..MIB)]
        };

        let start = status_bytes("VmRSS");
        let (mut blocks, mut bytes) = (0, 0);
        while bytes < 10 * POOL {
            store.put(blocks, 0, contents(blocks)).unwrap();
            bytes += contents(blocks).len();
            blocks += 1;
        }
        let mut read = Vec::with_capacity(MIB);
        for block in 0..blocks {
            read.clear();
            match store.pin(block).unwrap() {
                Some(pin) => read.extend_from_slice(pin.bytes().unwrap()),
                None => {
                    _ = std::fs::File::open(directory.path().join(block.to_string()))
                        .unwrap()
                        .read_to_end(&mut read)
                        .unwrap()
                }
            }
            assert!(read == contents(block), "block {block}");
        }
        let grown = status_bytes("VmHWM") - start;
        println!("resident memory grew by {grown} bytes at most");
        assert!(grown < POOL + 8 * MIB);
    });
}

#[test]
fn a_callback_that_retries_past_the_depth_limit_ends_quickly() {
    alone(|| {
        let manager = manager("1200");
        manager.acquire_storage(OFF, 1, 1200).unwrap();
        let retry = |manager: &Manager, _| {
            let _ = [1, 2].map(|block| manager.acquire_storage(OFF, block, 1));
            Ok(())
        };
        manager.set_evictor(retry).unwrap();
        for round in 1..=2 {
            assert_eq!(manager.acquire_execution(OFF, 1, 1, None).unwrap(), 0);
            assert_eq!(manager.metrics().unwrap().counters.evictions, round * 65);
        }
    });
}
