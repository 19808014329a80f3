//! The order in which blocks are evicted, kept quick when many old blocks are pinned.
//!
//! A pinned block keeps its age, so pinned blocks gather at the old end of the list, where every
//! eviction would walk over them again. Instead they are *parked*: taken off the list, numbered
//! in their order, and watched for the loss of their last pin. A parked block is older than every
//! listed one, so an eviction takes the unpinned parked blocks first, by number.

use std::collections::BTreeMap;

use super::index::Index;
use super::lru::{Keys, Lru, Position, Side};
use crate::map::{self, Map};
use crate::mode::Mode;

/// A walk over this many blocks costs less than parking them, or than listing them again.
pub(super) const SHORT_WALK: usize = 32;

pub(super) struct Order {
    listed: Lru,
    parked: [Parked; 2],
}

#[derive(Default)]
struct Parked {
    /// The number and the id of each block, by the address of its bytes.
    blocks: Map<usize, (u64, u64)>,
    /// The id of each block that has lost its last pin, by its number.
    unpinned: BTreeMap<u64, u64>,
    next_number: u64,
}

impl Order {
    pub fn new() -> Order {
        Order { listed: Lru::new(), parked: Default::default() }
    }

    /// Adds the index's last block as the newest.
    pub fn push(&mut self, index: &Index) {
        self.listed.push(index);
    }

    /// Makes a block the newest.
    #[inline]
    pub fn touch(&mut self, index: &Index, position: Position) {
        self.detach(index, position);
        self.listed.attach(index, position, Side::Newer);
    }

    /// Removes a block, before the index does.
    pub fn swap_remove(&mut self, index: &Index, position: Position) {
        self.detach(index, position);
        self.listed.swap_remove(index, position);
    }

    /// Notes that an unpinned block's bytes have moved, because a parked one is known by its address.
    pub fn note_moved(&mut self, index: &Index, position: Position, old_address: usize) {
        let parked = &mut self.parked[index.mode(position) as usize];
        if let Some((number, id)) = parked.blocks.swap_remove(&old_address) {
            parked.blocks.insert(index.record(position).bytes.address(), (number, id));
            // The news of its last pin's end may be yet to come, and will name the old address.
            parked.unpinned.insert(number, id);
        }
    }

    pub fn has_parked(&self) -> bool {
        self.parked.iter().any(|parked| !parked.blocks.is_empty())
    }

    /// Passes one mode's blocks to `is_last`, oldest first, until it returns true. It leaves out
    /// those of `spared`, and those that are parked with a pin.
    #[inline]
    pub fn walk(
        &self,
        index: &Index,
        mode: Mode,
        spared: Option<u64>,
        mut is_last: impl FnMut(Position) -> bool,
    ) {
        let unpinned = &self.parked[mode as usize].unpinned;
        let ends_among_parked = !unpinned.is_empty()
            && (unpinned.values().filter_map(|id| index.find(*id)))
                .any(|position| Some(index.group(position)) != spared && is_last(position));
        if !ends_among_parked {
            self.listed.oldest_first(index, mode, spared).any(is_last);
        }
    }

    /// Parks the pinned blocks at the old end of a mode's list.
    #[cold]
    pub fn park_pinned(&mut self, index: &Index, mode: Mode) {
        let parked = &mut self.parked[mode as usize];
        loop {
            let oldest = self.listed.oldest_first(index, mode, None).next();
            let Some(position) = oldest.filter(|oldest| index.record(*oldest).bytes.watch()) else {
                return;
            };
            self.listed.detach(index, position);
            let record = index.record(position);
            parked.blocks.insert(record.bytes.address(), (parked.next_number, record.id));
            parked.next_number += 1;
        }
    }

    /// Notes that the bytes at these addresses have lost their last pin. An address whose block is
    /// no longer parked is ignored.
    #[inline(never)]
    pub fn note_unpinned(&mut self, index: &Index, addresses: &[usize]) {
        for parked in &mut self.parked {
            let blocks = addresses.iter().filter_map(|address| parked.blocks.get(address));
            parked.unpinned.extend(blocks.copied());
            // Only the list can jump over a spared group, so many unpinned blocks belong there.
            if parked.unpinned.len() > SHORT_WALK.max(parked.blocks.len() / 2) {
                let mut blocks: Vec<_> = std::mem::take(parked).blocks.into_values().collect();
                blocks.sort_unstable();
                for position in blocks.into_iter().rev().filter_map(|(_, id)| index.find(id)) {
                    self.listed.attach(index, position, Side::Older);
                }
            }
        }
    }

    pub fn overhead(&self) -> usize {
        self.listed.overhead()
    }

    #[inline]
    fn detach(&mut self, index: &Index, position: Position) {
        if self.listed.is_attached(position) {
            self.listed.detach(index, position);
        } else {
            self.unpark(index, position);
        }
    }

    #[cold]
    fn unpark(&mut self, index: &Index, position: Position) {
        let parked = &mut self.parked[index.mode(position) as usize];
        let address = index.record(position).bytes.address();
        if let Some((number, _)) = map::remove(&mut parked.blocks, &address) {
            parked.unpinned.remove(&number);
        }
    }
}
