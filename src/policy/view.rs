//! What a request asks for, and the figures that it is judged by.

use super::pools::{Claims, Pools};

/// The bytes that a request still lacks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask {
    pub reach: Reach,
    /// The fewest that are of any use to it.
    pub least: u64,
    pub most: u64,
}

/// How far a request may go for its bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reach {
    /// As far as the sharing allows. It waits only for its task's floor.
    Ordinary,
    /// It may not survive a short grant, so it waits for what Spark would have granted.
    Due,
    /// Its task fails without it, so no share binds it.
    Required,
    /// The memory exists already.
    Forced,
}

/// One mode's memory, as one holder sees it.
///
/// While leases are open a view *overstates* what is held and how many tasks are active. It then
/// leaves out whatever could raise a bound, so that the room in it is never more than the true one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View<'a> {
    pub pools: Pools,
    pub claims: Claims,
    pub has_evictor: bool,
    /// The active tasks, with the one that asks.
    pub tasks: u64,
    /// How many tasks the host runs at once.
    pub slots: u64,
    /// Whether a task asks, and not an owner.
    pub is_task: bool,
    /// What the task holds, or all the owners.
    pub held: u64,
    /// The task's own limit.
    pub limit: Option<u64>,
    /// `None` if the task may not borrow now.
    pub lending: Option<Lending<'a>>,
    /// What other tasks hold past their shares that Spark would not have granted them.
    pub lent: u64,
    pub kept: Kept,
    /// Set if the holder spills when it is refused.
    pub spiller: Option<Spiller>,
    /// What the task's other spillers may give back while a required request waits.
    pub hoped_for: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lending<'a> {
    /// What recent tasks have needed.
    pub typical_need: u64,
    /// What each other active task holds. One that is left out counts as holding nothing.
    pub peers: [&'a [u64]; 2],
}

/// The free bytes that older tasks have a claim on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Kept {
    /// What their requests wait for.
    pub awaited: u64,
    /// The most that one of them will hold once it is served.
    pub need: u64,
    /// Whether the request has waited behind them for a while.
    pub overdue: bool,
    /// After a step aside, what growing tasks are expected to take yet.
    pub reserved: u64,
    /// The least that a task held when it had to step aside.
    pub smallest_aside: u64,
}

/// The figures that `parts` needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spiller {
    /// What all the spillers of its task hold.
    pub all_held: u64,
    /// What its task's required requests wait for.
    pub awaited: u64,
    pub makes_do: bool,
    /// `None` in an overstated view.
    pub exact: Option<SpillerHolding>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SpillerHolding {
    pub held: u64,
    /// Its task's spillers, and those of them that hold bytes.
    pub spillers: u64,
    pub holding_spillers: u64,
    pub is_only_consumer: bool,
}

impl<'a> View<'a> {
    /// The pools as a request of this reach sees them. The process's ceiling is there to make
    /// holders spill, so it binds only those that can.
    #[inline]
    pub fn pools_for(&self, reach: Reach) -> Pools {
        self.pools.seen_by(reach == Reach::Ordinary)
    }

    /// The free bytes that are reserved. A growing task can have blocks evicted when the time comes.
    pub fn reserved(&self) -> u64 {
        let evictable = self.pools.without_ceiling().evictable(true);
        self.kept.reserved.saturating_sub(if self.has_evictor { evictable } else { 0 })
    }

    pub fn held_by_other_tasks(&self) -> u64 {
        let own = if self.is_task { self.held } else { 0 };
        self.pools.held_by_tasks().saturating_sub(own)
    }

    /// The view once `ask` has taken free storage, and has had up to `evictable` bytes evicted.
    pub fn reclaimed(mut self, ask: &Ask, evictable: u64) -> View<'a> {
        let protected_too = ask.reach == Reach::Required;
        let plan = self.pools_for(ask.reach).reclaim(ask.most, self.claims, protected_too);
        self.pools.suppose(plan, self.claims, evictable);
        self
    }
}
