//! One holder's execution memory: a consumer's, an owner's, or a task's direct bytes.

use std::sync::Arc;

use crate::error::CallbackResult;
use crate::fast_path::{Lease, Reading};
use crate::id::Id;
use crate::mode::Mode;
use crate::report::{Explanation, Who};

/// What the manager needs from a consumer or an owner. All methods run with no lock held.
pub(crate) trait ConsumerHooks: Send + Sync {
    fn spill(self: Arc<Self>, trigger: Option<Id>, bytes: u64) -> CallbackResult;
    /// Whether the consumer has been freed. If so, what its free releases has been released.
    fn finish_freeing(&self) -> bool;
    /// Takes no more pages, and returns how many it has.
    fn end_pages(&self) -> usize;
}

/// How a caller names an account.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AccountId {
    /// The bytes that this task books through no consumer.
    Direct(i64),
    /// A consumer that was opened in this task.
    Consumer(i64, AccountRef),
    Owner(AccountRef),
}

/// An account's place in its table. It is good until the manager's lock is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AccountIndex(pub(super) u32);

/// A task's place in its table, likewise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TaskIndex(pub(super) u32);

/// Where a task's holding in one mode is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct HoldingIndex {
    pub task: TaskIndex,
    pub mode: Mode,
}

/// A place and a serial number, which never name a later account in that place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AccountRef {
    pub(super) index: AccountIndex,
    pub(super) serial: u64,
}

/// How an account can be made to free memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spills {
    Never,
    /// Through its callback, for its own task.
    ForItsTask,
    /// Through its callback, for any task.
    ForAnyTask,
    /// By itself, when a request of its own is refused.
    WhenRefused,
}

/// Only `Books` changes the fields that have a getter, because it keeps sums over them.
pub(crate) struct Account {
    pub(super) serial: u64,
    pub(super) at: HoldingIndex,
    /// Its place in its holding's list.
    pub(super) place: u32,
    pub(super) booked: u64,
    pub(super) peak: u64,
    pub(super) spills: Spills,

    pub who: Who,
    /// `None` for a task's direct bytes.
    pub id: Option<Id>,
    pub hooks: Option<Arc<dyn ConsumerHooks>>,
    pub lease: Option<Lease>,
    pub may_lease: bool,
    /// Whether it keeps what it is granted. Such an account counts as spilling when refused.
    pub makes_do: bool,
    /// Whether its bytes go to the owners at its task's end. It can then only release.
    pub outlives_task: bool,
    /// How many calls are making it spill. Only direct bytes can have more than one.
    pub spilling: u32,
    /// Set when this account freed nothing for a request that was made inside a callback.
    /// Requests under the same outermost callback skip it. Otherwise N callbacks that each ask for
    /// memory would try each other in every order.
    pub spilled_nothing_during: Option<Id>,
    /// Its holding's count of departures when this account was last granted nothing.
    pub(super) empty_handed_at: Option<u32>,
    /// Its latest request that fell short.
    pub shortfall: Option<Box<Explanation>>,
}

impl Account {
    pub(super) fn new(serial: u64, who: Who, at: HoldingIndex) -> Account {
        Account {
            serial,
            at,
            place: 0,
            booked: 0,
            peak: 0,
            spills: Spills::Never,
            who,
            id: None,
            hooks: None,
            lease: None,
            may_lease: true,
            makes_do: false,
            outlives_task: false,
            spilling: 0,
            spilled_nothing_during: None,
            empty_handed_at: None,
            shortfall: None,
        }
    }

    pub fn at(&self) -> HoldingIndex {
        self.at
    }

    /// What it holds. With a lease, the top of the window.
    pub fn booked(&self) -> u64 {
        self.booked
    }

    /// The most that it had held when its lease last closed.
    pub fn peak(&self) -> u64 {
        self.peak
    }

    pub fn spills(&self) -> Spills {
        self.spills
    }

    pub fn is_direct(&self) -> bool {
        self.id.is_none()
    }

    pub fn has_spill_callback(&self) -> bool {
        matches!(self.spills, Spills::ForItsTask | Spills::ForAnyTask)
    }

    /// What it truly holds at this instant, and its peak. An open lease stays open.
    pub fn read(&self) -> Reading {
        let reading = self.lease.map_or(Reading::of(self.booked), Lease::peek);
        Reading { peak: reading.peak.max(self.peak), ..reading }
    }
}
