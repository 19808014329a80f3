//! The evictions and spills that are under way in one mode.
//!
//! No lock is held while an evictor runs, so other requests go on, and may evict too. Three rules
//! keep them from harming each other:
//!
//! 1. What an evictor releases is *claimed* for the request that called it. Others see those bytes
//!    as taken.
//! 2. Requests for execution also count what each other's evictors have yet to release, so that
//!    together they do not evict protected blocks.
//! 3. A request that falls short beside another's eviction may have done so only because of it.
//!    It takes the *turn*: new evictions wait, those under way end, and it tries once more alone.

use super::caller::Caller;
use crate::policy::Claims;

#[derive(Default)]
pub(super) struct Callbacks {
    /// Innermost last.
    evictions: Vec<Eviction>,
    /// The thread of each spill callback.
    spills: Vec<usize>,
    is_turn_taken: bool,
}

struct Eviction {
    thread: usize,
    /// The bytes asked of the evictor, if they are for execution.
    for_execution: u64,
    /// The size of the request behind the call. No more than this is claimed for it.
    request: u64,
    /// What earlier calls for the same request have freed, and what this one has.
    freed_before: u64,
    freed: u64,
    /// Whether another thread's request has run meanwhile, and may have taken free bytes.
    overlapped: bool,
    /// What storage will hold once the bytes asked for have gone, and whether it has been down to
    /// that, through any thread's releases.
    target: u64,
    reached_target: bool,
}

pub(super) struct Evicted {
    pub freed: u64,
    pub overlapped: bool,
    /// Spark calls its evictor once, but there no other thread can take the bytes counted on.
    pub plan_again: bool,
}

/// How one request's evictions have gone.
#[derive(Default)]
pub(super) struct Evicting {
    /// What its calls have freed, and it has not yet taken.
    pub freed: u64,
    /// Whether it has seen another thread's eviction.
    pub met_others: bool,
    turn: Turn,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Turn {
    #[default]
    NotWanted,
    Wanted,
    Held,
    Over,
}

impl Evicting {
    /// Asks for the turn if others may be why the request fell short. Returns whether it did.
    pub fn want_turn(&mut self) -> bool {
        let wanted = self.met_others && self.turn == Turn::NotWanted;
        if wanted {
            self.turn = Turn::Wanted;
        }
        wanted
    }

    pub fn wants_turn(&self) -> bool {
        matches!(self.turn, Turn::Wanted | Turn::Held)
    }
}

impl Callbacks {
    #[inline]
    pub fn is_evicting(&self) -> bool {
        !self.evictions.is_empty()
    }

    #[inline]
    pub fn are_others_evicting(&self, caller: &dyn Caller) -> bool {
        self.evictions.iter().any(|it| it.thread != caller.thread())
    }

    pub fn threads(&self) -> impl Iterator<Item = usize> {
        self.evictions.iter().map(|it| it.thread).chain(self.spills.iter().copied())
    }

    pub fn begin_spill(&mut self, thread: usize) {
        self.spills.push(thread);
    }

    pub fn end_spill(&mut self, thread: usize) {
        let place = self.spills.iter().position(|it| *it == thread);
        self.spills.swap_remove(place.expect("it began"));
    }

    /// Registers a call of the evictor that should leave storage with `target` bytes.
    pub fn begin_eviction(
        &mut self,
        evicting: &Evicting,
        (for_execution, request): (u64, u64),
        target: u64,
        caller: &dyn Caller,
    ) {
        self.evictions.push(Eviction {
            thread: caller.thread(),
            for_execution,
            request,
            freed_before: evicting.freed,
            freed: 0,
            overlapped: self.are_others_evicting(caller),
            target,
            reached_target: false,
        });
    }

    /// Ends this thread's innermost eviction.
    pub fn end_eviction(&mut self, evicting: &mut Evicting, caller: &dyn Caller) -> Evicted {
        let done = self.evictions.remove(self.innermost(caller).expect("this thread began one"));
        evicting.freed = evicting.freed.saturating_add(done.freed);
        evicting.met_others |= done.overlapped;
        let Eviction { freed, overlapped, reached_target, .. } = done;
        Evicted { freed, overlapped, plan_again: overlapped && (freed > 0 || reached_target) }
    }

    /// The target of this thread's innermost eviction.
    pub fn target(&self, caller: &dyn Caller) -> Option<u64> {
        self.innermost(caller).map(|index| self.evictions[index].target)
    }

    fn innermost(&self, caller: &dyn Caller) -> Option<usize> {
        self.evictions.iter().rposition(|it| it.thread == caller.thread())
    }

    /// Counts a release of storage towards the eviction that this thread is running, if any.
    pub fn note_release(&mut self, bytes: u64, storage_used: u64, caller: &dyn Caller) {
        let reaches = |target| bytes > 0 && storage_used <= target;
        self.evictions.iter_mut().for_each(|it| it.reached_target |= reaches(it.target));
        if let Some(index) = self.innermost(caller) {
            self.evictions[index].freed = self.evictions[index].freed.saturating_add(bytes);
        }
    }

    /// Tells other threads' evictions that a request is about to take or move bytes beside them,
    /// and returns what they have claimed.
    #[inline]
    pub fn meet_others(&mut self, caller: &dyn Caller) -> Claims {
        if self.evictions.is_empty() {
            return Claims::default();
        }
        let thread = caller.thread();
        self.evictions.iter_mut().for_each(|it| it.overlapped |= it.thread != thread);
        self.claims_against(Some(thread))
    }

    /// What the evictions of all threads but this one have claimed.
    pub fn claims_against(&self, thread: Option<usize>) -> Claims {
        let others = self.evictions.iter().filter(|it| Some(it.thread) != thread);
        others.fold(Claims::default(), |claims, it| Claims {
            freed: claims
                .freed
                .saturating_add(it.freed_before.saturating_add(it.freed).min(it.request)),
            pending: claims.pending.saturating_add(it.for_execution.saturating_sub(it.freed)),
        })
    }

    /// Whether a request has to wait before it may evict: for the turn, which it then takes, and
    /// for the evictions that are under way.
    ///
    /// A request from inside a callback never waits, because it may be what the others wait for.
    pub fn must_await_turn(&mut self, evicting: &mut Evicting, caller: &dyn Caller) -> bool {
        if (!evicting.wants_turn() && !self.is_turn_taken) || caller.callback().is_some() {
            return false;
        }
        if evicting.turn == Turn::Wanted && !self.is_turn_taken {
            (evicting.turn, self.is_turn_taken) = (Turn::Held, true);
        }
        evicting.turn != Turn::Held || self.are_others_evicting(caller)
    }

    /// Returns whether the request had the turn.
    #[inline]
    pub fn end_turn(&mut self, evicting: &mut Evicting) -> bool {
        let had_it = evicting.turn == Turn::Held;
        self.is_turn_taken &= !had_it;
        if evicting.wants_turn() {
            evicting.turn = Turn::Over;
        }
        had_it
    }
}
