//! What DataFusion's consumers and requests are, in the ledger's terms.
//!
//! DataFusion says only whether a consumer can spill. The ledger also wants to know whether the
//! query survives a refusal, and that takes these corrections:
//!
//! - An empty reservation has nothing to spill, so its operator usually fails if it is refused.
//! - So does one that was refused, has given back half, and is short again.
//! - So does one that grows a second reservation into room that it had before, as an aggregation
//!   does while it reads its spills back.
//! - A sort registers two consumers in a row: the *sort*, which gathers rows, and its *merge*. The
//!   merge holds a fixed workspace, and more only while a spill writes a sorted run. It says that
//!   it cannot spill. But once a sort that has spilled ends, its merge opens as many runs at once
//!   as it is granted memory for, so it survives a refusal.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use datafusion_common::Result;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use memledger::{Grant, Trait, limits};

use crate::blocking::Backoff;
use crate::denial::Answer;
use crate::ledger::{Account, Ledger};

pub(crate) struct Member {
    pub account: Account,
    pub can_spill: bool,
    pub backoff: Backoff,
    /// For a sort, the id of its merge.
    pub merge_id: OnceLock<usize>,
    /// What its reservation held when it was last told to spill.
    refused_at: AtomicUsize,
    /// For a merge, what it held when its sort was first refused.
    workspace: OnceLock<u64>,
    /// Whether it is a merge whose sort has spilled and ended.
    is_merging_runs: AtomicBool,
}

/// The grant for any consumer but a merge of spilled runs.
#[inline]
pub(crate) fn usual_grant(reservation: &MemoryReservation) -> Grant {
    let has_something_to_spill = reservation.consumer().can_spill() && reservation.size() > 0;
    if has_something_to_spill { Grant::Whole } else { Grant::Required }
}

impl Member {
    pub fn open(ledger: &Ledger, task: i64, consumer: &MemoryConsumer) -> Result<Member> {
        // Any name must do, since DataFusion builds some from the query's text.
        let mut name = consumer.name().replace('\0', "\\0");
        name.truncate(name.floor_char_boundary(limits::MAX_NAME_BYTES));
        let account = ledger.open(task, &name)?;
        if consumer.can_spill() {
            account.declare(Trait::SpillsWhenRefused)?;
        }
        Ok(Member {
            account,
            can_spill: consumer.can_spill(),
            backoff: Backoff::default(),
            merge_id: OnceLock::new(),
            refused_at: AtomicUsize::new(0),
            workspace: OnceLock::new(),
            is_merging_runs: AtomicBool::new(false),
        })
    }

    pub fn grant(&self, reservation: &MemoryReservation) -> Grant {
        // A merge that holds only its workspace has opened no run, and cannot do with fewer.
        let has_a_run = self.is_merging_runs.load(Relaxed)
            && self.workspace().is_some_and(|workspace| reservation.size() as u64 > workspace);
        if has_a_run { Grant::Whole } else { usual_grant(reservation) }
    }

    /// Asks without waiting.
    pub fn ask(&self, reservation: &MemoryReservation, bytes: u64) -> Answer {
        self.account.acquire(bytes, self.grant(reservation), Duration::ZERO)
    }

    /// Notes that a reservation was refused `bytes`. Returns whether it has spilled all it can.
    pub fn has_spilled_already(&self, reservation: &MemoryReservation, bytes: u64) -> bool {
        let (held, usage) = (reservation.size(), self.account.usage());
        let is_refused_again = held <= self.refused_at.swap(held, Relaxed) / 2;
        let is_second = (held as u64) < usage;
        is_refused_again || (is_second && usage.saturating_add(bytes) <= self.account.peak())
    }

    /// Notes that this merge's sort has been refused. Its spill has yet to begin.
    pub fn note_sort_refused(&self) {
        self.workspace.get_or_init(|| self.account.usage());
    }

    /// Whether this merge holds rows that its sort is spilling just now.
    pub fn is_writing_a_run(&self) -> bool {
        self.workspace().is_some_and(|workspace| self.account.usage() > workspace)
    }

    fn workspace(&self) -> Option<u64> {
        self.workspace.get().copied()
    }

    /// Notes that this merge's sort has ended, and returns whether it has spilled runs to merge.
    pub fn start_merging_runs(&self) -> bool {
        let has_runs = self.workspace().is_some() && self.account.declare(Trait::MakesDo).is_ok();
        self.is_merging_runs.store(has_runs, Relaxed);
        has_runs
    }
}
