//! The synchronisation types. Under `--cfg loom` they are the model checker's, so that it runs
//! the real code.

#[cfg(not(loom))]
pub(crate) use {
    parking_lot::{Condvar, Mutex, MutexGuard},
    std::sync::atomic,
    std::thread_local,
};

#[cfg(loom)]
pub(crate) use model::*;

/// Stands back after a collision, so that the winner makes several calls with the cache lines to
/// itself. Trading the lines on every call is slower for both. It takes about a microsecond.
#[inline(always)]
pub(crate) fn back_off() {
    const SPINS: u32 = if cfg!(loom) { 0 } else { 64 };
    (0..SPINS).for_each(|_| std::hint::spin_loop());
}

/// Takes a lock that threads meet at often, and hold briefly.
#[inline]
pub(crate) fn lock_busy<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    #[cfg(not(loom))]
    for _ in 0..8 {
        if let Some(guard) = mutex.try_lock() {
            return guard;
        }
        back_off();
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

/// Loom's types, with `parking_lot`'s signatures.
#[cfg(loom)]
mod model {
    use std::ops::{Deref, DerefMut};
    use std::time::Duration;

    pub(crate) use loom::sync::atomic;

    macro_rules! model_thread_local {
        (static $name:ident: $type:ty = const $new:block) => {
            loom::thread_local!(static $name: $type = $new);
        };
    }
    pub(crate) use model_thread_local as thread_local;

    #[derive(Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    pub(crate) struct MutexGuard<'a, T>(Option<loom::sync::MutexGuard<'a, T>>);

    #[derive(Default)]
    pub(crate) struct Condvar(loom::sync::Condvar);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Mutex(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(Some(self.0.lock().unwrap()))
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.0.as_ref().unwrap()
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.0.as_mut().unwrap()
        }
    }

    impl Condvar {
        pub fn notify_one(&self) {
            self.0.notify_one();
        }

        /// Time does not pass in a model, so a lost wake-up shows as a deadlock.
        pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _limit: Duration) {
            guard.0 = Some(self.0.wait(guard.0.take().unwrap()).unwrap());
        }
    }
}
