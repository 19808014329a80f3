//! The synchronisation types. Under `--cfg loom` they are the model checker's, so that it runs
//! the real code.
//!
//! They are built on the standard library's, which keep no thread-local state. So they also work,
//! and leak nothing, on a thread that is already running its destructors.

#[cfg(not(loom))]
use std::sync as base;
use std::sync::PoisonError;
#[cfg(not(loom))]
pub(crate) use std::thread_local;
use std::time::{Duration, Instant};

pub(crate) use base::{MutexGuard, atomic};
#[cfg(loom)]
use loom::sync as base;

/// Loom's macro takes no `const` block.
#[cfg(loom)]
macro_rules! model_thread_local {
    (static $name:ident: $type:ty = const $new:block) => {
        loom::thread_local!(static $name: $type = $new);
    };
}
#[cfg(loom)]
pub(crate) use model_thread_local as thread_local;

/// A mutex that a panic does not poison. The manager notices a panic under its lock by itself.
#[derive(Default)]
pub(crate) struct Mutex<T>(base::Mutex<T>);

impl<T> Mutex<T> {
    #[cfg(not(loom))]
    pub const fn new(value: T) -> Mutex<T> {
        Mutex(base::Mutex::new(value))
    }

    #[cfg(loom)]
    pub fn new(value: T) -> Mutex<T> {
        Mutex(base::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Condvar(base::Condvar);

impl Condvar {
    #[cfg(not(loom))]
    pub const fn new() -> Condvar {
        Condvar(base::Condvar::new())
    }

    #[cfg(loom)]
    pub fn new() -> Condvar {
        Condvar(base::Condvar::new())
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// It may return early. Time does not pass in a model, so a lost wake-up shows as a deadlock.
    pub fn wait_for<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Duration) -> MutexGuard<'a, T> {
        self.0.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Stands back after a collision, so that the winner makes several calls with the cache lines to
/// itself. Trading the lines on every call is slower for both. It takes about a microsecond.
#[cold]
#[inline(never)]
pub(crate) fn back_off() {
    // By the clock, because the length of one spin differs severalfold between processors.
    let start = Instant::now();
    while !cfg!(loom) && start.elapsed() < Duration::from_micros(1) {
        std::hint::spin_loop();
    }
}

/// Takes a lock that threads meet at often, and hold briefly.
#[inline(always)]
pub(crate) fn lock_busy<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    if cfg!(loom) {
        return mutex.lock();
    }
    mutex.0.try_lock().unwrap_or_else(|failure| {
        // If a panic has poisoned the mutex, this holds it.
        drop(failure);
        lock_after_collision(mutex)
    })
}

#[cold]
fn lock_after_collision<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    for _ in 0..8 {
        back_off();
        if let Ok(guard) = mutex.0.try_lock() {
            return guard;
        }
    }
    mutex.lock()
}

/// Declares a static array whose elements all start as the given constant.
macro_rules! static_array {
    ($(#[$doc:meta])* $name:ident: [$element:ty; $len:expr] = $new:expr) => {
        $(#[$doc])*
        #[cfg(not(loom))]
        static $name: [$element; $len] = [const { $new }; $len];
        #[cfg(loom)]
        loom::lazy_static! {
            static ref $name: [$element; $len] = std::array::from_fn(|_| $new);
        }
    };
}
pub(crate) use static_array;
