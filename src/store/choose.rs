//! Choosing the blocks that go.

use super::lru::Position;
use super::order::SHORT_WALK;
use super::records;
use super::state::StoreState;
use super::writers::{Action, Ticket};
use crate::callback::this_thread;
use crate::mode::Mode;

/// Most evictions take one block or two, and allocate nothing for them.
pub(super) type Few<T> = smallvec::SmallVec<[T; 2]>;

/// What an eviction has to free.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Room {
    pub bytes: u64,
    pub records: u64,
}

impl Room {
    #[inline]
    pub fn is_empty(self) -> bool {
        self == Room::default()
    }
}

/// Whom an eviction makes room for.
#[derive(Clone, Copy, Default)]
pub(super) struct Asker {
    /// `None` for execution, and for storage that the host books by itself.
    pub writer: Option<Ticket>,
    /// The group that keeps its blocks.
    spared: Option<u64>,
    /// The block that it replaces, which stays too.
    replaced: Option<u64>,
}

impl StoreState {
    /// Who on this thread needs room for `block`.
    #[inline]
    pub fn asker(&self, block: Option<u64>) -> Asker {
        let Some(id) = block else {
            return Asker::default();
        };
        // One that lacks room already is further out on this thread's stack.
        let thread = this_thread();
        let own = self.writers.find(id, |writer| writer.thread == thread && !writer.lacks_room);
        let group = match own.or_else(|| self.writers.find(id, |_| true)) {
            Some((_, writer)) => Some(writer.group),
            None => self.index.find(id).map(|position| self.index.record(position).group),
        };
        Asker {
            writer: own.map(|(ticket, _)| *ticket),
            spared: group.filter(|group| *group != 0),
            replaced: own.filter(|(_, writer)| writer.action == Action::Replace).and(block),
        }
    }

    /// Lists the oldest blocks that may go, until they hold `wanted`. Returns what is still lacking.
    #[inline(always)]
    pub fn choose(
        &mut self,
        mode: Mode,
        asker: Asker,
        wanted: Room,
        chosen: &mut Few<Position>,
    ) -> Room {
        let (index, mut lacking, mut pinned) = (&*self.index, wanted, 0);
        let mut take = |position| {
            chosen.push(position);
            let records = records::of(index.object(position).is_some());
            lacking.bytes = lacking.bytes.saturating_sub(index.size(position));
            lacking.records = lacking.records.saturating_sub(records);
            lacking.is_empty()
        };
        // Their replacements count on their storage, so they go only if the others are too few.
        let mut being_replaced = Few::new();
        let mut is_enough = false;
        self.order.walk(index, mode, asker.spared, |position| {
            let record = index.record(position);
            if record.is_pinned() {
                pinned += 1;
            } else if self.showing.iter().any(|call| call.id == record.id) {
                // The listener is busy with an older version, which must not be written after this.
            } else if self.writers.find(record.id, |it| it.action == Action::Replace).is_none() {
                is_enough = take(position);
            } else if asker.replaced != Some(record.id) {
                being_replaced.push(position);
            }
            is_enough
        });
        if !is_enough {
            being_replaced.into_iter().any(take);
        }
        if pinned > SHORT_WALK {
            self.order.park_pinned(index, mode);
        }
        lacking
    }
}
