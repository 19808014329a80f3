//! A request's deadline, and its place in the queue.

use std::task::Waker;
use std::time::Duration;

use crate::ledger::Ledger;
use crate::ledger::books::{HoldingIndex, TaskIndex};
use crate::ledger::caller::{Caller, Time};
use crate::ledger::events::Event;
use crate::ledger::queue::{Cause, Ticket, Verdict, Waiter};
use crate::mode::Mode;
use crate::report::Who;

pub(crate) struct Waiting {
    mode: Mode,
    timeout: Option<Duration>,
    /// The deadline counts from here. The clock is read only once a request has to wait.
    first_wait: Option<Time>,
    /// When it first waited for another thread's eviction or spill.
    first_callback_wait: Option<Time>,
    /// Set while it is listed, with the moment at which it wakes by itself.
    listed: Option<(Ticket, Time)>,
}

/// Who is about to wait, and for what.
pub(super) struct Sleep {
    pub who: Who,
    pub task: TaskIndex,
    pub bytes: u64,
    pub cause: Cause,
}

/// When a request last saw a count of releases change, and that count.
#[derive(Default)]
pub(super) struct Quiet(Option<(Time, u64)>);

impl Quiet {
    pub fn lasted(&mut self, releases: u64, now: Time) -> Duration {
        self.0 = self.0.filter(|(_, seen)| *seen == releases);
        now.saturating_sub(self.0.get_or_insert((now, releases)).0)
    }
}

impl Waiting {
    pub(super) fn new(mode: Mode, timeout: Option<Duration>) -> Waiting {
        Waiting { mode, timeout, first_wait: None, first_callback_wait: None, listed: None }
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub(super) fn first_wait(&self) -> Option<Time> {
        self.first_wait
    }

    /// What is left of the deadline.
    pub(super) fn time_left(&self, caller: &dyn Caller) -> Option<Duration> {
        let waited =
            || self.first_wait.map_or(Duration::ZERO, |it| caller.now().saturating_sub(it));
        self.timeout.map(|timeout| timeout.saturating_sub(waited()))
    }

    pub(super) fn is_past_deadline(&self, caller: &dyn Caller) -> bool {
        self.time_left(caller) == Some(Duration::ZERO)
    }

    /// Lists the request from `now` until `alarm` or its deadline.
    pub(super) fn sleep(
        &mut self,
        ledger: &mut Ledger,
        Sleep { who, task, bytes, cause }: Sleep,
        (now, alarm): (Time, Time),
        caller: &dyn Caller,
    ) {
        if self.first_wait.is_none() {
            ledger.events[self.mode].record(Event::WaitBegan { who: &who });
        }
        let since = *self.first_wait.get_or_insert(now);
        let deadline = self.timeout.map_or(Time::MAX, |timeout| since.saturating_add(timeout));
        let (age, task) = (ledger.books[task].age, ledger.books.task_ref(task));
        let (thread, verdict, waker) = (caller.callback().map(|_| caller.thread()), None, None);
        let waiter = Waiter { who, task, bytes, cause, since, listed: now, thread, verdict, waker };
        self.listed = Some((ledger.queues[self.mode].add(age, waiter), alarm.min(deadline)));
    }

    /// Lists the request until another thread's callback ends. Returns `false` if its time is up, or
    /// if it comes from inside a callback, whose locks the other may need.
    pub(super) fn await_callback(
        &mut self,
        ledger: &mut Ledger,
        sleep: Sleep,
        caller: &dyn Caller,
    ) -> bool {
        if caller.callback().is_some() || self.is_past_deadline(caller) {
            return false;
        }
        let now = caller.now();
        let alarm =
            self.first_callback_wait.get_or_insert(now).saturating_add(ledger.settings.spill_wait);
        if now < alarm {
            self.sleep(ledger, sleep, (now, alarm), caller);
        }
        now < alarm
    }

    /// Takes the request off the list, if it is on it, and returns what it was told.
    #[inline]
    pub(super) fn stop(&mut self, ledger: &mut Ledger, caller: &dyn Caller) -> Option<Verdict> {
        let waiter = ledger.queues[self.mode].remove(self.listed.take()?.0);
        let nanos = caller.now().saturating_sub(waiter.listed).as_nanos() as u64;
        ledger.events[self.mode].record(Event::Slept { nanos });
        if let Some(task) = ledger.books.follow_task(waiter.task) {
            let waited =
                &mut ledger.books[HoldingIndex { task, mode: self.mode }].figures.wait_nanos;
            *waited = waited.saturating_add(nanos);
        }
        Some(waiter.verdict.unwrap_or(Verdict::AskAgain))
    }

    /// How much longer it sleeps: zero if it has been woken, `Duration::MAX` if no time limits it.
    pub fn sleep_left(&self, ledger: &mut Ledger, caller: &dyn Caller) -> Duration {
        match self.listed.filter(|(ticket, _)| ledger.queues[self.mode].sleeper(*ticket).is_some())
        {
            None => Duration::ZERO,
            Some((_, Time::MAX)) => Duration::MAX,
            Some((_, alarm)) => alarm.saturating_sub(caller.now()),
        }
    }

    /// Trades `waker` for the one that the sleeping request had.
    pub fn swap_waker(&self, ledger: &mut Ledger, waker: &mut Option<Waker>) {
        if let Some(sleeper) = self.listed.and_then(|it| ledger.queues[self.mode].sleeper(it.0)) {
            std::mem::swap(&mut sleeper.waker, waker);
        }
    }
}
