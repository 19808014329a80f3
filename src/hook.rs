//! A callback that the library keeps for its host, and waiting for its end.
//!
//! Each call holds a clone of its hook. So a hook ends, and the host's code in it is dropped, once
//! its owner has let go and its last call has returned.
//!
//! A thread must not wait for an end that waits for that thread. Say that callback A frees B's
//! owner while B frees A's. Each lists what it is inside and what it waits for, and the second to
//! do so finds the circle and goes on.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::callback::this_thread;
use crate::sync::{Condvar, Mutex, static_array, thread_local};

pub(crate) struct Hook<F: ?Sized> {
    /// `None` only while it is dropped.
    code: Option<Arc<F>>,
    life: Arc<Life>,
}

/// Goes with the last clone of its hook, after the code. Its address is the hook's key.
#[derive(Default)]
struct Life {
    awaited: AtomicBool,
}

/// Refers to a hook without keeping it. The default has ended.
#[derive(Clone, Default)]
pub(crate) struct End(Weak<Life>);

type Keys = SmallVec<[usize; 4]>;

thread_local!(
    // The hooks that this thread is inside. With no destructor, it works on a thread that is ending.
    static INSIDE: RefCell<ManuallyDrop<Option<Keys>>> =
        const { RefCell::new(ManuallyDrop::new(None)) }
);

struct Blocked {
    thread: usize,
    inside: Keys,
    awaits: Keys,
}

static_array!(BLOCKED: [Mutex<Vec<Blocked>>; 1] = Mutex::new(Vec::new()));
static_array!(CHANGED: [Condvar; 1] = Condvar::new());

impl<F: ?Sized> Hook<F> {
    pub fn new(code: Arc<F>) -> Hook<F> {
        Hook { code: Some(code), life: Arc::default() }
    }

    pub fn call<T>(&self, call: impl FnOnce(&F) -> T) -> T {
        let _inside = Inside::enter(self.key());
        call(self.code.as_deref().expect("it is not being dropped"))
    }

    /// Like [`Hook::call`], for a lock. Until `call` drops its second argument, this thread counts
    /// as waiting for the threads that are inside the hook.
    pub fn call_to_lock<T>(&self, call: impl FnOnce(&F, Option<Listed>) -> T) -> T {
        let inside = Inside::keys();
        let holds_up_others = !inside.is_empty() && !inside.contains(&self.key());
        let listed = holds_up_others.then(|| Listed::new(inside, Keys::from_elem(self.key(), 1)));
        self.call(|lock| call(lock, listed))
    }

    pub fn end(&self) -> End {
        End(Arc::downgrade(&self.life))
    }

    pub fn ends_at(&self, end: &End) -> bool {
        self.key() == end.key()
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.life).addr()
    }
}

impl<F: ?Sized> Clone for Hook<F> {
    fn clone(&self) -> Self {
        Hook { code: self.code.clone(), life: self.life.clone() }
    }
}

impl<F: ?Sized> Drop for Hook<F> {
    /// What a callback has captured may free other owners as it is dropped.
    fn drop(&mut self) {
        let _inside = Inside::enter(self.key());
        self.code = None;
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        if *self.awaited.get_mut() {
            // Without the lock, this could come between a waiter's look and its sleep.
            let _blocked = BLOCKED[0].lock();
            CHANGED[0].notify_all();
        }
    }
}

impl End {
    fn key(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// Asks to be woken at this end. Returns `false` if it has come already.
    fn subscribe(&self) -> bool {
        self.0.upgrade().inspect(|life| life.awaited.store(true, Ordering::Relaxed)).is_some()
    }
}

/// Waits until hooks whose owner has let go have ended, for `limit` at most. It returns early if
/// this thread is inside one of them, or if one of them waits for this thread.
pub(crate) fn await_ends(ends: &[End], limit: Duration) {
    let awaits: Keys = ends.iter().filter(|end| end.subscribe()).map(End::key).collect();
    if !awaits.is_empty() {
        let (inside, start) = (Inside::keys(), Instant::now());
        let mut blocked = BLOCKED[0].lock();
        blocked.push(Blocked { thread: this_thread(), inside, awaits });
        while ends.iter().any(|end| end.0.strong_count() > 0)
            && !waits_for_itself(&blocked)
            && start.elapsed() < limit
        {
            blocked = CHANGED[0].wait_for(blocked, limit.saturating_sub(start.elapsed()));
        }
        // Before the lock is left, or the other thread of a circle would go on too.
        unlist(&mut blocked);
    }
    // Reading a count orders nothing, and the caller is about to free what the calls wrote to.
    fence(Ordering::Acquire);
}

fn waits_for_itself(blocked: &[Blocked]) -> bool {
    let own = &blocked[own_place(blocked)];
    let (mut awaited, mut others) = (own.awaits.clone(), Vec::from_iter(blocked));
    let holds_up = |it: &Blocked, awaited: &Keys| it.inside.iter().any(|key| awaited.contains(key));
    while let Some(place) = others.iter().position(|it| holds_up(it, &awaited)) {
        awaited.extend_from_slice(&others.swap_remove(place).awaits);
    }
    holds_up(own, &awaited)
}

fn own_place(blocked: &[Blocked]) -> usize {
    blocked.iter().rposition(|it| it.thread == this_thread()).expect("this thread is listed")
}

fn unlist(blocked: &mut Vec<Blocked>) {
    blocked.remove(own_place(blocked));
}

/// Lists this thread as waiting for a lock. It cannot go on by itself, so a thread that waits for
/// an end has to look for a circle again.
pub(crate) struct Listed(());

impl Listed {
    fn new(inside: Keys, awaits: Keys) -> Listed {
        BLOCKED[0].lock().push(Blocked { thread: this_thread(), inside, awaits });
        CHANGED[0].notify_all();
        Listed(())
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        unlist(&mut BLOCKED[0].lock());
    }
}

/// Counts this thread as inside a hook, also through a panic.
struct Inside;

impl Inside {
    fn enter(key: usize) -> Inside {
        INSIDE.with(|keys| keys.borrow_mut().get_or_insert_default().push(key));
        Inside
    }

    fn keys() -> Keys {
        INSIDE.with(|keys| keys.borrow().as_ref().cloned().unwrap_or_default())
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.with(|keys| {
            keys.borrow_mut().take_if(|keys| {
                keys.pop();
                keys.is_empty()
            })
        });
    }
}
