//! What the public API cannot bring about: a panic under the lock.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;
use std::time::Duration;

use super::{Manager, Progress};
use crate::config::Config;
use crate::error::Error;
use crate::fast_path::Key;
use crate::mode::Mode;

const OFF: Mode = Mode::OffHeap;
const MIB: u64 = 1 << 20;

#[test]
fn a_panic_under_the_lock_breaks_the_manager_for_every_caller() {
    let manager = Manager::new(Config::from_conf("spark.memory.offHeap.size 1000m", 0, 4).unwrap());
    manager.acquire_execution(OFF, 1, 900 * MIB, None).unwrap();
    let Ok(Progress::Pending(mut waiting)) = manager.request_execution(OFF, 2, 300 * MIB, None)
    else {
        panic!("100 MiB are below the floor");
    };
    for _ in 0..4 {
        manager.acquire_execution(OFF, 3, 1000, None).unwrap();
        manager.release_execution(OFF, 3, 1000).unwrap();
    }
    assert!(Key::task(manager.id(), OFF, 3).acquire(1), "it has a lease");
    let panicking = || manager.lock().map(|_state| panic!("a fault in the ledger"));
    catch_unwind(AssertUnwindSafe(panicking)).unwrap_err();

    assert_eq!(waiting.wake_with(Waker::noop()), Duration::ZERO);
    for error in
        [waiting.resume().unwrap_err(), manager.acquire_execution(OFF, 3, 1, None).unwrap_err()]
    {
        assert!(matches!(error, Error::Panic(text) if text.starts_with("the manager is broken")));
    }
}
