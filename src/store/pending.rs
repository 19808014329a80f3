//! A block on its way into the store: its id is taken, and its storage is being found and filled.

use std::borrow::Cow;
use std::time::Duration;

use super::block::{Block, Booking, Contents};
use super::departure::Departure;
use super::lru::MAX_BLOCKS;
use super::shortfall::TellAsker;
use super::state::StoreState;
use super::writers::{Action, Ticket, Writer};
use super::{Locked, Shared, Store, closed};
use crate::callback::this_thread;
use crate::error::{Error, Result};
use crate::fast_path::Key;
use crate::mode::Mode;
use crate::policy::StorageKind;
use crate::sync::{back_off, lock_busy};

/// What a put does if its id is present, or on its way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfPresent {
    Fail,
    Keep,
    Replace,
}

/// The largest put that is nearly all bookkeeping.
const SHORT_PUT: u64 = 4096;

/// What is known of a block before it has contents.
#[derive(Clone, Copy)]
pub(super) struct NewBlock {
    pub id: u64,
    pub group: u64,
    pub mode: Mode,
    /// 0 for an open unroll, and so are its records.
    pub size: u64,
    pub records: u64,
}

/// What a block found when it last looked at the store.
#[derive(Clone, Copy)]
struct Plan {
    /// The storage that it expects to take over from the block that it replaces.
    inherited: u64,
    records_missing: u64,
}

impl Plan {
    #[inline(always)]
    fn new(state: &mut StoreState, ticket: Ticket, new: NewBlock) -> Plan {
        let replaces = state.writers.get(ticket).action == Action::Replace;
        let freed = if replaces { state.freed_by_replacing(new.id, new.mode) } else { 0 };
        let (inherited, records) = (freed.min(new.size), new.records);
        let writer = state.writers.get(ticket);
        (writer.inherited, writer.records) = (inherited, records);
        Plan { inherited, records_missing: state.records_missing(new.id, new.mode, records) }
    }
}

/// Keeps a block's writer listed until the block is stored or given up.
pub(super) struct PendingBlock<'a> {
    /// Borrowed for a put, which saves two atomic operations; owned by an unroll.
    pub store: Cow<'a, Store>,
    new: NewBlock,
    ticket: Ticket,
    plan: Plan,
    ended: bool,
}

impl<'a> PendingBlock<'a> {
    /// `None` if the block is present and is to be kept.
    #[inline(always)]
    pub fn begin(
        store: Cow<'a, Store>,
        if_present: IfPresent,
        new: NewBlock,
    ) -> Result<Option<PendingBlock<'a>>> {
        let NewBlock { id, group, mode, size, .. } = new;
        let action = if if_present == IfPresent::Replace { Action::Replace } else { Action::Add };
        let begun = store.0.in_turn(new, |state| {
            let blocks = state.index.records().len() + state.writers.len() + 1;
            Error::check_limit("the blocks in a store", blocks as u64, MAX_BLOCKS)?;
            let is_taken =
                || state.writers.find(id, |_| true).is_some() || state.index.find(id).is_some();
            if action == Action::Add && is_taken() {
                state.writers.short_put = None;
                return Ok(None);
            }
            let ticket = state.writers.begin(id, Writer::new(action, mode, group, size));
            Ok(Some((ticket, Plan::new(state, ticket, new))))
        })?;
        if begun.is_none() && if_present == IfPresent::Fail {
            return Err(Error::InvalidArgument(format!("block {id} is already in the store")));
        }
        Ok(begun.map(|(ticket, plan)| PendingBlock { store, new, ticket, plan, ended: false }))
    }

    /// Books the storage that the block does not inherit, and returns how much that is.
    #[inline(always)]
    pub fn book(&mut self) -> Result<u64> {
        loop {
            let Plan { inherited, records_missing } = self.plan;
            let bytes = self.new.size - inherited;
            let storage = Key::storage(self.store.0.manager.id(), self.new.mode);
            // A replacement that needs no more storage succeeds even in a pool that is overdrawn.
            let is_covered = bytes == 0 && inherited > 0;
            if records_missing == 0 && (is_covered || storage.acquire_without_storage_lock(bytes))
                || self.acquire(StorageKind::Block, bytes)?
            {
                return Ok(bytes);
            }
            self.plan_again()?;
        }
    }

    /// Takes an id for an unroll, which needs no record until it finishes.
    pub fn begin_unrolling(store: Store, mode: Mode, id: u64, group: u64) -> Result<Self> {
        let new = NewBlock { id, group, mode, size: 0, records: 0 };
        let pending = PendingBlock::begin(Cow::Owned(store), IfPresent::Fail, new)?;
        Ok(pending.expect("a block that is present is an error"))
    }

    /// Books more unroll memory for an open unroll, which may have moved to another thread.
    pub fn reserve(&self, bytes: u64) -> Result<()> {
        self.store.0.update(self.ticket, |writer| writer.thread = this_thread());
        self.acquire(StorageKind::Unroll, bytes).map(drop)
    }

    /// Makes room for an unroll that has `reserved` bytes, now that its block is known.
    pub fn finish_unrolling(&mut self, size: u64, records: u64, reserved: u64) -> Result<()> {
        self.new = NewBlock { size, records, ..self.new };
        let (store, bytes) = (&self.store.0, size.max(reserved));
        store.update(self.ticket, |writer| (writer.thread, writer.bytes) = (this_thread(), bytes));
        self.plan_again()?;
        if bytes > reserved || self.plan.records_missing > 0 {
            self.acquire(StorageKind::Unroll, bytes - reserved)?;
        }
        Ok(())
    }

    #[cold]
    fn plan_again(&mut self) -> Result<()> {
        self.plan = self.store.0.with_state(|state| Plan::new(state, self.ticket, self.new))?;
        Ok(())
    }

    /// Asks the ledger, and tells evictions while it waits for them. Returns false, with nothing
    /// booked, if a replacement can inherit more than it had planned.
    #[inline(never)]
    fn acquire(&self, kind: StorageKind, bytes: u64) -> Result<bool> {
        let (store, manager, NewBlock { id, mode, .. }) =
            (&self.store.0, &self.store.0.manager, self.new);
        let asleep = |asleep| store.update(self.ticket, |writer| writer.lacks_room = asleep);
        let answer = match self.plan.records_missing {
            0 => manager.acquire_stored(kind, mode, id, bytes, Some(&asleep)),
            _ => manager.acquire_evicting(kind, mode, id, bytes, &asleep),
        };
        let told = match &answer {
            Err(Error::Callback { source, .. }) => source.downcast_ref(),
            _ => None,
        };
        match told {
            None => answer.map(|()| true),
            Some(TellAsker::PlanAgain) => Ok(false),
            Some(TellAsker::OutOfRecords) => {
                let mut refusal = manager.refuse_block(mode, id, bytes);
                if let Error::Refused(why) = &mut refusal {
                    why.hint = Some(store.with_state(|state| state.records.hint(mode))?.into());
                }
                Err(refusal)
            }
        }
    }

    /// Stores the block. `booking` holds its size, but for what it inherits.
    #[inline(always)]
    pub fn complete(mut self, mut booking: Booking, contents: Contents) -> Result<()> {
        // Whatever is not stored is dropped out here, with no lock held.
        let mut contents = Some(contents);
        while !self.try_to_store(&mut booking, &mut contents)? {
            // Two replacements that each kept their part while they asked for the rest could refuse
            // each other.
            booking.release();
            self.plan_again()?;
            booking.bytes = self.book()?;
        }
        Ok(())
    }

    /// Returns false if the block to inherit from has been pinned, or has left with its storage.
    #[inline(always)]
    fn try_to_store(
        &mut self,
        booking: &mut Booking,
        contents: &mut Option<Contents>,
    ) -> Result<bool> {
        let NewBlock { id, group, mode, size, .. } = self.new;
        let (store, ticket, inherited) = (&*self.store.0, self.ticket, self.plan.inherited);
        let mut replaced = None;
        let is_done = store.change(|state| {
            let Writer { action, overtaken, .. } = *state.writers.get(ticket);
            if overtaken || inherited > 0 && inherited > state.freed_by_replacing(id, mode) {
                return overtaken;
            }
            store.end_writing(state, ticket);
            self.ended = true;
            if action == Action::Replace {
                state.writers.overtake(id);
                replaced =
                    state.index.find(id).map(|old| Departure::new(store, state, old, inherited));
            }
            let contents = contents.take().expect("a block is stored once");
            state.insert(Block::new(id, group, contents, booking, size));
            true
        })?;
        drop(replaced);
        store.compact_if_fragmented();
        Ok(is_done)
    }
}

impl Drop for PendingBlock<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.ended {
            self.store.0.lock_and_end_writing(self.ticket);
        }
    }
}

impl Shared {
    #[inline(always)]
    fn end_writing(&self, state: &mut StoreState, ticket: Ticket) {
        state.writers.end(ticket);
        self.wake(state);
    }

    #[inline(never)]
    pub(super) fn lock_and_end_writing(&self, ticket: Ticket) {
        let _ = self.with_state(|state| self.end_writing(state, ticket));
    }

    /// Changes a writer's entry, unless the store is closed.
    fn update(&self, ticket: Ticket, change: impl FnOnce(&mut Writer)) {
        let _ = self.with_state(|state| {
            change(state.writers.get(ticket));
            self.wake(state);
        });
    }

    /// Runs the first step of a put, after standing back if another thread is in the middle of one.
    ///
    /// A short put is nearly all bookkeeping, on some twenty cache lines. Two threads that trade
    /// those on every put are three times slower together than one alone. So they take turns of
    /// several microseconds.
    #[inline(always)]
    fn in_turn<T>(
        &self,
        new: NewBlock,
        step: impl FnOnce(&mut StoreState) -> Result<T>,
    ) -> Result<T> {
        const TURN: usize = 12;
        let writer = (1..=SHORT_PUT).contains(&new.size).then(this_thread);
        let mut locked = lock_busy(&self.state);
        let latest = locked.as_ref().and_then(|state| state.writers.short_put);
        if latest.zip(writer).is_some_and(|((other, _), writer)| other != writer) {
            drop(locked);
            (0..TURN).for_each(|_| back_off());
            locked = lock_busy(&self.state);
        }
        if locked.as_ref().is_some_and(|state| state.urgent_evictions[new.mode as usize] > 0) {
            locked = self.await_urgent_evictions(locked, new.mode);
        }
        let Some(state) = &mut *locked else {
            return Err(closed());
        };
        state.writers.short_put = writer.zip(Some(new.id));
        step(state)
    }

    /// A put from inside an object's drop goes ahead, because they may be waiting for that drop.
    #[cold]
    fn await_urgent_evictions<'a>(&self, mut locked: Locked<'a>, mode: Mode) -> Locked<'a> {
        let is_awaited =
            |writer: &Writer| writer.thread == this_thread() && writer.can_be_awaited();
        while let Some(state) = &*locked
            && state.urgent_evictions[mode as usize] > 0
            && !state.writers.among_first(u64::MAX).any(is_awaited)
        {
            locked = self.sleep(locked, Duration::MAX);
        }
        locked
    }
}
