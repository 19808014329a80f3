//! One call of the evictor, which hands the chosen blocks to the host with no lock held.

use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::block::Listener;
use super::choose::{Asker, Few, Room};
use super::lru::Position;
use super::records;
use super::shortfall::{Remedy, Shortfall, TellAsker, Wait};
use super::state::{Showing, StoreState};
use super::{Pin, Shared};
use crate::callback::this_thread;
use crate::error::{CallbackResult, Error};
use crate::manager::Eviction;
use crate::sync::lock_busy;

/// A chosen block stays if it is pinned while the listener writes it, or if the listener fails.
/// Choosing again makes up for that, but a host that pins or fails every block that it is shown must
/// not be shown its whole cache.
const MOST_CHOICES: usize = 64;

struct Evictor<'a> {
    store: &'a Shared,
    listener: Option<&'a Listener>,
    call: Eviction,
    /// `None` until the store has been locked.
    asker: Option<Asker>,
    /// What its writer's entry says.
    lacks_room: bool,
    wanted: Room,
    choices: usize,
    /// The blocks to show, the oldest last. They are pinned, so overlapping evictions choose others.
    chosen: Few<Pin>,
    /// The blocks that have left the store, and are to be freed.
    gone: Few<Pin>,
    /// The blocks that were shown and had to stay. They are pinned, so that none is shown twice.
    stayed: Vec<Stayed>,
}

struct Stayed {
    block: Pin,
    is_written: bool,
}

impl Shared {
    pub(super) fn evict(&self, call: Eviction, listener: Option<&Listener>) -> CallbackResult {
        let answer = self.evict_blocks(call, listener);
        self.compact_if_fragmented();
        answer
    }

    fn evict_blocks(&self, call: Eviction, listener: Option<&Listener>) -> CallbackResult {
        let mut evictor = Evictor {
            store: self,
            listener,
            call,
            asker: None,
            lacks_room: false,
            // The records are counted under the lock.
            wanted: Room { bytes: call.bytes, records: u64::MAX },
            choices: 0,
            chosen: Few::new(),
            gone: Few::new(),
            stayed: Vec::new(),
        };
        let answer = evictor.make_room();
        // The ledger may grant the request as soon as this returns.
        if evictor.lacks_room {
            let _ = self.with_state(|state| evictor.set_lacks_room(state, false));
        }
        answer
    }
}

impl Evictor<'_> {
    /// A block's first failure fails the request. Later ones do so only if no other block can go.
    #[inline(always)]
    fn make_room(&mut self) -> CallbackResult {
        let mut answer = Ok(());
        loop {
            if let Break(told) = self.find_blocks() {
                return answer.and(told.map_or(Ok(()), |told| Err(told.into())));
            }
            while let Some(block) = self.gone.pop() {
                self.free(block);
            }
            let mut is_announced = true;
            while let Some(block) = self.chosen.pop() {
                match self.show(block, std::mem::take(&mut is_announced)) {
                    Continue(shown) => answer = shown.and(answer),
                    Break(failure) => return failure,
                }
            }
            if self.wanted.is_empty() {
                return Ok(());
            }
        }
    }

    /// Fills `chosen` or `gone`, after waiting for other threads if they can make up for a shortfall.
    #[inline(always)]
    fn find_blocks(&mut self) -> ControlFlow<Option<TellAsker>> {
        let (store, mut wait) = (self.store, Wait::default());
        let mut locked = lock_busy(&store.state);
        while let Some(state) = &mut *locked {
            store.readers.recall(state);
            let found = match self.choose(state).map_err(|it| store.remedy(state, it, &mut wait)) {
                Ok(()) => Continue(()),
                Err(Remedy::GiveUp(told)) => Break(told),
                Err(Remedy::FreeLess(bytes)) => {
                    self.wanted.bytes = bytes;
                    continue;
                }
                Err(Remedy::Sleep(limit)) => {
                    self.set_lacks_room(state, true);
                    locked = store.sleep(locked, limit);
                    continue;
                }
            };
            wait.end(store, state, self.call.mode);
            return found;
        }
        Break(None)
    }

    #[inline(always)]
    fn choose(&mut self, state: &mut StoreState) -> Result<(), Shortfall> {
        let (mode, asker) =
            (self.call.mode, *self.asker.get_or_insert_with(|| state.asker(self.call.block)));
        let records = asker.writer.map(|ticket| (ticket.id, state.writers.get(ticket).records));
        let missing = records.map_or(0, |(id, needed)| state.records_missing(id, mode, needed));
        self.wanted.records = self.wanted.records.min(missing);
        if self.wanted.is_empty() || !self.stayed.is_empty() && self.collect_stayed(state) {
            return Ok(());
        }

        if state.order.has_parked() {
            self.store.note_unpinned(state);
        }
        let (wanted, mut positions) = (self.wanted, Few::new());
        let lacking = match self.choices {
            MOST_CHOICES => wanted,
            _ => state.choose(mode, asker, wanted, &mut positions),
        };
        if !lacking.is_empty() {
            return Err(Shortfall { mode, asker, wanted, lacking });
        }
        self.choices += 1;
        if self.listener.is_some() {
            positions.iter().rev().for_each(|at| self.chosen.push(state.index.pin(*at)));
            self.announce(state, state.index.record(positions[0]).id);
            self.set_lacks_room(state, true);
        } else {
            // Removing a block moves the last one, which this order has removed before.
            positions.sort_unstable();
            positions.iter().rev().for_each(|at| self.gone.push(Pin(state.evict(*at))));
        }
        Ok(())
    }

    /// Moves to `gone` the blocks that had to stay and no longer do. Says whether there were any.
    #[cold]
    fn collect_stayed(&mut self, state: &mut StoreState) -> bool {
        for Stayed { block, is_written } in std::mem::take(&mut self.stayed) {
            match state.position_of(&block) {
                Some(position) if is_written && has_no_other_pin(&block) => {
                    self.gone.extend([block, Pin(state.evict(position))]);
                }
                Some(_) => self.stayed.push(Stayed { block, is_written }),
                None => self.gone.push(block),
            }
        }
        !self.gone.is_empty()
    }

    /// Keeps later versions of a block from being chosen until its call has ended. It is in the same
    /// turn of the lock as the check that the block is the stored version.
    #[inline]
    fn announce(&self, state: &mut StoreState, id: u64) {
        state.showing.push(Showing { id, mode: self.call.mode, thread: this_thread() });
    }

    /// Shows a block to the listener and removes it, unless it is pinned or removed meanwhile.
    /// Breaks off if the listener fails for it for the first time.
    fn show(
        &mut self,
        block: Pin,
        is_announced: bool,
    ) -> ControlFlow<CallbackResult, CallbackResult> {
        let announce = |state: &mut StoreState| {
            state.may_evict(&block).map(|_| self.announce(state, block.id)).is_some()
        };
        let Some(listener) = self
            .listener
            .filter(|_| is_announced || self.store.with_state(announce).unwrap_or(false))
        else {
            self.free(block);
            return Continue(Ok(()));
        };
        let answer = catch_unwind(AssertUnwindSafe(|| listener(&block)))
            .unwrap_or_else(|panic| Err(Error::from_panic(panic).into()));

        let (store, mut is_tolerated) = (self.store, answer.is_ok());
        let evicted = store.change(|state| {
            state.showing.retain(|call| call.id != block.id);
            store.wake(state);
            self.set_lacks_room(state, !self.chosen.is_empty());
            if answer.is_err() {
                is_tolerated = state.note_failure(&block);
                return None;
            }
            state.may_evict(&block).map(|position| state.evict(position))
        });
        if let Ok(Some(stored)) = evicted {
            drop(stored);
            self.free(block);
        } else {
            self.stayed.push(Stayed { block, is_written: answer.is_ok() });
        }
        if is_tolerated { Continue(answer) } else { Break(answer) }
    }

    /// Drops a reference to a block, and counts the block as freed if that was the last.
    #[inline]
    fn free(&mut self, Pin(block): Pin) {
        if block.bytes.references() == 1 {
            let records = records::of(block.object.is_some());
            self.wanted.records = self.wanted.records.saturating_sub(records);
        }
        self.wanted.bytes = self.wanted.bytes.saturating_sub(block.let_go(&self.store.heap));
    }

    #[inline]
    fn set_lacks_room(&mut self, state: &mut StoreState, lacks_room: bool) {
        if let Some(ticket) = self.asker.and_then(|asker| asker.writer)
            && std::mem::replace(&mut self.lacks_room, lacks_room) != lacks_room
        {
            state.writers.get(ticket).lacks_room = lacks_room;
            self.store.wake(state);
        }
    }
}

/// Whether a stored block has no pin but the eviction's.
fn has_no_other_pin(block: &Pin) -> bool {
    block.bytes.references() == 2
}

impl StoreState {
    /// Where a chosen block is, if it is still here. Its id may have been removed and put again.
    #[inline]
    fn position_of(&self, block: &Pin) -> Option<Position> {
        let same = |at: &Position| self.index.record(*at).bytes.address() == block.bytes.address();
        self.index.find(block.id).filter(same)
    }

    fn may_evict(&self, block: &Pin) -> Option<Position> {
        self.position_of(block).filter(|_| has_no_other_pin(block))
    }

    /// Makes a block for which the listener failed the last to be tried. Says if it failed before.
    #[cold]
    fn note_failure(&mut self, block: &Pin) -> bool {
        self.position_of(block).is_some_and(|position| {
            self.order.touch(&self.index, position);
            self.failed.insert(block.id, ()).is_some()
        })
    }
}
