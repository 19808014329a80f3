//! Runs a workload's tasks as an executor would, and restarts those that step aside.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use fastrand::Rng;

use super::host::{Holder, Host, Setup};
use super::workload::{Kind, Operator, Task, Workload};
use crate::error::{Error, Result};
use crate::ledger::{Ending, Order, Time};
use crate::mode::{Grant, Mode};

/// How one run went.
#[derive(Default)]
pub(super) struct Run {
    /// How each task ended that did not finish, by its number.
    pub failures: Vec<(usize, Error)>,
    /// Whether tasks were left waiting for ever.
    pub hangs: bool,
    /// The longest time for which every task waited in a request.
    pub longest_stall: Duration,
    /// How often each task stepped aside.
    pub restarts: Vec<u64>,
    pub spilled: u64,
    /// What the operators that had spilled held at their ends.
    pub last_runs: u64,
    pub took: Duration,
    pub answers: u64,
}

/// No task works for this long, and every time-out is shorter.
const FOR_EVER: Duration = Duration::from_secs(1500);

/// A task's id is its number times this, plus its restarts.
const MOST_ATTEMPTS: u64 = 100;

struct Executor<'a> {
    host: Host<'a>,
    tasks: Vec<(&'a Task, Cell<State>)>,
    next_task: Cell<usize>,
    attempts: RefCell<Vec<Rc<Attempt>>>,
    run: RefCell<Run>,
    /// How many threads wait for another task, outside the ledger, or for their siblings.
    waiting_outside: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NotStarted,
    Running,
    Ended,
}

struct Attempt {
    id: i64,
    number: usize,
    running_threads: Cell<usize>,
    failure: RefCell<Option<Error>>,
    threads: RefCell<Vec<Waker>>,
}

impl Attempt {
    fn wake(&self) {
        self.threads.borrow().iter().for_each(Waker::wake_by_ref);
    }
}

/// Runs a workload to its end. The story is written even if the run panics.
pub(super) fn run(workload: &Workload, setup: Setup, story: &mut String) -> Run {
    struct Finally<'a, 'b>(Rc<Executor<'a>>, &'b mut String);
    impl Drop for Finally<'_, '_> {
        fn drop(&mut self) {
            *self.1 = self.0.host.story.take();
            self.0.host.scheduler.clear();
        }
    }

    let tasks: Vec<_> =
        workload.all_tasks().map(|task| (task, Cell::new(State::NotStarted))).collect();
    let run = RefCell::new(Run { restarts: vec![0; tasks.len()], ..Run::default() });
    let (host, (next_task, attempts, waiting_outside)) =
        (Host::new(workload, setup), Default::default());
    let executor = Rc::new(Executor { host, tasks, next_task, attempts, run, waiting_outside });
    let _finally = Finally(executor.clone(), story);
    executor.host.scheduler.spawn(executor.clone().start());
    executor.pass_time();
    let Executor { host, run, .. } = &*executor;
    Run {
        spilled: host.spilled.get(),
        took: host.scheduler.now(),
        answers: host.answers.get(),
        ..run.take()
    }
}

impl<'a> Executor<'a> {
    async fn start(self: Rc<Self>) {
        self.host.cache(self.host.workload.cached).await;
        for _ in 0..self.host.workload.slots {
            self.host.scheduler.spawn(self.clone().slot());
        }
    }

    fn pass_time(&self) {
        let (host, scheduler) = (&self.host, &self.host.scheduler);
        let (mut random, mut stall) = (Rng::with_seed(host.setup.order), Duration::ZERO);
        let mut has_probed = false;
        while let Some(lull) = scheduler.run_until_lull() {
            if host.has_news.take() {
                self.listen_for_step_asides();
                continue;
            }
            // Stock Spark is only the yardstick, and has the same books.
            let is_checked = host.setup.has_required_grants && random.u8(..4) == 0;
            if is_checked {
                host.check_books();
            }
            let probed = random.choice(&lull.in_requests).filter(|_| is_checked);
            if let Some(&sleeper) = probed.filter(|_| !std::mem::replace(&mut has_probed, true)) {
                host.is_probing.set(true);
                scheduler.run(sleeper);
                continue;
            }
            let run = &mut self.run.borrow_mut();
            if lull.until.saturating_sub(host.last_answer.get()) > FOR_EVER {
                return run.hangs = true;
            }
            let is_stalled = !lull.is_any_working && self.waiting_outside.get() == 0;
            stall =
                if is_stalled { stall + (lull.until - scheduler.now()) } else { Duration::ZERO };
            (run.longest_stall, has_probed) = (run.longest_stall.max(stall), false);
            scheduler.advance_to(lull.until);
        }
        host.check_books();
    }

    fn listen_for_step_asides(&self) {
        for attempt in self.attempts.borrow().iter() {
            if let Err(order) = self.host.call(|ledger, _| ledger.check_step_aside(attempt.id)) {
                self.fail(attempt, order);
            }
        }
    }

    fn fail(&self, attempt: &Attempt, error: Error) {
        attempt.failure.borrow_mut().get_or_insert(error);
        self.host.call(|ledger, _| ledger.cancel_task(attempt.id)).unwrap();
        attempt.wake();
    }

    async fn slot(self: Rc<Self>) {
        while let Some((task, _)) = self.tasks.get(self.next_task.get()) {
            let number = self
                .next_task
                .replace(self.next_task.get() + 1 + usize::from(task.awaits.is_some()));
            self.clone().task(number).await;
        }
    }

    async fn task(self: Rc<Self>, number: usize) {
        let (host, (task, state)) = (&self.host, &self.tasks[number]);
        state.set(State::Running);
        for restarts in 0..MOST_ATTEMPTS {
            let id = (number as u64 * MOST_ATTEMPTS + restarts) as i64;
            let launch = Duration::from_micros(self.random(id, 0).u64(..20_000));
            host.scheduler.park(host.scheduler.now() + launch, false).await;
            host.call(|ledger, at| {
                ledger.open_task(id, task.restartable, at);
                Mode::ALL.into_iter().for_each(|mode| ledger.set_task_limit(mode, id, task.limit));
                if restarts > 0 && host.workload.marks_reruns {
                    ledger.mark_rerun(id, id - 1).unwrap();
                }
            });
            let failure = self.clone().attempt(id, number).await;
            host.call(|ledger, _| ledger.end_task(id, Ending::Retire));
            host.forget(id);
            let end = match &failure {
                None => "finishes",
                Some(Error::StepAside(_)) => "steps aside",
                Some(_) => "fails",
            };
            host.tell(format_args!("task {id}: {end}"));
            let Some(Error::StepAside(_)) = failure else {
                self.run.borrow_mut().failures.extend(failure.map(|error| (number, error)));
                break;
            };
            self.run.borrow_mut().restarts[number] += 1;
        }
        state.set(State::Ended);
        self.attempts.borrow().iter().filter(|it| it.number + 1 == number).for_each(|it| it.wake());
    }

    async fn attempt(self: Rc<Self>, id: i64, number: usize) -> Option<Error> {
        let (scheduler, threads) = (&self.host.scheduler, self.tasks[number].0.threads.len());
        let (running_threads, failure) = (Cell::new(threads), RefCell::default());
        let attempt =
            Rc::new(Attempt { id, number, running_threads, failure, threads: RefCell::default() });
        self.attempts.borrow_mut().push(attempt.clone());
        for thread in 1..threads {
            scheduler.spawn(self.clone().thread(attempt.clone(), thread));
        }
        self.clone().thread(attempt.clone(), 0).await;
        while attempt.running_threads.get() > 0 {
            scheduler.park(Time::MAX, false).await;
        }
        self.attempts.borrow_mut().retain(|it| it.id != id);
        attempt.failure.take()
    }

    async fn thread(self: Rc<Self>, attempt: Rc<Attempt>, thread: usize) {
        attempt.threads.borrow_mut().push(self.host.scheduler.waker());
        if let Err(error) = self.clone().work(&attempt, thread).await {
            self.fail(&attempt, error);
        }
        attempt.running_threads.set(attempt.running_threads.get() - 1);
        attempt.wake();
    }

    /// The same for every run of one order, so that the kinds of sharing meet the same luck.
    fn random(&self, id: i64, thread: usize) -> Rng {
        Rng::with_seed(self.host.setup.order ^ ((id as u64 * 4 + thread as u64) << 40))
    }

    async fn work(self: Rc<Self>, attempt: &Attempt, thread: usize) -> Result<()> {
        let (host, task) = (&self.host, self.tasks[attempt.number].0);
        let (mut random, mut holders) = (self.random(attempt.id, 1 + thread), Vec::new());
        let mut vary = |time: Duration| time.mul_f64(0.5 + random.f64());
        for &operator in &task.threads[thread] {
            let (holder, pace) = (host.open(attempt.id, operator), vary(operator.pace));
            let mut left = operator.bytes;
            while left > 0 {
                let granted = self.page(&holder, left.min(operator.page)).await?;
                self.pause(attempt, pace.mul_f64(granted as f64 / operator.page as f64)).await?;
                left -= granted;
            }
            holder.is_full.set(true);
            holders.push(holder);
        }
        let pins = if thread == 0 { task.pins } else { 0 };
        host.pinned.set(host.pinned.get() + pins);
        let worked = self.pause(attempt, vary(task.work)).await;
        host.pinned.set(host.pinned.get() - pins);
        worked?;
        if thread == 0 && task.awaits.is_some() {
            self.clone().await_task(attempt).await?;
        }
        for holder in holders {
            self.run.borrow_mut().last_runs +=
                holder.held.get() * u64::from(holder.has_spilled.get());
            host.release(&holder, holder.held.get());
        }
        if thread == 0 && task.caches > 0 {
            host.cache(task.caches).await;
        }
        Ok(())
    }

    async fn await_task(self: Rc<Self>, attempt: &Attempt) -> Result<()> {
        let (scheduler, state) = (&self.host.scheduler, &self.tasks[attempt.number + 1].1);
        if state.get() == State::NotStarted {
            state.set(State::Running);
            scheduler.spawn(Box::pin(self.clone().task(attempt.number + 1)));
        }
        self.host.tell(format_args!("task {}: waits for the next, outside the ledger", attempt.id));
        self.waiting_outside.set(self.waiting_outside.get() + 1);
        while state.get() != State::Ended && attempt.failure.borrow().is_none() {
            scheduler.park(Time::MAX, false).await;
        }
        self.waiting_outside.set(self.waiting_outside.get() - 1);
        self.pause(attempt, Duration::ZERO).await
    }

    /// Works for this long, unless the attempt fails meanwhile.
    async fn pause(&self, attempt: &Attempt, time: Duration) -> Result<()> {
        let (scheduler, until) = (&self.host.scheduler, self.host.scheduler.now() + time);
        while scheduler.now() < until && attempt.failure.borrow().is_none() {
            scheduler.park(until, false).await;
        }
        attempt.failure.borrow().as_ref().map_or(Ok(()), |_| Err(Error::Cancelled("killed".into())))
    }

    /// Gets an operator's next page, or the part of it that a sort can use.
    async fn page(&self, holder: &Holder, bytes: u64) -> Result<u64> {
        let (host, Operator { kind, .. }) = (&self.host, holder.operator);
        let may_require = host.setup.has_required_grants;
        let grant = match kind {
            Kind::Sort | Kind::NativeSort { .. } => Grant::Partial,
            Kind::NativeJoin if may_require => Grant::Required,
            _ => Grant::Whole,
        };
        let mut answer = self.ask(holder, grant, bytes).await;
        let is_short = |answer: &Result<u64>| matches!(answer, Ok(0) | Err(Error::Refused(_)));
        // A holder that another thread is spilling cannot wait for that inside a request.
        let spills = matches!(kind, Kind::Sort | Kind::Aggregate) || holder.is_spilling.get();
        if is_short(&answer) && spills && holder.held.get() > 0 {
            host.spill(holder).await?;
            answer = self.ask(holder, grant, bytes).await;
        }
        if is_short(&answer) && matches!(kind, Kind::Sort | Kind::Join | Kind::Unknown) {
            // For its own consumers it is Spark that spills the task's other operators.
            for other in host.spillable_beside(holder) {
                host.spill(&other).await?;
                answer = self.ask(holder, grant, bytes).await;
                if !is_short(&answer) {
                    break;
                }
            }
        }
        if is_short(&answer) && may_require && grant != Grant::Required && kind != Kind::Unknown {
            answer = self.ask(holder, Grant::Required, bytes).await;
        }
        match answer {
            Ok(0) => Err(Error::InvalidArgument("it was granted nothing".into())),
            answer => answer,
        }
    }

    async fn ask(&self, holder: &Holder, grant: Grant, bytes: u64) -> Result<u64> {
        let ask = |timeout| self.host.acquire(holder, Order::new(grant, bytes, timeout));
        let granted = match ask(holder.operator.deadline).await {
            Err(Error::TimedOut(_)) => ask(None).await?,
            answer => answer?,
        };
        // A scrap of a page holds no record.
        let scrap = if granted < bytes / 8 { granted } else { 0 };
        self.host.release(holder, scrap);
        Ok(granted - scrap)
    }
}
