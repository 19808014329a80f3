//! The one rule that says how many bytes a request may have.
//!
//! Each of N active tasks is due a *share* of 1/N, and waits for others to release until it has a
//! *floor* of 1/2N. Elastic sharing also *lends* the bytes that nobody uses, except for some that
//! are kept for each other task slot.
//!
//! Example: 800 bytes, 4 slots, and three active tasks, of which two hold 20 each. The third's
//! share is 266. Elastic sharing keeps 100 for each of the three other slots, counting the 20
//! that two of them hold, and so lets the third grow to 500.

use super::parts::Parts;
use super::pools::Claims;
use super::view::{Ask, Kept, Lending, Reach, Spiller, View};
use crate::report::Limit;

/// Past this many, other tasks count as one, so that a loan's cost does not grow with their number.
const MOST_PEERS: u64 = 256;

const UNBOUND: u64 = u64::MAX;

/// How many more bytes each rule leaves one request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds<'a> {
    view: &'a View<'a>,
    ask: Ask,
    /// The execution pool's free bytes.
    free: u64,
    /// The free bytes that older tasks have no claim on.
    unkept: u64,
    ceiling: u64,
    /// The rest of the task's share, or what can be lent to it.
    sharing: u64,
    limit: u64,
    part: u64,
}

/// Everything that bounds one request. New requests, sleepers and leases all go by this.
///
/// In an overstated view the room only falls as bookings and tasks are added. Leases rely on that.
#[inline(always)]
pub(crate) fn bounds<'a>(view: &'a View<'a>, ask: &Ask) -> Bounds<'a> {
    let pools = view.pools_for(ask.reach);
    let below_limit = view.limit.map_or(UNBOUND, |limit| limit.saturating_sub(view.held));
    let sharing = match (ask.reach, view.is_task) {
        (Reach::Forced, _) => UNBOUND,
        (Reach::Required, true) => pools.most_for_one_task().saturating_sub(view.held),
        (Reach::Required, false) => pools.most_for_one_task(),
        (_, false) => pools.shared_by_tasks(),
        (_, true) => {
            let share = pools.before_evictions(view.claims).share(view.tasks);
            let within_share = share.saturating_sub(view.held);
            within_share.max(view.lending.as_ref().map_or(0, |it| lendable(view, it)))
        }
    };
    let part = match (ask.reach, &view.spiller) {
        (Reach::Ordinary | Reach::Due, Some(spiller)) => {
            part(view, spiller, sharing.min(pools.unused_by_tasks()).min(below_limit))
        }
        _ => UNBOUND,
    };
    let is_forced = ask.reach == Reach::Forced;
    Bounds {
        view,
        ask: *ask,
        free: pools.without_ceiling().execution_free(),
        unkept: if is_forced { UNBOUND } else { unkept(view) },
        ceiling: pools.room_under_ceiling(),
        sharing,
        limit: if is_forced { UNBOUND } else { below_limit },
        part,
    }
}

/// The unused bytes under the ceiling, less what each other slot would need to reach what recent tasks needed.
/// That is half of an equal part at least, and a whole one at most.
fn lendable(view: &View<'_>, lending: &Lending<'_>) -> u64 {
    let (shared, unused) = (view.pools.shared_by_tasks(), view.pools.unused_by_tasks());
    let slots = view.slots.max(view.tasks);
    // The sum is rounded, and not each part, or a byte more for an owner could raise the loan.
    let equal_parts = shared - shared / slots;
    let for_all =
        lending.typical_need.saturating_mul(slots - 1).clamp(equal_parts / 2, equal_parts);
    let each = for_all / (slots - 1).max(1);
    let [before, after] = lending.peers;
    let covered = match (before.len() + after.len()) as u64 {
        peers if peers > MOST_PEERS => view.held_by_other_tasks().min(peers * each),
        _ => before.iter().chain(after).map(|held| each.min(*held)).sum(),
    };
    unused.saturating_sub(for_all.saturating_sub(covered))
}

/// What a spiller may take of the `room` that its task has.
fn part(view: &View<'_>, spiller: &Spiller, room: u64) -> u64 {
    let parts = Parts {
        // What cannot spill comes first.
        room: room.saturating_sub(spiller.awaited),
        spillers_held: spiller.all_held,
        others_held: view.held - spiller.all_held,
    };
    match spiller.exact {
        None if spiller.makes_do => 0,
        None => parts.for_anyone(),
        // With nothing to spill, a refusal would be its failure.
        Some(own) if own.held == 0 => UNBOUND,
        Some(own) if spiller.makes_do => parts.for_making_do(own.held, own.spillers),
        Some(own) if own.is_only_consumer => UNBOUND,
        Some(own) => {
            let most = if own.spillers > 1 { parts.most_for_one() } else { UNBOUND };
            parts.for_spiller(own.held, own.holding_spillers).min(most.saturating_sub(own.held))
        }
    }
}

/// The free bytes beyond older tasks' claims. A task may pass those claims as far as an older
/// waiter would still fit beside all tasks like it: at once if it stays small, and otherwise once
/// it is overdue. An overdue task may stay small in any case.
#[inline]
fn unkept(view: &View<'_>) -> u64 {
    let Kept { awaited, need, overdue, reserved, smallest_aside } = view.kept;
    if awaited == 0 && reserved == 0 {
        return UNBOUND;
    }
    let pools = view.pools.without_ceiling();
    let (free, mut small) = (pools.free(view.claims), pools.small());
    if reserved > 0 && !overdue {
        // A task that has stepped aside must not come straight back for the same bytes.
        small = small.min(smallest_aside / 2);
    }
    let beside_waiter = pools.most_for_one_task().saturating_sub(need);
    let passing = match overdue {
        true => small.max(beside_waiter / view.tasks.saturating_sub(1).max(1)),
        false => small.min(beside_waiter / view.slots),
    };
    let beyond = |claim: u64, passing: u64| match claim {
        0 => UNBOUND,
        _ => free.saturating_sub(claim).max(passing.saturating_sub(view.held)),
    };
    beyond(awaited, passing).min(beyond(view.reserved(), small))
}

impl Bounds<'_> {
    /// What the request gets now.
    #[inline]
    pub fn room(&self) -> u64 {
        self.allowed().min(self.free).min(self.unkept)
    }

    pub fn free(&self) -> u64 {
        self.free
    }

    /// What it would get if enough bytes were free, and none were kept.
    #[inline]
    pub fn allowed(&self) -> u64 {
        self.ask.most.min(self.ceiling).min(self.sharing).min(self.limit).min(self.part)
    }

    /// Whether no rule has been reached, so that all that the task holds would be granted again.
    #[inline]
    pub fn is_within_rules(&self) -> bool {
        self.allowed().min(self.unkept) > 0 && self.view.pools.overdraft() == 0
    }

    /// The room at which it stops waiting. It waits for nothing that other tasks cannot bring.
    pub fn awaited(&self) -> u64 {
        let (view, pools) = (self.view, self.view.pools_for(self.ask.reach));
        let for_floor = || self.allowed().min(pools.floor(view.tasks).saturating_sub(view.held));
        match self.ask.reach {
            _ if !view.is_task => 0,
            Reach::Ordinary => for_floor(),
            Reach::Due => {
                let due = self.within_share().min(self.free.saturating_add(view.lent));
                for_floor().max(if due >= self.ask.least { due } else { 0 })
            }
            Reach::Required if self.may_be_served() => self.ask.least,
            Reach::Required | Reach::Forced => 0,
        }
    }

    /// Whether a required request fits alone, and somebody may yet free the bytes for it.
    fn may_be_served(&self) -> bool {
        let view = self.view;
        let may_be_unpinned = view.has_evictor && view.pools.evictable(true) > 0;
        let has_sources = view.held_by_other_tasks() > 0 || view.hoped_for > 0 || may_be_unpinned;
        self.ask.least <= self.allowed().saturating_add(view.hoped_for)
            && (has_sources || self.ask.least <= self.free)
    }

    #[inline]
    pub fn waits(&self) -> bool {
        let room = self.room();
        (room < self.allowed() || self.view.hoped_for > 0) && room < self.awaited()
    }

    /// Whether Spark, which lends and keeps nothing, would make it wait too.
    pub fn waits_as_in_spark(&self) -> bool {
        self.ask.reach != Reach::Required
            && self.awaited() > self.free.saturating_add(self.view.lent)
    }

    /// The bytes that have to be released to serve it, and the older waiters before it.
    pub fn lacks(&self) -> u64 {
        let (view, awaited) = (self.view, self.awaited());
        let ahead = if self.unkept < awaited { view.kept.awaited.max(view.reserved()) } else { 0 };
        let free = view.pools.without_ceiling().free(view.claims);
        awaited.saturating_add(ahead).saturating_add(view.pools.overdraft()).saturating_sub(free)
    }

    /// What Spark would allow it if enough bytes were free.
    pub fn within_share(&self) -> u64 {
        let share = self.view.pools.without_ceiling().share(self.view.tasks);
        self.allowed().min(share.saturating_sub(self.view.held))
    }

    /// The bound that keeps it from the most that it asks for.
    pub fn binding(&self) -> Limit {
        let (view, missing) = (self.view, self.ask.most);
        let (pools, required) = (view.pools_for(self.ask.reach), self.ask.reach == Reach::Required);
        let (free, others) = (pools.free(view.claims), view.held_by_other_tasks());
        let (need, most) = (view.held.saturating_add(missing), pools.most_for_one_task());
        let spiller = view.spiller.and_then(|spiller| spiller.exact);
        match (pools.execution_bound(missing), view.limit, spiller) {
            (overdraft @ Limit::Overdraft { .. }, ..) => overdraft,
            (_, Some(limit), _) if self.limit < missing => Limit::TaskLimit { limit },
            _ if required && view.is_task && need > most => Limit::Executor { need, most },
            (.., Some(own)) if self.part < missing.min(self.sharing).min(free) => {
                Limit::Part { held: own.held, spillers: own.holding_spillers }
            }
            (process @ Limit::Process { .. }, ..) => process,
            _ if !required
                && view.is_task
                && view.tasks > 1
                && self.sharing <= free.min(missing) =>
            {
                let pools = pools.before_evictions(view.claims);
                let (share, shared) = (pools.share(view.tasks), pools.shared_by_tasks());
                Limit::TaskShare { held: view.held, share, shared, tasks: view.tasks }
            }
            _ if missing <= free && self.unkept < missing => {
                Limit::OlderWaiter { kept: free - self.unkept }
            }
            _ if required && others + free >= missing => Limit::OtherTasks { held: others },
            _ if required && pools.evictable(true) > 0 => Limit::UnevictedStorage,
            // Evicting all that may go would not do, so unpinning would not help.
            (Limit::UnevictedStorage, ..)
                if view.has_evictor && missing > free + pools.evictable(false) =>
            {
                Limit::ProtectedStorage
            }
            (bound, ..) => bound,
        }
    }
}

/// What spills, and the ends of other requests, could free for one request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spillable {
    pub in_own_task: u64,
    pub in_other_tasks: u64,
    pub of_owners: u64,
}

/// Whether a request would be short of its least even with everything spilled and evicted. One that
/// would then wait may outlast the other tasks, so it is judged as if it were alone.
pub(crate) fn is_hopeless(view: &View<'_>, ask: &Ask, spillable: Spillable) -> bool {
    let reach = if ask.reach == Reach::Ordinary { Reach::Due } else { ask.reach };
    let ask = Ask { reach, ..*ask };
    // Other threads' evictions end, and so do older waiters' claims.
    let (held, claims, kept) =
        (view.held - spillable.in_own_task, Claims::default(), Kept::default());
    let mut spilled = View { held, claims, kept, hoped_for: 0, ..*view };
    spilled.pools.release_execution(spillable.in_own_task + spillable.in_other_tasks, false);
    spilled.pools.release_execution(spillable.of_owners, true);
    let mut alone = View { tasks: 1, ..spilled };
    alone.pools.release_execution(spilled.held_by_other_tasks(), false);

    let (spilled, alone) = (spilled.reclaimed(&ask, UNBOUND), alone.reclaimed(&ask, UNBOUND));
    let (spilled, alone) = (bounds(&spilled, &ask), bounds(&alone, &ask));
    spilled.room() < ask.least && !(spilled.waits() && alone.room() >= ask.least)
}
