//! A task, and what it holds in each mode. The owners together count as one task with no id.

use super::account::AccountIndex;
use crate::ledger::caller::Time;
use crate::mode::{Mode, PerMode};
use crate::report::TaskFigures;

/// What a task's requests may still do. Each state is stricter than the one before.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Status {
    Running,
    /// They are served if they need not wait.
    Interrupted,
    /// They are cancelled until the task is released.
    Cancelled,
    /// They are cancelled for good.
    Retired,
}

/// How far a task has got with stepping aside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aside {
    No,
    /// Its bytes of this mode are wanted, and its host has yet to hear of that.
    Told(Mode),
    Heard,
}

pub(crate) struct Task {
    pub(super) serial: u64,
    pub(super) holdings: PerMode<Holding>,

    pub id: Option<i64>,
    pub status: Status,
    /// Lower is older. It counts from the task's opening, or else from when it last became active.
    pub age: u64,
    pub began: Time,
    /// Whether the host has opened it, and so will end it.
    pub opened: bool,
    /// Whether the host can start it again after a step aside.
    pub restartable: bool,
    pub is_rerun: bool,
    pub aside: Aside,
    /// Set if it steps aside for a younger task. Its rerun is then the youngest, or it would only
    /// take the same bytes again.
    pub has_lost_its_place: bool,
}

/// What a task has had past its share. It ends when a task that is not open holds nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Loan {
    /// Whether it has been granted bytes past the share of that moment. One that has not is past
    /// its share only if that has shrunk, as it would be in Spark.
    pub taken: bool,
    /// Whether it would have failed without them. It then counts as no borrower.
    pub required: bool,
    /// Whether another task has fallen short because of them. It then borrows no more.
    pub recalled: bool,
}

/// The accounts that count against one share. Only `Books` changes the fields that have a getter.
#[derive(Default)]
pub(crate) struct Holding {
    pub(super) accounts: Vec<AccountIndex>,
    pub(super) direct: Option<AccountIndex>,
    pub(super) booked: u64,
    pub(super) found: u64,
    pub(super) spillers: Spillers,
    /// Its place among the active tasks. A task granted 0 has one, as in Spark.
    pub(super) active: Option<u32>,
    /// How often it has ceased to be active, and how many accounts were granted nothing since.
    pub(super) departures: u32,
    pub(super) empty_handed: u32,

    /// The total width of its accounts' leases.
    pub leased: u64,
    pub limit: Option<u64>,
    pub loan: Loan,
    /// The most that its required requests have asked to hold while memory was scarce, in this run
    /// or an earlier one.
    pub known_need: u64,
    /// Its unfinished requests. While there is one, none of the task's leases opens.
    pub requests: u32,
    /// Rises with every release, so that a request can tell whether to ask the pool again.
    pub releases: u64,
    /// Rises with every grant made outside a callback. To a request that is spilling, that is a
    /// grant to another thread.
    pub grants: u64,
    /// Its `used` is filled in when the figures are read.
    pub figures: TaskFigures,
}

/// A holding's accounts that spill when they are refused.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Spillers {
    pub count: u32,
    /// How many of them hold bytes, and those bytes.
    pub holding: u32,
    pub held: u64,
}

impl Task {
    pub(super) fn new(serial: u64, id: Option<i64>, status: Status) -> Task {
        Task {
            serial,
            holdings: PerMode::default(),
            id,
            status,
            age: u64::MAX,
            began: Time::ZERO,
            opened: false,
            restartable: true,
            is_rerun: false,
            aside: Aside::No,
            has_lost_its_place: false,
        }
    }

    /// The books' serial number when this run began. A rerun's age is that of its first run.
    pub fn started(&self) -> u64 {
        self.age.max(self.serial)
    }

    pub fn has_requests(&self) -> bool {
        self.holdings.iter().any(|it| it.requests > 0)
    }

    pub fn is_busy(&self) -> bool {
        self.holdings.iter().any(|it| it.is_active() || it.requests > 0)
    }

    /// Whether it has nothing to remember but its status. It then counts as unknown.
    pub fn is_idle(&self) -> bool {
        let is_unused = |it: &Holding| it.consumers() == 0 && it.limit.is_none();
        !self.opened && self.id.is_some() && !self.is_busy() && self.holdings.iter().all(is_unused)
    }
}

impl Holding {
    pub fn accounts(&self) -> &[AccountIndex] {
        &self.accounts
    }

    /// The account of its direct bytes, once there has been a call for them.
    pub fn direct(&self) -> Option<AccountIndex> {
        self.direct
    }

    pub fn consumers(&self) -> usize {
        self.accounts.len() - usize::from(self.direct.is_some())
    }

    /// Its accounts' bookings, and what it has found.
    pub fn booked(&self) -> u64 {
        self.booked
    }

    /// The bytes that its unfinished requests have taken. They are in no account yet, so a request
    /// that spills its own account cannot free them.
    pub fn found(&self) -> u64 {
        self.found
    }

    pub fn spillers(&self) -> Spillers {
        self.spillers
    }

    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    pub fn raise_peak(&mut self, held: u64) {
        self.figures.peak = self.figures.peak.max(held);
        self.figures.need = self.figures.need.max(held);
    }

    /// Notes that it could not have `missing` more bytes.
    pub fn raise_need(&mut self, missing: u64) {
        self.figures.need = self.figures.need.max(self.booked.saturating_add(missing));
    }
}
