//! The real code under loom, which tries every interleaving with up to four preemptions, and the
//! values that it knows the memory model to allow. Time does not pass here, so a lost wake-up is a deadlock. Run by `make test-model`.

#![cfg(loom)]

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::{AtomicU32, Ordering::SeqCst};
use loom::thread;
use memledger::c::*;
use memledger::{
    CallbackResult, Config, Consumer, ConsumerRef, Error, Grant, Manager, Mode, Pool, Progress,
    Sharing, StorageLock, Store,
};

const OFF: Mode = Mode::OffHeap;
const NO_WAIT: Option<Duration> = Some(Duration::ZERO);

/// Checks `body` under each kind of sharing.
fn model(body: impl Fn(Manager) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(4);
    model.max_branches = 10_000;
    let body = Arc::new(body);
    for sharing in [Sharing::Spark, Sharing::Elastic] {
        // Shown only with a failure, which is then under the sharing that was named last.
        println!("{sharing:?} sharing");
        let (config, body) = (Config::from_conf(&conf(sharing), 0, 1).unwrap(), body.clone());
        model.check(move || {
            // The tables and their atomics must exist before the threads do.
            let manager = Manager::new(config.clone());
            ask(&manager, 9, 1);
            manager.release_task(9).unwrap();
            mm_free(open_handle(&manager));
            body(manager);
        });
    }
}

fn conf(sharing: Sharing) -> String {
    let sharing = if sharing == Sharing::Elastic { "elastic" } else { "spark" };
    format!("spark.memory.offHeap.size 1200\nspark.memledger.sharing {sharing}")
}

/// A new manager of C's, with the same settings as `like`.
fn open_handle(like: &Manager) -> mm_handle {
    let conf = CString::new(conf(like.config().sharing())).unwrap();
    let mut handle = MaybeUninit::new(0);
    // SAFETY: the text is a C string, and the handle is initialised.
    unsafe {
        assert_eq!(mm_new(conf.as_ptr(), 0, 1, Some(&mut handle)), MM_OK);
        handle.assume_init()
    }
}

fn spawn<T: 'static>(
    manager: &Manager,
    body: impl FnOnce(&Manager) -> T + 'static,
) -> thread::JoinHandle<T> {
    let manager = manager.clone();
    thread::spawn(move || body(&manager))
}

fn ask(manager: &Manager, task: i64, bytes: u64) -> u64 {
    manager.acquire_execution(OFF, task, bytes, NO_WAIT).unwrap()
}

fn used(manager: &Manager, pool: Pool) -> u64 {
    manager.pool_info(OFF, pool).unwrap().used
}

#[test]
fn a_lease_against_its_recall() {
    model(|manager| {
        // A lease reaches up to a known peak.
        ask(&manager, 1, 800);
        manager.release_execution(OFF, 1, 300).unwrap();
        let first = spawn(&manager, |manager| ask(manager, 1, 300));
        let second = ask(&manager, 2, 600);
        let answers = (first.join().unwrap(), second);
        assert!([(300, 400), (100, 600)].contains(&answers), "{answers:?}");
        assert_eq!(used(&manager, Pool::Execution), 1200);
    });
}

#[test]
fn a_lease_against_the_reuse_of_its_line() {
    model(|manager| {
        ask(&manager, 1, 100);
        let first = spawn(&manager, |manager| ask(manager, 1, 50));
        manager.snapshot().unwrap();
        ask(&manager, 2, 100);
        assert_eq!(first.join().unwrap(), 50);
        assert_eq!([1, 2].map(|task| manager.task_usage(task).unwrap()), [150, 100]);
    });
}

#[test]
fn a_peak_against_a_recall() {
    model(|manager| {
        let sort = Consumer::new(&manager, OFF, 1, "sort").unwrap();
        sort.acquire(100, Grant::Whole, None).unwrap();
        let shared = ConsumerRef::clone(&sort);
        let worker = thread::spawn(move || {
            shared.acquire(50, Grant::Whole, None).unwrap();
            shared.release(120).unwrap();
        });
        manager.snapshot().unwrap();
        worker.join().unwrap();
        assert_eq!((sort.usage().unwrap(), sort.peak().unwrap()), (30, 150));
    });
}

#[test]
fn the_storage_lease_against_a_borrowing_task() {
    model(|manager| {
        manager.acquire_storage(OFF, 1, 100).unwrap();
        let storage = spawn(&manager, |manager| manager.acquire_storage(OFF, 2, 400).is_ok());
        let granted = ask(&manager, 1, 1000);
        let answers = (storage.join().unwrap(), granted);
        assert!([(true, 700), (false, 1000)].contains(&answers), "{answers:?}");
    });
}

#[test]
fn a_waiter_against_a_release() {
    model(|manager| {
        ask(&manager, 1, 1100);
        let waiter = spawn(&manager, |manager| manager.acquire_execution(OFF, 2, 300, None));
        manager.release_execution(OFF, 1, 100).unwrap();
        manager.release_execution(OFF, 1, 100).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap(), 300);
    });
}

#[test]
fn a_waiter_against_a_task_that_could_get_a_lease() {
    model(|manager| {
        ask(&manager, 1, 1000);
        ask(&manager, 3, 50);
        let waiter = spawn(&manager, |manager| manager.acquire_execution(OFF, 2, 200, None));
        // These wake nobody, and are enough to outlast the pause in leasing.
        let more: u64 = (0..6).map(|_| ask(&manager, 3, 1)).sum();
        manager.release_execution(OFF, 3, 50 + more).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap(), 200);
    });
}

#[test]
fn a_waiter_against_a_release_of_storage() {
    model(|manager| {
        manager.acquire_storage(OFF, 1, 500).unwrap();
        ask(&manager, 1, 700);
        let waiter = spawn(&manager, |manager| manager.acquire_execution(OFF, 2, 300, None));
        manager.release_storage(OFF, 500).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap(), 300);
    });
}

#[test]
fn a_time_out_against_a_release() {
    model(|manager| {
        ask(&manager, 1, 1100);
        let Ok(Progress::Pending(mut request)) =
            manager.request_execution(OFF, 2, 300, Some(Duration::from_nanos(1)))
        else {
            panic!("100 bytes are below the floor");
        };
        std::thread::sleep(Duration::from_nanos(1));
        let releaser = spawn(&manager, |manager| manager.release_execution(OFF, 1, 200).unwrap());
        let granted = match request.resume() {
            Err(Error::TimedOut(_)) => 0,
            answer => answer.unwrap().unwrap(),
        };
        releaser.join().unwrap();
        let after = manager.snapshot().unwrap().off_heap;
        let state = (granted, after.pools.execution.used, after.active_tasks);
        assert!([(0, 900, 1), (300, 1200, 2)].contains(&state), "{state:?}");
    });
}

#[test]
fn a_waiter_against_a_cancel_or_a_close() {
    let endings: [fn(&Manager); 2] = [|manager| manager.cancel_task(2).unwrap(), Manager::close];
    for end in endings {
        model(move |manager| {
            ask(&manager, 1, 1200);
            let waiter = spawn(&manager, |manager| manager.acquire_execution(OFF, 2, 300, None));
            end(&manager);
            assert!(matches!(waiter.join().unwrap(), Err(Error::Cancelled(_) | Error::Closed(_))));
        });
    }
}

#[test]
fn an_eviction_against_an_acquire() {
    model(|manager| {
        manager.acquire_storage(OFF, 1, 1200).unwrap();
        let blocks = Arc::new(AtomicU32::new(1));
        // Only the task's request finds something to evict.
        manager
            .set_evictor(move |manager, call| {
                match call.block.is_none() && blocks.swap(0, SeqCst) == 1 {
                    true => Ok(manager.release_storage(OFF, 300)?),
                    false => Ok(()),
                }
            })
            .unwrap();
        let task = spawn(&manager, |manager| ask(manager, 1, 300));
        assert!(manager.acquire_storage(OFF, 2, 300).is_err());
        assert_eq!(task.join().unwrap(), 300);
    });
}

#[test]
fn two_evictions_against_the_protected_region() {
    model(|manager| {
        manager.acquire_storage(OFF, 1, 1200).unwrap();
        manager.set_evictor(|manager, call| Ok(manager.release_storage(OFF, call.bytes)?)).unwrap();
        let request =
            |manager: &Manager, task| manager.acquire_execution(OFF, task, 400, None).unwrap();
        let first = spawn(&manager, move |manager| request(manager, 1));
        let granted = request(&manager, 2) + first.join().unwrap();
        assert_eq!(used(&manager, Pool::Storage), 600);
        assert_eq!(used(&manager, Pool::Execution), granted);
    });
}

#[test]
fn an_eviction_against_a_pin() {
    model(|manager| {
        let store = Store::new(&manager).unwrap();
        store.put(1, 0, &[1; 600]).unwrap();
        store.put(2, 0, &[2; 600]).unwrap();
        let other = store.clone();
        let writer = thread::spawn(move || other.put(3, 0, &[3; 600]).unwrap());
        let pin = store.pin(1).unwrap();
        writer.join().unwrap();
        assert_eq!(used(&manager, Pool::Storage), 1200);
        assert_eq!(store.contains(2).unwrap(), pin.is_none());
    });
}

/// A store that is full of blocks 1 and 2.
fn full_store(manager: &Manager) -> Store {
    let store = Store::new(manager).unwrap();
    (1..=2).for_each(|block| store.put(block, 0, &[1; 600]).unwrap());
    store
}

#[test]
fn a_put_of_the_whole_pool_against_a_removal_or_another_write() {
    let calls: [fn(&Store); 3] = [
        |store| _ = store.remove(1).unwrap(),
        |store| store.replace(1, 0, &[2; 100]).unwrap(),
        |store| store.put(4, 0, &[2; 100]).unwrap(),
    ];
    for call in calls {
        model(move |manager| {
            let store = full_store(&manager);
            let other = store.clone();
            let caller = thread::spawn(move || call(&other));
            store.put(3, 0, &[3; 1200]).unwrap();
            caller.join().unwrap();
            assert_eq!(used(&manager, Pool::Storage), store.figures().unwrap().bytes);
        });
    }
}

#[test]
fn a_growing_replacement_against_another() {
    for block in [1, 2] {
        model(move |manager| {
            let store = full_store(&manager);
            let other = store.clone();
            let writer = thread::spawn(move || other.replace(block, 0, &[2; 900]).unwrap());
            store.replace(1, 0, &[3; 900]).unwrap();
            writer.join().unwrap();
            assert_eq!(used(&manager, Pool::Storage), 900);
        });
    }
}

#[test]
fn a_listeners_call_against_the_eviction_of_a_later_version() {
    model(|manager| {
        let on_disk = Arc::new(AtomicU32::new(0));
        let disk = on_disk.clone();
        let store = Store::with_listener(&manager, move |block| {
            let version = block.bytes().unwrap()[0].into();
            assert!(block.id() != 1 || disk.swap(version, SeqCst) < version);
            Ok(())
        });
        let store = store.unwrap();
        store.put(1, 0, &[1; 400]).unwrap();
        let other = store.clone();
        let writer = thread::spawn(move || other.put(2, 0, &[0; 900]).unwrap());
        store.replace(1, 0, &[2; 400]).unwrap();
        store.put(3, 0, &[0; 801]).unwrap();
        writer.join().unwrap();
        assert_eq!(on_disk.load(SeqCst), 2);
    });
}

#[test]
fn a_spill_against_a_free() {
    model(|manager| {
        let user_data = Arc::new(());
        let captured = user_data.clone();
        let sort = Consumer::with_spill(&manager, OFF, 1, "sort", move |consumer, call| {
            assert_eq!(Arc::strong_count(&captured), 2);
            let _ = consumer.release(call.bytes);
            Ok(())
        });
        sort.as_ref().unwrap().acquire(1200, Grant::Whole, None).unwrap();
        let join = Consumer::new(&manager, OFF, 1, "join").unwrap();
        let freer = thread::spawn(move || drop(sort));
        assert_eq!(join.acquire(300, Grant::Partial, None).unwrap(), 300);
        freer.join().unwrap();
        assert_eq!((used(&manager, Pool::Execution), Arc::strong_count(&user_data)), (300, 1));
    });
}

/// A C consumer of task 1 that holds the whole pool, and one that holds nothing.
fn c_sort_and_join(like: &Manager, user_data: &Arc<()>) -> [mm_handle; 2] {
    unsafe extern "C" fn spill(_: *mut c_void, own: mm_handle, _: mm_handle, bytes: i64) -> i32 {
        mm_consumer_release(own, bytes)
    }
    unsafe extern "C" fn let_go(user_data: *mut c_void) {
        // SAFETY: the pointer came from `into_raw` below, and is dropped once.
        drop(unsafe { Arc::from_raw(user_data.cast::<()>()) });
    }
    let (mm, data) = (open_handle(like), Arc::into_raw(user_data.clone()).cast_mut().cast());
    let (name, [mut sort, mut join]) = (c"name".as_ptr(), [MaybeUninit::new(0); 2]);
    // SAFETY: the name is a C string, the callbacks suit `data`, and the handles are initialised.
    let [sort, join] = unsafe {
        let drop: mm_drop_fn = Some(let_go);
        mm_consumer_new(mm, MM_OFF_HEAP, 1, name, Some(spill), data, drop, Some(&mut sort));
        mm_consumer_new(mm, MM_OFF_HEAP, 1, name, None, data, None, Some(&mut join));
        [sort.assume_init(), join.assume_init()]
    };
    assert_eq!(c_acquire(sort, 1200), MM_OK);
    [sort, join]
}

fn c_acquire(consumer: mm_handle, bytes: i64) -> mm_status {
    mm_consumer_acquire(consumer, bytes, MM_WHOLE, -1, Some(&mut MaybeUninit::uninit()))
}

#[test]
fn a_spill_that_meets_its_stale_handle_against_the_free() {
    model(|manager| {
        let [sort, join] = c_sort_and_join(&manager, &Arc::default());
        let freer = thread::spawn(move || mm_consumer_free(sort));
        assert_eq!((c_acquire(join, 300), freer.join().unwrap()), (MM_OK, MM_OK));
    });
}

#[test]
fn a_spill_against_a_free_that_waits_for_it() {
    model(|manager| {
        let user_data = Arc::default();
        let [sort, join] = c_sort_and_join(&manager, &user_data);
        let asker = thread::spawn(move || c_acquire(join, 300));
        assert_eq!((mm_free_and_wait(sort), Arc::strong_count(&user_data)), (MM_OK, 1));
        assert_eq!(asker.join().unwrap(), MM_OK);
    });
}

#[test]
fn a_spill_against_a_spill() {
    model(|manager| {
        let running = Arc::new(AtomicU32::new(0));
        let sort = Consumer::with_spill(&manager, OFF, 1, "sort", move |consumer, call| {
            assert_eq!(running.fetch_add(1, SeqCst), 0);
            consumer.release(call.bytes)?;
            running.fetch_sub(1, SeqCst);
            Ok(())
        });
        sort.as_ref().unwrap().acquire(1200, Grant::Whole, None).unwrap();
        let request = |manager: &Manager| {
            let join = Consumer::new(manager, OFF, 1, "join").unwrap();
            assert_eq!(join.acquire(300, Grant::Partial, None).unwrap(), 300);
            join
        };
        let first = spawn(&manager, request);
        let _held = (request(&manager), first.join().unwrap());
    });
}

#[test]
fn a_fruitless_spill_against_its_waiter() {
    model(|manager| {
        let stuck = Consumer::with_spill(&manager, OFF, 1, "stuck", |_, _| Ok(())).unwrap();
        stuck.acquire(1200, Grant::Whole, None).unwrap();
        let [first, second] =
            ["first", "second"].map(|name| Consumer::new(&manager, OFF, 1, name).unwrap());
        let shared = ConsumerRef::clone(&first);
        let other = thread::spawn(move || shared.acquire(300, Grant::Partial, None).unwrap());
        assert_eq!(second.acquire(300, Grant::Partial, None).unwrap() + other.join().unwrap(), 0);
    });
}

#[test]
fn a_handle_against_its_own_free() {
    model(|manager| {
        let acquire =
            |mm| mm_acquire_execution(mm, MM_OFF_HEAP, 1, 100, 0, Some(&mut MaybeUninit::uninit()));
        let mm = open_handle(&manager);
        assert_eq!(acquire(mm), MM_OK);
        let user = thread::spawn(move || (acquire(mm), mm_free(mm)));
        let freed = mm_free(mm);
        let (acquired, also_freed) = user.join().unwrap();
        assert!([MM_OK, MM_INVALID_HANDLE, MM_CLOSED].contains(&acquired));
        assert_eq!((freed.max(also_freed), freed.min(also_freed)), (MM_OK, MM_INVALID_HANDLE));
        assert_eq!(acquire(mm), MM_INVALID_HANDLE);
    });
}

fn require(manager: &Manager, task: i64, bytes: u64) -> memledger::Result<u64> {
    manager.request_required(OFF, task, bytes, None)?.wait()
}

#[test]
fn a_required_wait_against_releases_that_may_be_within_a_lease() {
    model(|manager| {
        ask(&manager, 1, 1000);
        let waiter = spawn(&manager, |manager| require(manager, 2, 500));
        for bytes in [10, 10, 10, 10, 10, 10, 240] {
            manager.release_execution(OFF, 1, bytes).unwrap();
        }
        assert_eq!(waiter.join().unwrap().unwrap(), 500);
    });
}

#[test]
fn a_required_wait_against_a_kill() {
    model(|manager| {
        ask(&manager, 1, 1000);
        let waiter = spawn(&manager, |manager| require(manager, 2, 500));
        manager.interrupt_task(2).unwrap();
        assert!(matches!(waiter.join().unwrap(), Err(Error::Cancelled(_))));
        assert_eq!(ask(&manager, 1, 200), 200);
    });
}

#[test]
fn a_required_wait_against_a_step_aside() {
    model(|manager| {
        require(&manager, 1, 600).unwrap();
        require(&manager, 2, 600).unwrap();
        let younger = spawn(&manager, |manager| {
            assert!(matches!(require(manager, 2, 100), Err(Error::StepAside(_))));
            manager.release_task(2).unwrap();
            require(manager, 3, 700).unwrap()
        });
        assert_eq!(require(&manager, 1, 100).unwrap(), 100);
        manager.release_task(1).unwrap();
        assert_eq!(younger.join().unwrap(), 700);
    });
}

/// The host's storage lock, which is re-entrant.
#[derive(Clone, Default)]
struct Monitor(Arc<loom::sync::Mutex<()>>);

loom::thread_local!(static IN_MONITOR: std::cell::Cell<bool> = std::cell::Cell::new(false));

impl StorageLock for Monitor {
    fn with_lock(&self, body: &mut dyn FnMut()) -> CallbackResult {
        let entered = !IN_MONITOR.with(|inside| inside.replace(true));
        let _held = entered.then(|| self.0.lock().unwrap());
        body();
        IN_MONITOR.with(|inside| inside.set(!entered));
        Ok(())
    }
}

#[test]
fn a_swap_of_unroll_memory_under_the_storage_lock_against_a_borrowing_task() {
    model(|manager| {
        let monitor = Monitor::default();
        manager.set_storage_lock(monitor.clone()).unwrap();
        manager.acquire_unroll(OFF, 1, 500).unwrap();
        let task = spawn(&manager, |manager| ask(manager, 1, 1200));
        let mut swap = || {
            manager.release_storage(OFF, 500).unwrap();
            manager.acquire_storage(OFF, 1, 500).unwrap();
        };
        monitor.with_lock(&mut swap).unwrap();
        assert_eq!(task.join().unwrap(), 700);
    });
}

#[test]
fn a_waiter_that_evicted_under_the_storage_lock_against_a_release_under_it() {
    model(|manager| {
        let monitor = Monitor::default();
        manager.set_storage_lock(monitor.clone()).unwrap();
        manager.set_evictor(|_, _| Ok(())).unwrap();
        manager.acquire_storage(OFF, 1, 800).unwrap();
        ask(&manager, 1, 400);
        let waiter = spawn(&manager, |manager| manager.acquire_execution(OFF, 2, 100, None));
        monitor.with_lock(&mut || manager.release_storage(OFF, 300).unwrap()).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap(), 100);
    });
}

#[test]
fn a_line_that_passes_from_one_manager_to_another() {
    model(|first| {
        let second = Manager::new(first.config().clone());
        ask(&first, 1, 100);
        let holder = spawn(&first, |manager| ask(manager, 1, 10));
        first.snapshot().unwrap();
        let other = spawn(&second, |manager| ask(manager, 1, 100) + ask(manager, 1, 5));
        assert_eq!((holder.join().unwrap(), other.join().unwrap()), (10, 105));
        assert_eq!([first, second].map(|manager| manager.task_usage(1).unwrap()), [110, 105]);
    });
}

/// A lease reaches only 3% of the pool past a known peak, so these steps are small enough for one.
#[test]
fn small_steps_within_a_lease_against_a_recall_and_the_lines_reuse() {
    model(|manager| {
        let sort = Consumer::new(&manager, OFF, 1, "sort").unwrap();
        sort.acquire(100, Grant::Whole, None).unwrap();
        let shared = ConsumerRef::clone(&sort);
        let worker = thread::spawn(move || {
            shared.acquire(20, Grant::Whole, None).unwrap();
            shared.release(90).unwrap();
        });
        manager.snapshot().unwrap();
        ask(&manager, 2, 100);
        worker.join().unwrap();
        let held = (sort.usage().unwrap(), sort.peak().unwrap(), manager.task_usage(2).unwrap());
        assert_eq!(held, (30, 120, 100));
    });
}
