//! A block that has been removed or replaced, and has yet to release its storage.

use super::Shared;
use super::block::Block;
use super::lru::Position;
use super::state::StoreState;
use super::writers::{Action, Ticket, Writer};

/// Evictions can wait for it until it is dropped. That frees the block, so the lock must be left.
pub(super) struct Departure<'a> {
    block: Option<Block>,
    /// The part of its storage that stays booked for its replacement.
    kept: u64,
    /// Dropped last, and also if the object's drop panics.
    writer: Freeing<'a>,
}

/// It has no ticket if there is no storage to wait for.
struct Freeing<'a>(&'a Shared, Option<Ticket>);

impl<'a> Departure<'a> {
    /// Removes the block at `position`. It must be unpinned if any storage is `kept`.
    #[inline]
    pub fn new(store: &'a Shared, state: &mut StoreState, position: Position, kept: u64) -> Self {
        let block = state.remove(position);
        let bytes = block.size() - kept;
        let writer = || Writer::new(Action::Free, block.mode(), block.group, bytes);
        let ticket = (bytes > 0).then(|| state.writers.begin(block.id, writer()));
        Departure { block: Some(block), kept, writer: Freeing(store, ticket) }
    }
}

impl Drop for Departure<'_> {
    #[inline]
    fn drop(&mut self) {
        let (block, heap) = (self.block.take().expect("only this takes it"), &self.writer.0.heap);
        match self.kept {
            0 => _ = block.let_go(heap),
            kept => block.free_keeping(heap, kept),
        }
    }
}

impl Drop for Freeing<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.1 {
            self.0.lock_and_end_writing(ticket);
        }
    }
}
