//! One holding of execution memory: a consumer's, an owner's, or a task's direct bytes.

use std::sync::Arc;

use crate::error::CallbackResult;
use crate::fast_path::{Lease, Reading};
use crate::id::Id;
use crate::report::{Explanation, Who};

/// What the manager needs from a consumer or an owner. Both methods run with no lock held.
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

/// An account's place in the table. It is good until the manager's lock is left. A recall of the
/// leases or `forget_if_idle` may end it too, if its task has no request, consumer or bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AccountIndex(pub u32);

/// A group's place in the table. It is good for as long as that of its direct account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct GroupIndex(pub u32);

/// A place, and the id of the account that had it. It never names a later account in that place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AccountRef {
    pub(super) index: AccountIndex,
    pub(super) id: Id,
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

/// What becomes of an account at its task's end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Afterlife {
    Closed,
    Kept,
    /// The task has ended, and the account has been kept. It can only release.
    Orphaned,
}

pub(super) struct Account {
    pub id: Id,
    pub who: Who,
    pub group: GroupIndex,
    /// Its place in its group's list.
    pub place: u32,
    /// What it holds. With a lease, the top of the window.
    booked: u64,
    pub peak: u64,
    pub lease: Option<Lease>,
    pub may_lease: bool,
    /// `None` for a task's direct bytes, which the host's task spiller frees.
    pub hooks: Option<Arc<dyn ConsumerHooks>>,
    pub spills: Spills,
    /// Whether it keeps what it is granted. Such an account counts as spilling when refused.
    pub makes_do: bool,
    pub afterlife: Afterlife,
    /// How many calls are making it spill. Only direct bytes can have more than one.
    pub spilling: u32,
    /// Set when this account freed nothing for a request that was made inside a callback.
    /// Requests under the same outermost callback skip it. Otherwise N callbacks that each ask for
    /// memory would try each other in every order.
    pub spilled_nothing_during: Option<Id>,
    /// Its group's count of departures when this account was last granted nothing.
    pub empty_handed_at: Option<u64>,
    /// Its latest request that fell short.
    pub shortfall: Option<Box<Explanation>>,
}

impl Account {
    pub fn new(id: Id, who: Who, group: GroupIndex) -> Account {
        Account {
            id,
            who,
            group,
            place: 0,
            booked: 0,
            peak: 0,
            lease: None,
            may_lease: true,
            hooks: None,
            spills: Spills::Never,
            makes_do: false,
            afterlife: Afterlife::Closed,
            spilling: 0,
            spilled_nothing_during: None,
            empty_handed_at: None,
            shortfall: None,
        }
    }

    pub fn booked(&self) -> u64 {
        self.booked
    }

    /// Only `Accounts::set_booked` calls this, because it keeps the sums over all accounts.
    pub fn replace_booked(&mut self, bytes: u64) -> u64 {
        std::mem::replace(&mut self.booked, bytes)
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.who, Who::Task { .. })
    }

    pub fn has_spill_callback(&self) -> bool {
        matches!(self.spills, Spills::ForItsTask | Spills::ForAnyTask)
    }

    /// What it truly holds at this instant, and its peak. An open lease stays open.
    pub fn read(&self) -> Reading {
        let leased = self.lease.map(Lease::peek);
        Reading {
            held: leased.map_or(self.booked, |reading| reading.held),
            peak: leased.map_or(0, |reading| reading.peak).max(self.peak),
        }
    }
}
