use std::fmt::Debug;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread::{self, JoinHandle, ScopedJoinHandle};
use std::time::{Duration, Instant};

use memledger::report::Explanation;
use memledger::{
    CallbackResult, Config, Consumer, ConsumerRef, Error, Eviction, Grant, Manager, Mode, Pool,
    Progress, Request, Result, Spill,
};

pub const OFF: Mode = Mode::OffHeap;
pub const NO_WAIT: Option<Duration> = Some(Duration::ZERO);
/// Far longer than anything takes, so that a hang fails instead of lasting.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// 1200 off-heap bytes, 600 of them the protected storage region.
pub fn manager() -> Manager {
    manager_with("")
}

pub fn manager_with(settings: &str) -> Manager {
    let conf = format!("spark.memory.offHeap.size 1200\n{settings}");
    Manager::new(Config::from_conf(&conf, 0, 2).unwrap())
}

pub fn used(manager: &Manager, pool: Pool) -> u64 {
    manager.pool_info(OFF, pool).unwrap().used
}

pub fn size(manager: &Manager, pool: Pool) -> u64 {
    manager.pool_info(OFF, pool).unwrap().size
}

pub fn active_tasks(manager: &Manager) -> u64 {
    manager.snapshot().unwrap().off_heap.active_tasks
}

/// What a task is granted without waiting.
#[track_caller]
pub fn ask(manager: &Manager, task: i64, bytes: u64) -> u64 {
    manager.acquire_execution(OFF, task, bytes, NO_WAIT).unwrap()
}

#[track_caller]
pub fn take(manager: &Manager, task: i64, bytes: u64) {
    assert_eq!(ask(manager, task, bytes), bytes);
}

/// A consumer that cannot spill and holds `bytes`.
#[track_caller]
pub fn holder(manager: &Manager, task: i64, name: &str, bytes: u64) -> Consumer {
    let consumer = Consumer::new(manager, OFF, task, name).unwrap();
    consumer.acquire(bytes, Grant::Whole, NO_WAIT).unwrap();
    consumer
}

/// A request that must have to wait.
#[track_caller]
pub fn pending(manager: &Manager, task: i64, bytes: u64) -> Request {
    match manager.request_execution(OFF, task, bytes, None).unwrap() {
        Progress::Pending(request) => request,
        Progress::Done(granted) => panic!("granted {granted} without waiting"),
    }
}

pub fn await_waiters(manager: &Manager, count: usize) {
    let start = Instant::now();
    while manager.snapshot().unwrap().off_heap.waiters.len() != count {
        assert!(start.elapsed() < PATIENCE, "never {count} waiters");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Starts a request on another thread, and returns once it waits.
pub fn waiter(manager: &Manager, task: i64, bytes: u64) -> JoinHandle<Result<u64>> {
    let other = manager.clone();
    let thread = thread::spawn(move || {
        let start = Instant::now();
        let answer = other.acquire_execution(OFF, task, bytes, Some(PATIENCE));
        assert!(start.elapsed() < PATIENCE, "never woken");
        answer
    });
    await_waiters(manager, 1);
    thread
}

/// Gives a thread the time to end, or to reach a wait that cannot be seen from outside.
pub fn let_run<T>(thread: &ScopedJoinHandle<T>) {
    let running = (0..50).take_while(|_| !thread.is_finished());
    running.for_each(|_| thread::sleep(Duration::from_millis(1)));
}

/// What callbacks were asked, in order.
#[derive(Clone, Debug)]
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn new() -> Log<T> {
        Log(Arc::default())
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Holds a callback up until the test lets it go on.
pub struct Gate {
    arrived: Sender<()>,
    opened: Mutex<Receiver<()>>,
}

pub struct Keeper {
    arrived: Receiver<()>,
    opened: Sender<()>,
}

pub fn gate() -> (Gate, Keeper) {
    let ((arrive, arrived), (open, opened)) = (channel(), channel());
    (Gate { arrived: arrive, opened: Mutex::new(opened) }, Keeper { arrived, opened: open })
}

impl Gate {
    /// Does not block once the keeper is gone.
    pub fn pass(&self) {
        let _ = self.arrived.send(());
        let _ = self.opened.lock().unwrap().recv_timeout(PATIENCE);
    }
}

impl Keeper {
    pub fn await_arrival(&self) {
        self.arrived.recv_timeout(PATIENCE).unwrap();
    }

    pub fn let_one_pass(&self) {
        self.opened.send(()).unwrap();
    }
}

/// Like [`manager`], with elastic sharing among `slots` task slots.
pub fn elastic(slots: i32) -> Manager {
    let conf = "spark.memory.offHeap.size 1200\nspark.memledger.sharing elastic\nspark.memledger.processLimit 0";
    Manager::new(Config::from_conf(conf, 0, slots).unwrap())
}

/// A required request that must have to wait.
#[track_caller]
pub fn pending_required(manager: &Manager, task: i64, bytes: u64) -> Request {
    match manager.request_required(OFF, task, bytes, None).unwrap() {
        Progress::Pending(request) => request,
        Progress::Done(_) => panic!("granted without waiting"),
    }
}

pub fn require(manager: &Manager, task: i64, bytes: u64) -> Result<u64> {
    manager.request_required(OFF, task, bytes, NO_WAIT)?.wait()
}

pub fn is_woken(request: &mut Request) -> bool {
    request.wake_with(Waker::noop()).is_zero()
}

/// The explanation in a refusal, a time-out or a step aside.
#[track_caller]
pub fn why<T: Debug>(answer: Result<T>) -> Explanation {
    match answer {
        Err(Error::Refused(why) | Error::TimedOut(why) | Error::StepAside(why)) => *why,
        other => panic!("{other:?}"),
    }
}

/// Sets an evictor that frees exactly what it is asked for, and returns those amounts.
pub fn evict_as_asked(manager: &Manager) -> Log<u64> {
    let asked = Log::new();
    let log = asked.clone();
    let evictor = move |manager: &Manager, call: Eviction| {
        log.push(call.bytes);
        Ok(manager.release_storage(call.mode, call.bytes)?)
    };
    manager.set_evictor(evictor).unwrap();
    asked
}

/// A spill callback that frees what it is asked for, as far as it can.
pub fn spill_as_asked(consumer: &ConsumerRef, call: Spill) -> CallbackResult {
    Ok(consumer.release(call.bytes.min(consumer.usage()?))?)
}

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

/// 1000 MiB in each mode, with elastic sharing among `slots` task slots.
pub fn executor(slots: i32, settings: &str) -> Manager {
    let conf = format!(
        "spark.testing true\nspark.memory.fraction 1\nspark.memory.offHeap.size 1000m\n\
         spark.memledger.sharing elastic\nspark.memledger.processLimit 0\n{settings}"
    );
    Manager::new(Config::from_conf(&conf, 1000 * MIB, slots).unwrap())
}

/// Opens tasks 1, 2 and so on, which are of that age and hold these amounts.
#[track_caller]
pub fn open_holding(manager: &Manager, amounts: &[u64]) {
    for (task, bytes) in (1..).zip(amounts) {
        manager.open_task(task, true).unwrap();
        require(manager, task, *bytes).unwrap();
    }
}

/// The grant of a request that must not have to wait.
#[track_caller]
pub fn at_once(progress: Result<Progress>) -> u64 {
    match progress.unwrap() {
        Progress::Done(granted) => granted,
        Progress::Pending(_) => panic!("it waits"),
    }
}

/// A request that must have to wait.
#[track_caller]
pub fn waiting(progress: Result<Progress>) -> Request {
    match progress.unwrap() {
        Progress::Pending(request) => request,
        Progress::Done(granted) => panic!("granted {granted} without waiting"),
    }
}

/// Sleeps for as long as a request says, and resumes it.
#[track_caller]
pub fn sleep_and_resume(request: &mut Request) -> Result<Option<u64>> {
    let sleep = request.wake_with(Waker::noop());
    assert!(sleep < PATIENCE, "it would sleep for {sleep:?}");
    thread::sleep(sleep);
    request.resume()
}

/// The answer to a request that only has to wait for time to pass.
#[track_caller]
pub fn in_time(mut request: Request) -> Result<u64> {
    let start = Instant::now();
    loop {
        if let Some(granted) = sleep_and_resume(&mut request)? {
            return Ok(granted);
        }
        assert!(start.elapsed() < PATIENCE, "never answered");
    }
}

/// Makes `younger` step aside for `older`, and ends it. `older` then holds 700 MiB.
#[track_caller]
pub fn step_aside(manager: &Manager, mode: Mode, [older, younger]: [i64; 2]) {
    for task in [older, younger] {
        manager.open_task(task, true).unwrap();
        at_once(manager.request_required(mode, task, 400 * MIB, None));
    }
    let [mut first, mut second] =
        [older, younger].map(|task| waiting(manager.request_required(mode, task, 300 * MIB, None)));
    assert!(matches!(second.resume(), Err(Error::StepAside(_))));
    manager.release_task(younger).unwrap();
    assert_eq!(first.resume().unwrap(), Some(300 * MIB));
}
