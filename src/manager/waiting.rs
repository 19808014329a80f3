//! The requests that wait, and how a thread sleeps for one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use crate::report::Who;
use crate::sync::{Condvar, Mutex};

pub(super) type Ticket = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// Its task is below its floor.
    Pool,
    /// The same, and it left storage alone that another thread's eviction had spoken for.
    PoolOrEviction,
    /// Another thread is spilling a consumer that it needs.
    Spill,
}

pub(super) struct Waiter {
    pub who: Who,
    pub bytes: u64,
    /// When its request first waited.
    pub since: Instant,
    /// When it last went back to waiting.
    pub listed: Instant,
    pub cause: Cause,
}

/// A waiter stays listed from its decision to wait until it decides again, woken or not. Both
/// happen under the manager's lock, so no release can fall between them unseen.
#[derive(Default)]
pub(super) struct Waiters {
    listed: BTreeMap<Ticket, Waiter>,
    /// Those that have not been woken yet, with their wakers once they have given one.
    asleep: BTreeMap<Ticket, Option<Waker>>,
    tickets: Ticket,
    /// Wakers are the host's code: they are called, and dropped, after the lock is left.
    pub due: Vec<Waker>,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.listed.values()
    }

    pub fn add(&mut self, waiter: Waiter) -> Ticket {
        self.tickets += 1;
        self.listed.insert(self.tickets, waiter);
        self.asleep.insert(self.tickets, None);
        self.tickets
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<Waiter> {
        self.due.extend(self.asleep.remove(&ticket).flatten());
        self.listed.remove(&ticket)
    }

    pub fn is_asleep(&self, ticket: Ticket) -> bool {
        self.asleep.contains_key(&ticket)
    }

    /// Trades `waker` for the one that the waiter had, unless it has been woken already.
    pub fn swap_waker(&mut self, ticket: Ticket, waker: &mut Option<Waker>) -> bool {
        let slot = self.asleep.get_mut(&ticket);
        slot.map(|slot| std::mem::swap(slot, waker)).is_some()
    }

    #[inline]
    pub fn wake_all(&mut self) {
        if !self.asleep.is_empty() {
            self.due.extend(std::mem::take(&mut self.asleep).into_values().flatten());
        }
    }

    pub fn wake(&mut self, cause: Cause) {
        let woken = self.asleep.extract_if(.., |ticket, _| self.listed[ticket].cause == cause);
        self.due.extend(woken.filter_map(|(_, waker)| waker));
    }
}

/// Lets a thread sleep until its waker is called.
#[derive(Default)]
pub(super) struct Parker {
    woken: Mutex<bool>,
    signal: Condvar,
}

impl Parker {
    pub fn park(&self, limit: Duration) {
        let mut woken = self.woken.lock();
        if !*woken && !limit.is_zero() {
            self.signal.wait_for(&mut woken, limit);
        }
        *woken = false;
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        *self.woken.lock() = true;
        self.signal.notify_one();
    }
}
