//! The calls of the evictor that are under way.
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

use crate::callback;
use crate::policy::Claims;

#[derive(Default)]
pub(super) struct Evictions {
    /// Innermost last.
    running: Vec<Running>,
    /// Whether some request has the turn.
    pub turn_taken: bool,
    /// Whether waiters should count on evictable blocks. An eviction that frees nothing clears
    /// this, or waiters would wake each other in turn to try again. Any release sets it.
    pub worth_trying: bool,
}

pub(super) struct Running {
    thread: usize,
    /// The bytes asked of the evictor, if they are for execution.
    for_execution: u64,
    /// The size of the request behind the call. No more than this is claimed for it.
    request: u64,
    /// What earlier calls for the same request have freed.
    freed_before: u64,
    pub freed: u64,
    /// Whether another thread's request has run meanwhile, and may have taken free bytes.
    pub overlapped: bool,
    /// What storage will hold once the bytes asked for have gone.
    target: u64,
    /// Whether storage has been down to that, through any thread's releases.
    pub reached_target: bool,
}

impl Evictions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub fn threads(&self) -> impl Iterator<Item = usize> {
        self.running.iter().map(|running| running.thread)
    }

    pub fn any_on_other_threads(&self) -> bool {
        self.running.iter().any(|running| running.thread != callback::this_thread())
    }

    pub fn begin(&mut self, for_execution: u64, request: u64, freed_before: u64, target: u64) {
        let (thread, overlapped) = (callback::this_thread(), self.any_on_other_threads());
        self.running.push(Running {
            thread,
            for_execution,
            request,
            freed_before,
            freed: 0,
            overlapped,
            target,
            reached_target: false,
        });
    }

    /// The target of this thread's innermost eviction.
    pub fn target(&self) -> Option<u64> {
        self.innermost().map(|index| self.running[index].target)
    }

    /// Ends this thread's innermost eviction.
    pub fn end(&mut self) -> Running {
        let done = self.running.remove(self.innermost().expect("this thread began one"));
        self.worth_trying &= done.freed > 0;
        done
    }

    /// Counts a release of storage towards the eviction that this thread is running, if any.
    pub fn note_release(&mut self, bytes: u64, storage_used: u64) {
        self.running.iter_mut().for_each(|it| it.reached_target |= storage_used <= it.target);
        if let Some(index) = self.innermost() {
            self.running[index].freed = self.running[index].freed.saturating_add(bytes);
        }
    }

    /// Tells other threads' evictions that a request is about to take or move bytes beside them,
    /// and returns what they have claimed.
    #[inline]
    pub fn meet_others(&mut self) -> Claims {
        if self.is_empty() {
            return Claims::default();
        }
        let thread = callback::this_thread();
        self.running.iter_mut().for_each(|it| it.overlapped |= it.thread != thread);
        Evictions::claims(self.running.iter().filter(|running| running.thread != thread))
    }

    /// What all evictions have claimed, as a sleeping request would see it.
    pub fn all_claims(&self) -> Claims {
        Evictions::claims(self.running.iter())
    }

    fn claims<'a>(evictions: impl Iterator<Item = &'a Running>) -> Claims {
        evictions.fold(Claims::default(), |claims, running| {
            let freed = running.freed_before.saturating_add(running.freed).min(running.request);
            let pending = running.for_execution.saturating_sub(running.freed);
            Claims {
                freed: claims.freed.saturating_add(freed),
                pending: claims.pending.saturating_add(pending),
            }
        })
    }

    fn innermost(&self) -> Option<usize> {
        self.running.iter().rposition(|running| running.thread == callback::this_thread())
    }
}
