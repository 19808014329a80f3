//! Calling the evictor with no lock held, while other threads go on and evict too.

use super::callback::{self, Eviction};
use super::state::Locked;
use super::waiting::Cause;
use crate::error::Result;
use crate::ledger::{Claims, Reclaim};
use crate::mode::Mode;

/// The calls of the evictor that are under way, innermost last.
#[derive(Default)]
pub(super) struct Evictions(Vec<Running>);

struct Running {
    thread: usize,
    call: Eviction,
    /// The size of the request behind the call. No more than this is kept for it.
    request: u64,
    /// What earlier calls for the same request have freed.
    freed_before: u64,
    freed: u64,
    /// Whether another thread's request has run meanwhile, and may have taken free bytes.
    overlapped: bool,
}

impl Evictions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What other threads' evictions have spoken for. They learn that they were not alone.
    #[inline]
    pub fn claims_of_others(&mut self) -> Claims {
        let mut claims = Claims::default();
        for running in &mut self.0 {
            if running.thread != callback::this_thread() {
                running.overlapped = true;
                let kept = running.freed_before.saturating_add(running.freed).min(running.request);
                claims.freed = claims.freed.saturating_add(kept);
                if running.call.block.is_none() {
                    claims.pending += running.call.bytes.saturating_sub(running.freed);
                }
            }
        }
        claims
    }

    /// Counts a release of storage towards the eviction that this thread is running, if any.
    pub fn note_release(&mut self, bytes: u64) {
        if let Some(index) = self.innermost() {
            self.0[index].freed = self.0[index].freed.saturating_add(bytes);
        }
    }

    fn innermost(&self) -> Option<usize> {
        self.0.iter().rposition(|running| running.thread == callback::this_thread())
    }
}

impl Locked<'_> {
    /// Calls the evictor for a request of `request` bytes, and adds what it released to `freed`.
    /// No other thread can take those bytes before the lock is next left.
    ///
    /// Returns whether to plan again. Spark calls its evictor once, but Spark's other threads
    /// cannot take the free bytes that the request had counted on.
    pub fn evict(&mut self, call: Eviction, request: u64, freed: &mut u64) -> Result<bool> {
        let Some(evictor) = self.hooks.evictor.clone() else {
            return Ok(false);
        };
        self.book(call.mode).evictions.0.push(Running {
            thread: callback::this_thread(),
            call,
            request,
            freed_before: *freed,
            freed: 0,
            overlapped: false,
        });
        let answer =
            self.unlocked(move |manager| callback::run("evictor", || evictor(manager, call)));

        let book = self.book(call.mode);
        let index = book.evictions.innermost().expect("pushed above");
        let done = book.evictions.0.remove(index);
        // Waking everyone after a fruitless eviction would let waiters wake each other for ever.
        if done.freed > 0 || done.freed_before > 0 {
            book.waiters.wake_all();
        } else if book.evictions.is_empty() {
            book.waiters.wake(Cause::PoolOrEviction);
        }
        self.counters.evictions += 1;
        self.counters.evicted_bytes = self.counters.evicted_bytes.saturating_add(done.freed);
        *freed = freed.saturating_add(done.freed);

        answer?;
        self.check_not_closed()?;
        Ok(done.overlapped && done.freed > 0)
    }

    /// Gets from storage what an execution request of `request` bytes lacks, as far as Spark
    /// would. The leases have been recalled, and the host's storage lock is held.
    ///
    /// Returns whether it held back for the sake of other threads' evictions.
    pub fn reclaim_storage(&mut self, mode: Mode, request: u64) -> Result<bool> {
        let (mut freed, mut evicted, mut held_back) = (0, false, false);
        loop {
            let book = self.book(mode);
            let others = book.evictions.claims_of_others();
            held_back |= others != Claims::default();
            match book.ledger.reclaim(request, others) {
                Reclaim::Nothing => break,
                Reclaim::Borrow(bytes) => {
                    book.ledger.borrow_for_execution(bytes);
                    break;
                }
                Reclaim::Evict(bytes) => {
                    evicted = true;
                    if !self.evict(Eviction { mode, block: None, bytes }, request, &mut freed)? {
                        break;
                    }
                }
            }
        }
        if evicted {
            let book = self.book(mode);
            let free = book.ledger.storage_free(book.evictions.claims_of_others());
            book.ledger.borrow_for_execution(free);
        }
        Ok(held_back)
    }
}
