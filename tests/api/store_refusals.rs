//! The store refuses only what some serial order of the same calls would refuse.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, OnceLock};
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use memledger::{CallbackResult, Error, Grant, Manager, Pool, Result, StorageLock, Store};
use parking_lot::ReentrantMutex;

use crate::support::*;

const POOL: usize = 64 << 10;
static ROWS: [u8; POOL] = [1; POOL];

type Call = fn(&Manager, &Store, &mut Rng) -> Result<()>;

/// Makes `call` 10,000 times on each of `callers` threads, while each of `others` repeats on a
/// thread of its own. Counts the refusals of `call`, in a plain store, in one with a listener,
/// and with a storage lock as well.
fn refusals(callers: u64, call: Call, others: &[Call]) -> [u64; 3] {
    [(false, false), (true, false), (true, true)].map(|(listens, locks)| {
        let manager = &manager_with(
            "spark.memory.offHeap.size 64k\nspark.memory.storageFraction 0\n\
             spark.storage.unrollMemoryThreshold 1024\nspark.storage.unrollMemoryGrowthFactor 1",
        );
        if locks {
            manager.set_storage_lock(Monitor::default()).unwrap();
        }
        let store = match listens {
            true => &Store::with_listener(manager, |_| Ok(())).unwrap(),
            false => &Store::new(manager).unwrap(),
        };
        let is_refused = |call: Call, random: &mut Rng| match call(manager, store, random) {
            Err(Error::Refused(_)) => true,
            answer => answer.map(|()| false).unwrap(),
        };
        let (done, refused) = (&AtomicBool::new(false), &AtomicU64::new(0));
        let start = &Barrier::new(callers as usize + others.len());
        thread::scope(|scope| {
            for (seed, other) in (100..).zip(others) {
                let mut random = Rng::with_seed(seed);
                scope.spawn(move || {
                    start.wait();
                    while !done.load(SeqCst) {
                        is_refused(*other, &mut random);
                    }
                });
            }
            let run = move |seed| {
                let mut random = Rng::with_seed(seed);
                start.wait();
                let count = (0..10_000).filter(|_| is_refused(call, &mut random)).count();
                refused.fetch_add(count as u64, SeqCst);
            };
            let threads: Vec<_> = (0..callers).map(|seed| scope.spawn(move || run(seed))).collect();
            let ends: Vec<_> = threads.into_iter().map(|thread| thread.join()).collect();
            done.store(true, SeqCst);
            assert!(ends.iter().all(|end| end.is_ok()));
        });
        assert_eq!(used(manager, Pool::Storage), store.figures().unwrap().bytes);
        refused.load(SeqCst)
    })
}

fn read(_: &Manager, store: &Store, random: &mut Rng) -> Result<()> {
    match store.read(random.u64(..4), 0, &mut [0; 2048]) {
        // The block is an object.
        Err(Error::InvalidArgument(_)) => Ok(()),
        answer => answer.map(drop),
    }
}

fn write(_: &Manager, store: &Store, random: &mut Rng) -> Result<()> {
    let (block, size) = (random.u64(..4), random.usize(..=POOL) >> random.u32(..3));
    match random.u32(..5) {
        0 => store.remove(block).map(drop),
        1 => store.put_if_absent(block, 0, &ROWS[..size]).map(drop),
        2 => store.replace_object(OFF, block, 0, "rows", size as u64),
        _ => store.replace(block, 0, &ROWS[..size]),
    }
}

fn put_whole_pool(_: &Manager, store: &Store, _: &mut Rng) -> Result<()> {
    (0..4).try_for_each(|block| store.replace(block, 0, &ROWS[..2048]))?;
    store.replace(9, 0, &ROWS)
}

#[test]
fn a_put_of_the_whole_pool_is_not_refused_beside_readers() {
    assert_eq!(refusals(1, put_whole_pool, &[read]), [0; 3]);
}

#[test]
fn replacements_that_grow_do_not_refuse_each_other() {
    let grow: Call = |_, store, random| {
        let block = random.u64(..2);
        store.replace(block, 0, &ROWS[..POOL / 2])?;
        store.replace(block, 0, &ROWS[..POOL * 3 / 4])
    };
    assert_eq!(refusals(2, grow, &[]), [0; 3]);
}

#[test]
fn no_mix_of_writes_and_reads_is_refused() {
    assert_eq!(refusals(3, write, &[read]), [0; 3]);
}

#[test]
fn a_put_of_the_whole_pool_is_not_refused_beside_blocks_that_come_and_go() {
    let put_and_remove: Call = |_, store, random| {
        let block = random.u64(10..);
        store.put(block, 0, &ROWS[..POOL / 4])?;
        store.remove(block).map(drop)
    };
    assert_eq!(refusals(1, put_whole_pool, &[put_and_remove, put_and_remove]), [0; 3]);
}

#[test]
fn an_unroll_is_not_refused_beside_writes_and_reads() {
    let unroll: Call = |_, store, _| {
        store.remove(9)?;
        let mut unroll = store.unroll(OFF, 9, 0)?;
        ROWS.chunks(POOL / 2).try_for_each(|part| unroll.append(part))?;
        unroll.finish()
    };
    assert_eq!(refusals(1, unroll, &[write, read]), [0; 3]);
}

#[test]
fn a_task_is_not_refused_beside_writes_and_reads() {
    let join: Call = |manager, _, _| {
        holder(manager, 1, "join", 0).acquire(POOL as u64, Grant::Whole, None).map(drop)
    };
    assert_eq!(refusals(1, join, &[write, read]), [0; 3]);
}

#[test]
fn a_pin_that_moves_from_each_chosen_block_to_the_next_refuses_nothing() {
    let (own, shown) = (Arc::new(OnceLock::<Store>::new()), Log::new());
    let (inside, log, pin) = (own.clone(), shown.clone(), Mutex::new(None));
    let store = Store::with_listener(&manager(), move |block| {
        log.push(block.id());
        *pin.lock().unwrap() = inside.get().unwrap().pin(block.id())?;
        Ok(())
    });
    let store = own.get_or_init(|| store.unwrap());
    (1..=6).for_each(|block| store.put(block, 0, &[0; 200]).unwrap());
    store.put(7, 0, &[0; 200]).unwrap();
    assert_eq!((shown.take(), store.contains(1).unwrap()), (vec![1, 2], false));
    store.close();
}

/// An object that takes long to free.
struct SlowToDrop(Gate);

impl Drop for SlowToDrop {
    fn drop(&mut self) {
        self.0.pass();
    }
}

#[test]
fn a_put_waits_for_the_storage_of_a_block_that_is_being_freed() {
    let endings: [fn(&Store); 2] =
        [|store| _ = store.remove(1).unwrap(), |store| store.replace(1, 0, &[0; 1]).unwrap()];
    for end in endings {
        let (store, (gate, keeper)) = (Store::new(&manager()).unwrap(), gate());
        store.put_object(OFF, 1, 0, SlowToDrop(gate), 1200).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| end(&store));
            keeper.await_arrival();
            let_run(&scope.spawn(|| store.put(2, 0, &[0; 1200]).unwrap()));
            drop(keeper);
        });
    }
}

#[test]
fn a_put_that_fits_does_not_wait_behind_an_eviction_that_waits_for_a_block_to_be_freed() {
    let (store, (gate, keeper)) = (Store::new(&manager()).unwrap(), gate());
    store.put_object(OFF, 1, 0, SlowToDrop(gate), 1000).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| store.remove(1).unwrap());
        keeper.await_arrival();
        let_run(&scope.spawn(|| store.put(2, 0, &[0; 1200]).unwrap()));
        // If these waited, it would be until the other put had given up.
        (3..9).for_each(|block| store.put(block, 0, &[0; 10]).unwrap());
        drop(keeper);
    });
}

#[test]
fn a_replacement_takes_over_a_block_that_arrived_while_it_was_evicting() {
    let (manager, (gate, keeper)) = (manager(), gate());
    let store = Store::with_listener(&manager, move |_| {
        gate.pass();
        Ok(())
    });
    let store = store.unwrap();
    store.put(2, 0, &[0; 600]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| store.replace(1, 0, &[3; 1200]).unwrap());
        keeper.await_arrival();
        store.replace(1, 0, &[2; 600]).unwrap();
        drop(keeper);
    });
    assert_eq!(store.pin(1).unwrap().unwrap().bytes().unwrap(), [3; 1200]);
    assert_eq!(manager.metrics().unwrap().counters.refusals, 0);
}

#[test]
fn a_block_that_shares_its_id_with_an_open_unroll_can_be_evicted_and_stays_the_later_version() {
    let store = Store::new(&manager_with("spark.storage.unrollMemoryThreshold 100")).unwrap();
    let mut unroll = store.unroll(OFF, 1, 0).unwrap();
    unroll.append(&[1; 10]).unwrap();
    store.replace(1, 0, &[2; 1000]).unwrap();
    store.put(2, 0, &[0; 1000]).unwrap();
    unroll.finish().unwrap();
    assert_eq!(store.blocks().unwrap(), [2]);
}

/// A storage lock that says when a thread finds it taken.
#[derive(Clone, Default)]
struct Monitor(Arc<(ReentrantMutex<()>, AtomicBool)>);

impl StorageLock for Monitor {
    fn with_lock(&self, body: &mut dyn FnMut()) -> CallbackResult {
        let (mutex, contended) = &*self.0;
        let _held = mutex.try_lock().unwrap_or_else(|| {
            contended.store(true, SeqCst);
            mutex.lock()
        });
        body();
        Ok(())
    }
}

#[test]
fn an_eviction_does_not_wait_for_a_blocked_put_whose_id_another_writer_shares() {
    let (manager, monitor) =
        (manager_with("spark.storage.unrollMemoryThreshold 100"), Monitor::default());
    manager.set_storage_lock(monitor.clone()).unwrap();
    let store = Store::new(&manager).unwrap();
    store.put(1, 0, &[0; 50]).unwrap();
    let mut unroll = store.unroll(OFF, 2, 0).unwrap();
    manager.acquire_storage(OFF, 9, 1050).unwrap();
    thread::scope(|scope| {
        let _held = monitor.0.0.lock();
        scope.spawn(|| store.replace(2, 0, &[0; 100]).unwrap_err());
        while !monitor.0.1.load(SeqCst) {
            thread::yield_now();
        }
        unroll.reserve(100).unwrap();
        // Each of these would sleep for a second.
        let start = Instant::now();
        for _ in 0..100 {
            manager.acquire_storage(OFF, 3, 100).unwrap_err();
            assert!(start.elapsed() < PATIENCE, "it waits for the blocked put");
        }
    });
}
