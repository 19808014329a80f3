//! Moving blocks together, so that the gaps between them go back to the system.
//!
//! Evicting every other block of 5 KiB frees half of the store's bytes and few whole pages. The
//! ledger would grant those bytes again, and the process would hold them twice.
//!
//! A pinned block cannot move, so it is watched instead. The end of enough such pins starts the
//! next compaction, on the thread that ends the last of them.

use super::Shared;
use super::lru::Position;
use super::state::StoreState;
use crate::buffer::Slack;

/// The bytes that are moved in one turn of the store's lock, about 0.3 ms of work.
const BYTES_IN_A_TURN: usize = 1 << 20;

/// What a store's heap may keep of the memory that it has freed: under 7% of the pool in all.
pub(super) fn slack(pool: u64) -> Slack {
    let pool = usize::try_from(pool).unwrap_or(usize::MAX);
    Slack { idle: (pool / 64).clamp(256 << 10, 64 << 20), gaps: (pool / 20).max(512 << 10) }
}

impl Shared {
    #[inline]
    pub(super) fn compact_if_fragmented(&self) {
        if self.heap.is_fragmented() {
            self.compact();
        }
    }

    /// A thread that finds another at it waits, so that evictions cannot outrun the compaction.
    #[cold]
    fn compact(&self) {
        let _alone = self.compacting.lock();
        if !self.heap.is_fragmented() {
            return;
        }
        let is_draining = self.heap.begin_draining();
        let listed = self.with_state(|state| {
            self.note_unpinned(state);
            let blocks =
                state.index.records().iter().map(|block| (block.bytes.address(), block.id));
            blocks.filter(|(address, _)| is_draining(*address)).collect()
        });
        let mut blocks: Vec<_> = listed.unwrap_or_default();
        // In the order of their addresses, so that old pages empty as fast as new ones fill.
        blocks.sort_unstable();
        let mut ids = blocks.into_iter().map(|(_, id)| id);
        while ids.len() > 0 && self.move_some(&mut ids) {}
        self.heap.end_draining();
    }

    /// Returns false if the store is closed.
    fn move_some(&self, ids: &mut impl Iterator<Item = u64>) -> bool {
        let turn = self.change(|state| {
            let mut moved = 0;
            while moved < BYTES_IN_A_TURN
                && let Some(id) = ids.next()
            {
                // Finding and allocating take as long as copying a few hundred bytes.
                moved += 512;
                if let Some(at) = state.index.find(id)
                    && !state.index.record(at).bytes.watch()
                {
                    moved += self.move_one(state, at);
                }
            }
        });
        turn.is_ok()
    }

    /// Returns the bytes that it copied.
    fn move_one(&self, state: &mut StoreState, position: Position) -> usize {
        let old_address = state.index.record(position).bytes.address();
        state.index_mut().relocate(position, &self.heap);
        state.order.note_moved(&state.index, position, old_address);
        state.index.record(position).bytes.len()
    }
}
