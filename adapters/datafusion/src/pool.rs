//! The `MemoryPool`.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use datafusion_common::{DataFusionError, Result, human_readable_size, internal_datafusion_err};
use datafusion_execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use memledger::{Config, Grant, Manager};
use tokio::sync::watch;

use crate::blocking::{Backoff, off_the_runtime};
use crate::denial::{Answer, Denial, external};
use crate::ledger::Ledger;
use crate::member::{Member, usual_grant};
use crate::registry::Registry;
use crate::sorts::{Sorts, is_sort};
use crate::table::Table;
use crate::waiting;

/// Books each of DataFusion's consumers as a named off-heap consumer of one task.
///
/// Operators take what they like while memory is free. When it is scarce, those that can spill
/// get equal parts, and those that cannot come first.
pub struct MemledgerPool {
    ledger: Ledger,
    task: i64,
    max_wait: Duration,
    has_limit: bool,
    /// The accounts' keys, which are all that a request needs while memory is plentiful.
    keys: Registry,
    members: Mutex<Members>,
    sorts: Mutex<Sorts>,
    /// For all consumers that can spill.
    backoff: Backoff,
    /// The latest error that was not for lack of memory.
    failure: watch::Sender<Option<Arc<DataFusionError>>>,
}

/// By DataFusion's id. `register` cannot fail, so its error waits here for `try_grow`.
type Members = HashMap<usize, Result<Arc<Member>, Arc<DataFusionError>>>;

impl MemledgerPool {
    /// How long `try_grow` waits for memory, unless [`Self::with_max_wait`] says otherwise.
    pub const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(5);

    /// A pool for task 0 in a new manager of `bytes`, with elastic sharing.
    pub fn with_size(bytes: usize) -> Result<MemledgerPool> {
        let settings = [
            ("spark.memory.offHeap.size", bytes.to_string()),
            ("spark.memledger.sharing", "elastic".to_owned()),
        ];
        // With more cores, memory would be kept for queries that may never come.
        let config = Config::from_pairs(settings, 0, 1).map_err(external)?;
        Ok(MemledgerPool::new(&Manager::new(config), 0))
    }

    /// A pool for `task` in `manager`. Give each query a task of its own.
    pub fn new(manager: &Manager, task: i64) -> MemledgerPool {
        MemledgerPool::on(Ledger::Own(manager.clone()), task)
    }

    /// A pool for `task` in a ledger that another copy of the library keeps, such as a JVM's.
    ///
    /// `table` is Java's `MemoryManager.functionTable()` or C's `mm_get_api`, and `manager` is the
    /// manager's handle. A table that is null or too old, or a handle that is not its own, is an error.
    ///
    /// # Safety
    ///
    /// `table` is null or came from one of those two functions in this process.
    #[allow(unsafe_code, reason = "the boundary")]
    pub unsafe fn attach(table: *const c_void, manager: u64, task: i64) -> Result<MemledgerPool> {
        // SAFETY: the caller promises the same.
        let table = unsafe { Table::new(table, manager) }?;
        // Fails now, and not in a query, if the handle is wrong.
        table.share(task)?;
        Ok(MemledgerPool::on(Ledger::Attached(table), task))
    }

    fn on(ledger: Ledger, task: i64) -> MemledgerPool {
        MemledgerPool {
            ledger,
            task,
            max_wait: Self::DEFAULT_MAX_WAIT,
            has_limit: false,
            keys: Registry::default(),
            members: Mutex::default(),
            sorts: Mutex::default(),
            backoff: Backoff::default(),
            failure: watch::Sender::new(None),
        }
    }

    /// Limits how long `try_grow` waits for memory that the query cannot do without. With zero it
    /// never waits.
    pub fn with_max_wait(mut self, limit: Duration) -> MemledgerPool {
        self.max_wait = limit;
        self
    }

    /// Limits this pool's task, with any other consumers that it has, to `bytes`. This replaces any
    /// earlier limit, and dropping the pool leaves the task with none.
    pub fn with_limit(mut self, bytes: usize) -> Result<MemledgerPool> {
        self.ledger.set_limit(self.task, Some(bytes as u64))?;
        self.has_limit = true;
        Ok(self)
    }

    /// The manager, for metrics, snapshots and other queries' pools. An attached pool has none.
    pub fn manager(&self) -> Option<&Manager> {
        match &self.ledger {
            Ledger::Own(manager) => Some(manager),
            Ledger::Attached(_) => None,
        }
    }

    /// Runs `query`, and ends it as soon as one of its requests finds that the task was cancelled
    /// or the manager closed.
    ///
    /// Most operators pass that error on by themselves. A repartition takes any error for a lack
    /// of memory, spills the batch and goes on.
    pub async fn until_cancelled<T>(&self, query: impl Future<Output = Result<T>>) -> Result<T> {
        let mut failure = self.failure.subscribe();
        tokio::select! {
            biased;
            _ = failure.changed() => {
                let error = failure.borrow().clone().expect("only errors are sent");
                Err(DataFusionError::Shared(error))
            }
            result = query => result,
        }
    }

    fn members(&self) -> MutexGuard<'_, Members> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sorts(&self) -> MutexGuard<'_, Sorts> {
        self.sorts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn member(&self, id: usize) -> Result<Arc<Member>> {
        match self.members().get(&id) {
            Some(member) => member.clone().map_err(DataFusionError::Shared),
            None => Err(internal_datafusion_err!("consumer {id} is not registered in this pool")),
        }
    }

    /// The id and the member of a sort's merge.
    fn merge_of(&self, member: &Member) -> Option<(usize, Arc<Member>)> {
        let id = *member.merge_id.get()?;
        Some((id, self.members().get(&id)?.clone().ok()?))
    }

    /// Goes on from `asked`, the answer to a request that was made without waiting, if one was.
    #[cold]
    fn grow_slowly(
        &self,
        reservation: &MemoryReservation,
        bytes: u64,
        asked: Option<Answer>,
    ) -> Answer {
        let member = self.member(reservation.consumer().id()).map_err(Denial::Failed)?;
        match self.merge_of(&member) {
            Some((_, merge)) => self.grow_sort(&member, &merge, reservation, bytes),
            None => {
                let answer = asked.unwrap_or_else(|| member.ask(reservation, bytes));
                self.insist(&member, reservation, bytes, answer)
            }
        }
    }

    /// A sort may be told to spill before the ledger would refuse it.
    fn grow_sort(
        &self,
        sort: &Member,
        merge: &Member,
        reservation: &MemoryReservation,
        bytes: u64,
    ) -> Answer {
        // A refusal only hurries a spill on, and others may be waiting for that spill's end.
        if merge.is_writing_a_run() {
            return sort.ask(reservation, bytes);
        }
        let (id, held) = (reservation.consumer().id(), reservation.size() as u64);
        // Once it sorts its rows, a refusal would fail it. It begins that by freeing the workspace
        // or by splitting its reservation.
        let is_gathering = held > 0 && held == sort.account.usage() && merge.account.usage() > 0;
        let mut answer = Ok(());
        if is_gathering {
            let share = self.ledger.share(self.task).map_err(Denial::Failed)?;
            answer = self.sorts().gather(id, held.saturating_add(bytes), share);
        }
        let answer = answer
            .and_then(|()| self.insist(sort, reservation, bytes, sort.ask(reservation, bytes)));
        if answer.is_err() {
            self.sorts().note_spill(id);
            merge.note_sort_refused();
        }
        answer
    }

    /// Goes on from a first `answer`. If the operator might not survive a refusal, it waits.
    fn insist(
        &self,
        member: &Member,
        reservation: &MemoryReservation,
        bytes: u64,
        mut answer: Answer,
    ) -> Answer {
        if !matches!(answer, Err(Denial::Refused(_) | Denial::TimedOut(_))) {
            return answer;
        }
        let mut grant = member.grant(reservation);
        if grant == Grant::Whole && member.has_spilled_already(reservation, bytes) {
            grant = Grant::Required;
            answer = member.account.acquire(bytes, grant, Duration::ZERO);
        }
        match answer {
            Err(Denial::Refused(_) | Denial::TimedOut(_)) if grant == Grant::Required => {
                self.wait(member, bytes).unwrap_or(answer)
            }
            answer => answer,
        }
    }

    /// Asks again with time to wait, if this request may.
    ///
    /// An operator that survives a refusal asks again for its next batch, and so do its siblings.
    /// So after a wait in vain, neither it nor any consumer that can spill waits for a while.
    fn wait(&self, member: &Member, bytes: u64) -> Option<Answer> {
        let is_futile = member.backoff.is_on() || (member.can_spill && self.backoff.is_on());
        if is_futile || self.max_wait.is_zero() {
            return None;
        }
        let start = Instant::now();
        let others_hold = || (self.reserved() as u64).saturating_sub(member.account.usage());
        let answer = off_the_runtime(|| {
            waiting::acquire(&member.account, bytes, self.max_wait, others_hold)
        });
        match answer {
            Some(Ok(())) => {}
            Some(Err(_)) => [&member.backoff, &self.backoff]
                .iter()
                .for_each(|it| it.note_wasted(start.elapsed())),
            None => member.backoff.note_wasted(self.max_wait),
        }
        answer
    }

    #[cold]
    fn error(&self, denial: Denial) -> DataFusionError {
        let Denial::Failed(error) = denial else {
            return denial.into();
        };
        let error = Arc::new(error);
        self.failure.send_replace(Some(error.clone()));
        DataFusionError::Shared(error)
    }
}

impl MemoryPool for MemledgerPool {
    fn name(&self) -> &str {
        "memledger"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        let member = Member::open(&self.ledger, self.task, consumer);
        // A sort gets no key, so that `grow_sort` sees each of its requests.
        if let Ok(member) = &member
            && !is_sort(consumer)
        {
            self.keys.insert(consumer.id(), member.account.key());
        }
        self.sorts().register(consumer);
        let mut members = self.members();
        members.insert(consumer.id(), member.map(Arc::new).map_err(Arc::new));

        // A sort's merge is the next consumer that its thread registers.
        thread_local!(static LATEST_SORT: Cell<Option<usize>> = const { Cell::new(None) });
        let previous = LATEST_SORT.replace(is_sort(consumer).then(|| consumer.id()));
        if let Some(Ok(sort)) = previous.and_then(|id| members.get(&id)) {
            sort.merge_id.get_or_init(|| consumer.id());
        }
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        let id = consumer.id();
        self.keys.remove(id);
        self.sorts().unregister(consumer);
        let Some(Ok(member)) = self.members().remove(&id) else {
            return;
        };
        // A request by key gets `usual_grant`, which would let a merge of runs pass its part.
        // Without a key, its requests go to `grow_slowly`, which asks `Member::grant`.
        if let Some((merge_id, merge)) = self.merge_of(&member)
            && merge.start_merging_runs()
        {
            self.keys.remove(merge_id);
        }
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        let (id, bytes) = (reservation.consumer().id(), additional as u64);
        let by_key = |key| self.ledger.acquire_by_key(key, bytes, Grant::Force);
        // This fails only for a task that is cancelled or over, as its next try_grow will say.
        if self.keys.get(id).and_then(by_key).is_none()
            && let Ok(member) = self.member(id)
        {
            let _ = member.account.acquire(bytes, Grant::Force, Duration::ZERO);
        }
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        let (id, bytes) = (reservation.consumer().id(), shrink as u64);
        if !self.keys.get(id).is_some_and(|key| self.ledger.release_by_key(key, bytes))
            && let Ok(member) = self.member(id)
        {
            member.account.release(bytes);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let bytes = additional as u64;
        let by_key = |key| self.ledger.acquire_by_key(key, bytes, usual_grant(reservation));
        match self.keys.get(reservation.consumer().id()).and_then(by_key) {
            Some(Ok(())) => Ok(()),
            asked => self.grow_slowly(reservation, bytes, asked).map_err(|it| self.error(it)),
        }
    }

    fn reserved(&self) -> usize {
        let members: Vec<_> = self.members().values().flatten().cloned().collect();
        members.iter().map(|member| member.account.usage() as usize).sum()
    }

    fn memory_limit(&self) -> MemoryLimit {
        let share = self.ledger.share(self.task);
        share.map_or(MemoryLimit::Unknown, |bytes| MemoryLimit::Finite(bytes as usize))
    }
}

impl Drop for MemledgerPool {
    fn drop(&mut self) {
        // A limit would keep the task in the ledger. This fails only if the manager is closed.
        if self.has_limit {
            let _ = self.ledger.set_limit(self.task, None);
        }
    }
}

impl fmt::Display for MemledgerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = human_readable_size(self.reserved());
        write!(f, "{}(task: {}, used: {used})", self.name(), self.task)
    }
}

impl fmt::Debug for MemledgerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
