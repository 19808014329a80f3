//! The `MemoryPool`.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datafusion_common::{DataFusionError, Result, human_readable_size, internal_datafusion_err};
use datafusion_execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use memledger::c::{MM_FORCE, MM_WHOLE, mm_handle};
use memledger::{Config, Manager, limits};

use crate::ledger::{Ledger, external};
use crate::parts::Role;
use crate::registry::Registry;

/// Books each of DataFusion's consumers as a named off-heap consumer of one task.
///
/// The ledger decides what the task may hold. Within that, the consumers that can spill get equal
/// parts, so that the first cannot starve the rest.
pub struct MemledgerPool {
    ledger: Ledger,
    max_wait_ms: i64,
    handles: Registry,
    /// Everything else about the consumers. A request that is well within its part does not look.
    members: Mutex<HashMap<usize, Member>>,
    /// The number of consumers in each role.
    peers: [AtomicUsize; 3],
    /// The task's share when it was last read; 0 makes the next request read it.
    share: AtomicUsize,
}

struct Member {
    role: Role,
    /// `register` cannot fail, so its error waits here for `try_grow`.
    handle: Result<mm_handle, Arc<DataFusionError>>,
}

impl MemledgerPool {
    /// How long `try_grow` waits for other tasks, unless [`Self::with_max_wait`] says otherwise.
    pub const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(5);

    /// A pool of `bytes` with a ledger of its own.
    pub fn with_size(bytes: usize) -> Result<MemledgerPool> {
        let settings = [("spark.memory.offHeap.size", bytes.to_string())];
        let config = Config::from_pairs(settings, 0, 0).map_err(external)?;
        Ok(MemledgerPool::new(&Manager::new(config), 0))
    }

    /// A pool for `task` in `manager`. Pools with different tasks share the memory fairly.
    pub fn new(manager: &Manager, task: i64) -> MemledgerPool {
        MemledgerPool::on(Ledger::own(manager.clone(), task))
    }

    pub(crate) fn on(ledger: Ledger) -> MemledgerPool {
        MemledgerPool {
            ledger,
            max_wait_ms: Self::DEFAULT_MAX_WAIT.as_millis() as i64,
            handles: Registry::default(),
            members: Mutex::default(),
            peers: Default::default(),
            share: AtomicUsize::new(0),
        }
    }

    /// Limits how long `try_grow` blocks its thread while the task is below its guaranteed memory
    /// and other tasks hold the rest. With zero it never does.
    pub fn with_max_wait(mut self, limit: Duration) -> MemledgerPool {
        self.max_wait_ms = limit.as_millis().try_into().unwrap_or(i64::MAX);
        self
    }

    fn members(&self) -> MutexGuard<'_, HashMap<usize, Member>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn usage(&self, member: &Member) -> usize {
        (member.handle.as_ref()).map_or(0, |&handle| self.ledger.usage(handle))
    }

    /// Refuses a reservation that would pass its part of the share. Up to half of an equal part it
    /// costs two loads.
    #[inline]
    fn check_part(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let role = Role::of(reservation.consumer());
        let peers = self.peers[role as usize].load(Relaxed);
        let wanted = reservation.size().saturating_add(additional);
        if role == Role::Fixed
            || peers < 2
            || wanted.saturating_mul(peers) <= self.share.load(Relaxed) / 2
        {
            return Ok(());
        }
        self.check_exact_part(reservation, additional, role, peers)
    }

    #[cold]
    fn check_exact_part(
        &self,
        reservation: &MemoryReservation,
        additional: usize,
        role: Role,
        peers: usize,
    ) -> Result<()> {
        // With nothing to give up, a refusal would fail the query. Leave that to the ledger.
        if reservation.size() == 0 {
            return Ok(());
        }
        let members = self.members();
        let unspillable = members.values().filter(|member| member.role != Role::Spiller);
        let unspillable: usize = unspillable.map(|member| self.usage(member)).sum();
        let part_of = |share: usize| role.part(share, peers, unspillable);
        let wanted = reservation.size().saturating_add(additional);
        if wanted <= part_of(self.share.load(Relaxed)) {
            return Ok(());
        }
        let share = self.ledger.share()?;
        self.share.store(share, Relaxed);
        if wanted <= part_of(share) {
            return Ok(());
        }
        Err(DataFusionError::ResourcesExhausted(format!(
            "consumer {:?} of task {} was refused {}: it holds {} of its {} part of the task's {} \
             share ({peers} such consumers; those that cannot spill hold {}).\n{}",
            reservation.consumer().name(),
            self.ledger.task,
            human_readable_size(additional),
            human_readable_size(reservation.size()),
            human_readable_size(part_of(share)),
            human_readable_size(share),
            human_readable_size(unspillable),
            self.ledger.holders()?.trim_end(),
        )))
    }

    #[cold]
    fn why_unknown(&self, consumer: &MemoryConsumer) -> DataFusionError {
        match self.members().get(&consumer.id()).map(|member| &member.handle) {
            Some(Err(error)) => DataFusionError::Shared(error.clone()),
            _ => internal_datafusion_err!("{:?} is not registered in this pool", consumer.name()),
        }
    }
}

impl MemoryPool for MemledgerPool {
    fn name(&self) -> &str {
        "memledger"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        // Any name must do, since DataFusion builds some from the query's text.
        let mut name = consumer.name().replace('\0', "\\0");
        name.truncate(name.floor_char_boundary(limits::MAX_NAME_BYTES));
        let handle = self.ledger.new_consumer(&name).map_err(Arc::new);
        if let Ok(handle) = handle {
            self.handles.insert(consumer.id(), handle);
        }
        let role = Role::of(consumer);
        self.peers[role as usize].fetch_add(1, Relaxed);
        (self.members()).insert(consumer.id(), Member { role, handle });
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        let Some(member) = self.members().remove(&consumer.id()) else {
            return;
        };
        self.peers[member.role as usize].fetch_sub(1, Relaxed);
        self.handles.remove(consumer.id());
        if let Ok(handle) = member.handle {
            self.ledger.free_consumer(handle);
        }
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        if let Some(handle) = self.handles.get(reservation.consumer().id()) {
            // This fails only for a task that is cancelled or over, as its next try_grow will say.
            let _ = self.ledger.acquire(handle, additional, MM_FORCE, 0);
        }
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        if let Some(handle) = self.handles.get(reservation.consumer().id()) {
            self.ledger.release(handle, shrink);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let consumer = reservation.consumer();
        let handle = (self.handles.get(consumer.id())).ok_or_else(|| self.why_unknown(consumer))?;
        self.check_part(reservation, additional)?;
        let granted = self.ledger.acquire(handle, additional, MM_WHOLE, self.max_wait_ms);
        // The share may have shrunk since it was read.
        granted.inspect_err(|_| self.share.store(0, Relaxed))
    }

    fn reserved(&self) -> usize {
        self.members().values().map(|member| self.usage(member)).sum()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.ledger.share().map_or(MemoryLimit::Unknown, MemoryLimit::Finite)
    }
}

impl fmt::Display for MemledgerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = human_readable_size(self.reserved());
        write!(f, "{}(task: {}, used: {used})", self.name(), self.ledger.task)
    }
}

impl fmt::Debug for MemledgerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
