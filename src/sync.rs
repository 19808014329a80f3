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
