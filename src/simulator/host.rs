//! The simulator's manager: it takes the ledger's steps, and runs callbacks that take virtual time.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::scheduler::Scheduler;
use super::workload::{Callback, Kind, Operator, POOL, Workload};
use crate::error::{CallbackResult, Error, Result};
use crate::fast_path::Key;
use crate::id::Id;
use crate::ledger::{
    AccountId, Caller, ConsumerHooks, ExecutionRequest, Ledger, Order, Procedure, SpillCall,
    Spills, Started, Step, StorageRequest, Time,
};
use crate::mode::{Mode, PerMode, Trait};
use crate::policy::StorageKind;

/// How one run differs from the others of its workload.
#[derive(Clone, Copy, Debug)]
pub(super) struct Setup {
    pub is_elastic: bool,
    /// Without these the host is stock Spark, in which a refused join dies.
    pub has_required_grants: bool,
    pub has_leases: bool,
    /// Decides how long each piece of work takes, and which thread goes first.
    pub order: u64,
    pub tells_story: bool,
}

pub(super) struct Host<'a> {
    pub workload: &'a Workload,
    pub setup: Setup,
    pub scheduler: Scheduler<'a>,
    manager: Id,
    ledger: RefCell<Ledger>,
    calls: Cell<u64>,
    holders: RefCell<Vec<Rc<Holder>>>,
    cached: RefCell<PerMode<u64>>,
    pub pinned: Cell<u64>,
    /// Whether the thread that runs is a sleeper which has been made to ask again out of turn.
    pub is_probing: Cell<bool>,
    /// Set by a request that has waited for long, and so may have made a running task step aside.
    pub has_news: Cell<bool>,
    pub spilled: Cell<u64>,
    /// A hash of every answer and its time.
    pub answers: Cell<u64>,
    pub last_answer: Cell<Time>,
    pub story: RefCell<String>,
}

/// An operator's account.
pub(super) struct Holder {
    pub task: i64,
    pub operator: Operator,
    account: AccountId,
    key: Key,
    hooks: Option<Arc<dyn ConsumerHooks>>,
    pub held: Cell<u64>,
    pub is_full: Cell<bool>,
    pub has_spilled: Cell<bool>,
    pub is_spilling: Cell<bool>,
}

/// The ledger wants hooks for each consumer. The simulator only uses them to tell which it is.
struct Name;

impl ConsumerHooks for Name {
    fn spill(self: Arc<Self>, _: Option<Id>, _: u64) -> CallbackResult {
        unreachable!("the simulator spills in virtual time")
    }

    fn finish_freeing(&self) -> bool {
        false
    }

    fn end_pages(&self) -> usize {
        0
    }
}

/// The current thread, at a given time.
pub(super) struct At(Time, usize);

impl Caller for At {
    fn now(&self) -> Time {
        self.0
    }

    fn thread(&self) -> usize {
        self.1
    }

    fn callback(&self) -> Option<Id> {
        None
    }
}

/// A run that calls the ledger more often than this is going round in circles.
const MOST_CALLS: u64 = 200_000;

/// Spilling the whole pool takes this long, and so does evicting it.
const WRITING_THE_POOL: Duration = Duration::from_secs(2);

impl<'a> Host<'a> {
    pub fn new(workload: &'a Workload, setup: Setup) -> Host<'a> {
        let (pool, manager) = (POOL.to_string(), Id::next());
        let settings = [
            ("spark.testing", "true"),
            ("spark.memory.fraction", "1"),
            ("spark.memory.offHeap.size", &pool),
            ("spark.memledger.recorder", "false"),
            ("spark.memledger.sharing", if setup.is_elastic { "elastic" } else { "spark" }),
        ];
        let config =
            crate::config::Config::from_pairs(settings, POOL, workload.slots as i32).unwrap();
        let mut ledger = Ledger::new(manager, &config);
        let loan_recaller = setup.is_elastic;
        ledger.set_host(crate::ledger::Host { evictor: true, loan_recaller, ..Default::default() });
        ledger.set_ceiling(Mode::OffHeap, workload.ceiling);
        Host {
            workload,
            setup,
            scheduler: Scheduler::new(setup.order),
            manager,
            ledger: RefCell::new(ledger),
            calls: Cell::default(),
            holders: RefCell::default(),
            cached: RefCell::default(),
            pinned: Cell::default(),
            is_probing: Cell::default(),
            has_news: Cell::default(),
            spilled: Cell::default(),
            answers: Cell::default(),
            last_answer: Cell::default(),
            story: RefCell::default(),
        }
    }

    pub fn tell(&self, event: fmt::Arguments<'_>) {
        if self.setup.tells_story {
            let now = self.scheduler.now().as_secs_f64();
            writeln!(self.story.borrow_mut(), "{now:9.3} s  {event}").unwrap();
        }
    }

    /// Calls the ledger, and then does what the manager does as it leaves its lock.
    pub fn call<T>(&self, operation: impl FnOnce(&mut Ledger, &At) -> T) -> T {
        assert!(self.calls.replace(self.calls.get() + 1) < MOST_CALLS, "the run ends");
        let ledger = &mut *self.ledger.borrow_mut();
        let answer = operation(ledger, &At(self.scheduler.now(), self.scheduler.current()));
        if !self.setup.has_leases {
            ledger.close_all_leases();
        }
        if ledger.needs_review() {
            ledger.review();
            ledger.take_due_wakers().into_iter().flatten().for_each(Waker::wake);
        }
        answer
    }

    /// Panics unless the ledger is whole, and agrees with the host about what is held.
    pub fn check_books(&self) {
        self.ledger.borrow().check_invariants();
        for mode in Mode::ALL {
            let pools = self.ledger.borrow_mut().pools(mode);
            let holders = self.holders.borrow();
            let held = holders.iter().filter(|it| it.operator.mode == mode).map(|it| it.held.get());
            assert_eq!(pools.storage_used(), self.cached.borrow()[mode], "the cache's bytes");
            assert!(held.sum::<u64>() <= pools.execution_used(), "all that is held is booked");
            assert!(!holders.is_empty() || pools.execution_used() == 0, "no byte is lost");
            assert!(pools.storage_used() + pools.execution_used() <= POOL, "the pool is kept to");
        }
    }

    pub fn open(&self, task: i64, operator: Operator) -> Rc<Holder> {
        let (mode, id, hooks) =
            (operator.mode, Id::next(), Arc::new(Name) as Arc<dyn ConsumerHooks>);
        let (account, key, hooks) = match operator.kind {
            Kind::Sort | Kind::Join => {
                (AccountId::Direct(task), Key::task(self.manager, mode, task), None)
            }
            kind => {
                (self.open_consumer(task, (mode, id), kind, &hooks), Key::consumer(id), Some(hooks))
            }
        };
        let (held, is_full, has_spilled, is_spilling) = Default::default();
        let holder = Rc::new(Holder {
            task,
            operator,
            account,
            key,
            hooks,
            held,
            is_full,
            has_spilled,
            is_spilling,
        });
        self.holders.borrow_mut().push(holder.clone());
        holder
    }

    fn open_consumer(
        &self,
        task: i64,
        (mode, id): (Mode, Id),
        kind: Kind,
        hooks: &Arc<dyn ConsumerHooks>,
    ) -> AccountId {
        let (spills, declared) = match kind {
            Kind::NativeSort { for_others, .. } => {
                (Spills::ForItsTask, for_others.then_some(Trait::SpillsForOthers))
            }
            _ => (Spills::Never, (kind == Kind::Aggregate).then_some(Trait::SpillsWhenRefused)),
        };
        self.call(|ledger, _| {
            let account = ledger.open_account(
                mode,
                Some(task),
                (id, "operator".into()),
                spills,
                hooks.clone(),
            );
            let account = AccountId::Consumer(task, account);
            declared.into_iter().for_each(|it| ledger.declare(mode, account, it).unwrap());
            account
        })
    }

    /// Forgets the holders of a task whose end has freed their bytes.
    pub fn forget(&self, task: i64) {
        self.holders
            .borrow_mut()
            .extract_if(.., |it| it.task == task)
            .for_each(|it| it.held.set(0));
    }

    pub async fn acquire(&self, holder: &Holder, order: Order) -> Result<u64> {
        let (task, Operator { mode, kind, .. }, ask) = (holder.task, holder.operator, order.ask);
        let answer = match holder.key.acquire(ask.most) {
            true => Ok(ask.most),
            false => {
                match self.call(|ledger, at| ledger.request(mode, holder.account, order, at)) {
                    Ok(Started::Granted(bytes)) => Ok(bytes),
                    Ok(Started::Request(it)) => {
                        self.drive(ExecutionRequest::new(it, order), Some(holder)).await
                    }
                    Err(error) => Err(error),
                }
            }
        };
        self.last_answer.set(self.scheduler.now());
        let granted = *answer.as_ref().unwrap_or(&0);
        holder.held.set(holder.held.get() + granted);
        let said = [
            granted,
            u64::from(answer.is_ok()),
            task as u64,
            self.scheduler.now().as_nanos() as u64,
        ];
        self.answers.set(
            said.iter()
                .fold(self.answers.get(), |hash, it| hash.wrapping_mul(31).wrapping_add(*it)),
        );
        let (held, said) = (holder.held.get(), Answer(&answer));
        self.tell(format_args!(
            "task {task}: {kind:?} asks {} {mode}, {:?}: {said}; holds {held}",
            ask.most, ask.reach
        ));
        answer
    }

    pub fn release(&self, holder: &Holder, bytes: u64) {
        holder.held.set(holder.held.get() - bytes);
        if bytes > 0 && !holder.key.release(bytes) {
            self.call(|ledger, _| ledger.release(holder.operator.mode, holder.account, bytes))
                .unwrap();
        }
    }

    /// Takes a request's steps until it is answered.
    async fn drive(&self, mut request: impl Procedure, holder: Option<&Holder>) -> Result<u64> {
        let (mode, began) = (request.waiting().mode(), self.scheduler.now());
        let mut asked_at = began;
        let mut step = self.call(|ledger, at| request.next(ledger, at, true));
        loop {
            let taken = match step {
                Ok(Step::Done(bytes)) => return Ok(bytes),
                Ok(Step::Wait) => {
                    if let Some(holder) = holder.filter(|_| self.scheduler.now() == began) {
                        self.tell(format_args!("task {}: waits for {mode}", holder.task));
                    }
                    self.has_news
                        .set(self.has_news.get() || asked_at - began >= Duration::from_secs(10));
                    self.sleep(&request).await;
                    Ok(())
                }
                Ok(Step::Evict { bytes, .. }) => self.evict(mode, bytes).await,
                Ok(Step::Spill(call)) => self.call_spill(mode, call).await,
                Ok(Step::LockStorage) => unreachable!("this host has no storage lock"),
                Err(error) => Err(error),
            };
            if let Err(error) = taken {
                self.call(|ledger, at| request.abandon(ledger, at));
                return Err(error);
            }
            // A probe asks at the time of the request's last call, so that waiting earns it nothing.
            let is_probe = self.is_probing.take();
            // A short grant is no better for one that waits for a spill, which may bring the rest.
            // Nor is a grant past the ceiling.
            let waiters = is_probe.then(|| self.ledger.borrow().waiters(mode, asked_at));
            let enough = waiters
                .iter()
                .flatten()
                .filter(|it| it.for_spill)
                .map(|it| self.workload.ceiling.map_or(it.bytes, |_| u64::MAX))
                .max()
                .unwrap_or(1);
            asked_at = if is_probe { asked_at } else { self.scheduler.now() };
            step = self.call(|ledger, at| request.next(ledger, &At(asked_at, at.1), true));
            let is_served = matches!(step, Ok(Step::Done(bytes)) if bytes >= enough);
            assert!(!(is_probe && is_served), "a sleeper would have been served");
        }
    }

    async fn sleep(&self, request: &impl Procedure) {
        while !self.is_probing.get() {
            let left = {
                let (ledger, at) = (&mut self.ledger.borrow_mut(), At(self.scheduler.now(), 0));
                request.waiting().swap_waker(ledger, &mut Some(self.scheduler.waker()));
                request.waiting().sleep_left(ledger, &at)
            };
            if left.is_zero() {
                return;
            }
            self.scheduler.park(self.scheduler.now().saturating_add(left), true).await;
        }
    }

    /// Takes as long as writing these bytes does, and says whether they may then be freed.
    async fn write(&self, bytes: u64, callback: Callback) -> Result<bool> {
        let slowness = if callback == Callback::IsSlow { 5.0 } else { 1.0 };
        let until =
            self.scheduler.now() + WRITING_THE_POOL.mul_f64(slowness * bytes as f64 / POOL as f64);
        while self.scheduler.now() < until {
            self.scheduler.park(until, false).await;
        }
        match callback {
            Callback::Fails => {
                Err(Error::Callback { callback: "callback", source: "disk full".into() })
            }
            _ => Ok(callback != Callback::FreesNothing),
        }
    }

    async fn evict(&self, mode: Mode, bytes: u64) -> Result<()> {
        let unpinned = || bytes.min(self.cached.borrow()[mode].saturating_sub(self.pinned.get()));
        if self.workload.evictor != Callback::FreesNothing
            && self.write(unpinned(), self.workload.evictor).await?
        {
            let freed = unpinned();
            self.cached.borrow_mut()[mode] -= freed;
            self.call(|ledger, at| ledger.release_storage(StorageKind::Block, mode, freed, at));
        }
        Ok(())
    }

    pub async fn cache(&self, bytes: u64) {
        let request = StorageRequest::new(StorageKind::Block, Mode::OffHeap, 1, bytes);
        let stored = self.drive(request, None).await.unwrap_or(0);
        self.cached.borrow_mut()[Mode::OffHeap] += stored;
    }

    async fn call_spill(&self, mode: Mode, call: SpillCall) -> Result<()> {
        let is_called = |it: &&Rc<Holder>| match &call {
            SpillCall::Consumer { hooks, .. } => {
                it.hooks.as_ref().is_some_and(|own| Arc::ptr_eq(own, hooks))
            }
            SpillCall::Task { task, .. } => {
                let can_be_recalled = it.operator.kind == Kind::Sort && it.is_full.get();
                (it.task, it.operator.mode) == (*task, mode) && can_be_recalled && it.held.get() > 0
            }
        };
        let holder = self.holders.borrow().iter().find(is_called).cloned();
        match holder {
            Some(holder) => self.spill(&holder).await,
            None => Ok(()),
        }
    }

    /// The other sorts of an operator's task that hold bytes of its mode.
    pub fn spillable_beside(&self, holder: &Holder) -> Vec<Rc<Holder>> {
        let is_beside = |it: &&Rc<Holder>| {
            let is_sort = matches!(it.operator.kind, Kind::Sort | Kind::NativeSort { .. });
            let is_sibling = (it.task, it.operator.mode) == (holder.task, holder.operator.mode);
            is_sort && is_sibling && it.held.get() > 0 && !std::ptr::eq(&***it, holder)
        };
        self.holders.borrow().iter().filter(is_beside).cloned().collect()
    }

    /// Writes out all that an operator holds, or waits for the thread that is doing so.
    pub async fn spill(&self, holder: &Holder) -> Result<()> {
        while holder.is_spilling.get() {
            self.scheduler.park(self.scheduler.now() + Duration::from_millis(50), false).await;
        }
        let callback = match holder.operator.kind {
            Kind::NativeSort { callback, .. } => callback,
            _ => Callback::Works,
        };
        holder.is_spilling.set(true);
        let (bytes, written) = (holder.held.get(), self.write(holder.held.get(), callback).await);
        holder.is_spilling.set(false);
        if written? && bytes > 0 {
            self.tell(format_args!("task {}: has spilled {bytes}", holder.task));
            holder.has_spilled.set(true);
            self.spilled.set(self.spilled.get() + bytes);
            self.release(holder, bytes.min(holder.held.get()));
        }
        Ok(())
    }
}

/// An answer in a few words.
struct Answer<'a>(&'a Result<u64>);

impl fmt::Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Ok(granted) => write!(f, "granted {granted}"),
            Err(Error::Refused(why) | Error::TimedOut(why) | Error::StepAside(why)) => {
                write!(f, "{:?} by {:?}", why.outcome, why.pressure.limit)
            }
            Err(error) => write!(f, "{error}"),
        }
    }
}
