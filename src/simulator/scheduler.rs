//! Threads and time for the simulator. A thread is a future, and time jumps to its next wake-up.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use crate::ledger::Time;

pub(super) struct Scheduler<'a> {
    now: Cell<Time>,
    current: Cell<usize>,
    threads: RefCell<Vec<Thread<'a>>>,
    /// Decides among the threads that can run at the same moment.
    random: RefCell<fastrand::Rng>,
}

struct Thread<'a> {
    /// `None` while it runs, and once it has ended.
    body: Option<Pin<Box<dyn Future<Output = ()> + 'a>>>,
    until: Time,
    /// Whether it is parked in a request, where only the ledger can wake it early.
    is_in_request: bool,
    bell: Arc<Bell>,
}

#[derive(Default)]
struct Bell(AtomicBool);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// What the threads are doing at a moment when none can run.
pub(super) struct Lull {
    /// When the first wakes by itself.
    pub until: Time,
    pub in_requests: Vec<usize>,
    /// Whether one is working, as opposed to waiting in a request or for another thread.
    pub is_any_working: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(order: u64) -> Scheduler<'a> {
        let random = RefCell::new(fastrand::Rng::with_seed(order));
        Scheduler {
            now: Cell::default(),
            current: Cell::new(0),
            threads: RefCell::default(),
            random,
        }
    }

    pub fn now(&self) -> Time {
        self.now.get()
    }

    pub fn current(&self) -> usize {
        self.current.get()
    }

    pub fn waker(&self) -> Waker {
        Waker::from(self.threads.borrow()[self.current()].bell.clone())
    }

    pub fn spawn(&self, body: impl Future<Output = ()> + 'a) {
        let (body, bell) = (Some(Box::pin(body) as Pin<Box<_>>), Arc::default());
        self.threads.borrow_mut().push(Thread {
            body,
            until: self.now(),
            is_in_request: false,
            bell,
        });
    }

    /// Stops the current thread until this time, or until its waker is called.
    pub async fn park(&self, until: Time, is_in_request: bool) {
        let mut has_parked = false;
        poll_fn(|_| {
            if std::mem::replace(&mut has_parked, true) {
                return Poll::Ready(());
            }
            let thread = &mut self.threads.borrow_mut()[self.current()];
            (thread.until, thread.is_in_request) = (until, is_in_request);
            Poll::Pending
        })
        .await;
    }

    /// Runs threads until none can run without time passing. `None` if all have ended.
    pub fn run_until_lull(&self) -> Option<Lull> {
        while let Some(thread) = self.pick() {
            self.run(thread);
        }
        let threads = self.threads.borrow();
        let live = || threads.iter().enumerate().filter(|(_, it)| it.body.is_some());
        Some(Lull {
            until: live().map(|(_, it)| it.until).min()?,
            in_requests: live().filter(|(_, it)| it.is_in_request).map(|(id, _)| id).collect(),
            is_any_working: live().any(|(_, it)| !it.is_in_request && it.until < Time::MAX),
        })
    }

    fn pick(&self) -> Option<usize> {
        let threads = self.threads.borrow();
        let can_run = |it: &Thread<'_>| {
            it.body.is_some() && (it.until <= self.now() || it.bell.0.load(Relaxed))
        };
        let mut ready = (0..threads.len()).filter(|id| can_run(&threads[*id]));
        let count = ready.clone().count();
        ready.nth(if count > 1 { self.random.borrow_mut().usize(..count) } else { 0 })
    }

    /// Runs a parked thread until it parks again, whether or not its time has come.
    pub fn run(&self, id: usize) {
        self.current.set(id);
        self.threads.borrow()[id].bell.0.store(false, Relaxed);
        let mut body = self.threads.borrow_mut()[id].body.take().expect("it is parked");
        if body.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.threads.borrow_mut()[id].body = Some(body);
        }
    }

    pub fn advance_to(&self, time: Time) {
        self.now.set(time);
    }

    /// Drops the threads that have not ended, which refer to their scheduler.
    pub fn clear(&self) {
        drop(self.threads.take());
    }
}
