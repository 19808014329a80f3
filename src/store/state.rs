//! Everything that a store keeps under its lock.

use std::sync::Arc;

use super::StoreFigures;
use super::block::{Block, Listener};
use super::index::Index;
use super::lru::{Keys, Position};
use super::order::Order;
use super::records::{self, Records};
use super::writers::Writers;
use crate::map::{self, Map};
use crate::mode::Mode;

/// No block is dropped under the lock, because that releases storage and may run the host's code.
pub(super) struct StoreState {
    /// Shared with the readers that it is lent to.
    pub index: Arc<Index>,
    pub order: Order,
    pub writers: Writers,
    /// The listener's calls that are under way, no two of which have the same id.
    pub showing: Vec<Showing>,
    /// The threads that sleep until a writer or a listener's call has got further.
    pub sleepers: u32,
    /// For each mode, the evictions that new writers have to let go first.
    pub urgent_evictions: [u32; 2],
    /// The stored blocks for which the listener has failed.
    pub failed: Map<u64, ()>,
    /// Kept until the store closes, even if the manager closes first and drops its evictor.
    _listener: Option<Arc<Listener>>,
    /// The bytes booked for the stored blocks of each mode.
    pub bytes: [u64; 2],
    pub records: Records,
    /// One bit for each reader that has the index.
    pub lent_to: u32,
    pub reads_since_change: u32,
    pub hits: u64,
    pub misses: u64,
    pub evicted_blocks: u64,
}

/// A call of the listener. Its block may have been replaced or removed since it began.
pub(super) struct Showing {
    pub id: u64,
    pub mode: Mode,
    pub thread: usize,
}

impl StoreState {
    pub fn new(listener: Option<Arc<Listener>>, records: Records) -> StoreState {
        StoreState {
            index: Arc::default(),
            order: Order::new(),
            writers: Writers::default(),
            showing: Vec::new(),
            sleepers: 0,
            urgent_evictions: [0; 2],
            failed: Map::default(),
            _listener: listener,
            bytes: [0; 2],
            records,
            lent_to: 0,
            reads_since_change: 0,
            hits: 0,
            misses: 0,
            evicted_blocks: 0,
        }
    }

    /// Adds a block, which must be absent, as the newest.
    #[inline]
    pub fn insert(&mut self, block: Block) {
        self.bytes[block.mode() as usize] += block.size();
        self.records.used[block.mode() as usize] += records::of(block.object.is_some());
        self.index_mut().push(block);
        self.order.push(&self.index);
    }

    /// This changes the position of one other block.
    pub fn remove(&mut self, position: Position) -> Block {
        self.order.swap_remove(&self.index, position);
        let block = self.index_mut().swap_remove(position);
        self.bytes[block.mode() as usize] -= block.size();
        self.records.used[block.mode() as usize] -= records::of(block.object.is_some());
        if !self.failed.is_empty() {
            map::remove(&mut self.failed, &block.id);
        }
        block
    }

    /// Removes a block and counts it as evicted.
    pub fn evict(&mut self, position: Position) -> Block {
        self.evicted_blocks += 1;
        self.remove(position)
    }

    pub fn index_mut(&mut self) -> &mut Index {
        Arc::get_mut(&mut self.index).expect("the index is recalled before it changes")
    }

    /// The storage that replacing a block frees at once: none while the block is pinned.
    pub fn freed_by_replacing(&self, id: u64, mode: Mode) -> u64 {
        let index = &*self.index;
        let frees = |old: &Position| index.mode(*old) == mode && !index.record(*old).is_pinned();
        index.find(id).filter(frees).map_or(0, |old| index.size(old))
    }

    /// The records that others have to give up for a block that needs `needed`. It takes over those
    /// of a block with its id.
    #[inline]
    pub fn records_missing(&self, id: u64, mode: Mode, needed: u64) -> u64 {
        let missing = self.records.missing(mode, needed);
        if missing == 0 {
            return 0;
        }
        let old = self.index.find(id).filter(|old| self.index.mode(*old) == mode);
        let inherited = old.map_or(0, |old| records::of(self.index.object(old).is_some()));
        if inherited >= needed { 0 } else { missing.saturating_sub(inherited) }
    }

    /// All figures, without the heap's part of the overhead.
    pub fn figures(&self) -> StoreFigures {
        StoreFigures {
            blocks: self.index.records().len() as u64,
            bytes: self.bytes.iter().sum(),
            overhead_bytes: (self.index.overhead() + self.order.overhead()) as u64,
            hits: self.hits,
            misses: self.misses,
            evicted_blocks: self.evicted_blocks,
        }
    }
}
