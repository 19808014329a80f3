//! Which cached blocks were evicted and then built again. Only the host can tell: Spark, for one,
//! does not give the ledger its blocks' ids.

use super::add;
use crate::map::{self, Map};
use crate::mode::Mode;

/// The most blocks remembered, in memory and out of it. Beyond that, rebuilt blocks are undercounted.
const BLOCKS: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Cache {
    /// The blocks in memory, by a hash of their names, with their modes and sizes.
    resident: Map<u64, (Mode, u64)>,
    evicted: Map<u64, (Mode, u64)>,
    pub modes: [Rebuilds; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rebuilds {
    pub blocks: u64,
    pub bytes: u64,
    missing: u64,
    /// The most bytes that were evicted and not yet back.
    pub most_missing: u64,
}

impl Cache {
    pub fn stored(&mut self, block: u64, mode: Mode, bytes: u64) {
        if let Some((mode, bytes)) = map::remove(&mut self.evicted, &block) {
            let rebuilds = &mut self.modes[mode as usize];
            rebuilds.blocks += 1;
            add(&mut rebuilds.bytes, bytes);
            rebuilds.missing = rebuilds.missing.saturating_sub(bytes);
        }
        remember(&mut self.resident, block, (mode, bytes));
    }

    pub fn evicted(&mut self, block: u64) {
        if let Some((mode, bytes)) = map::remove(&mut self.resident, &block) {
            let rebuilds = &mut self.modes[mode as usize];
            add(&mut rebuilds.missing, bytes);
            rebuilds.most_missing = rebuilds.most_missing.max(rebuilds.missing);
            remember(&mut self.evicted, block, (mode, bytes));
        }
    }
}

/// A full map forgets an arbitrary entry. Hosts do not announce the blocks that they unpersist, so
/// refusing new entries instead would end the watch for good.
fn remember(blocks: &mut Map<u64, (Mode, u64)>, block: u64, entry: (Mode, u64)) {
    if blocks.len() >= BLOCKS {
        blocks.swap_remove_index(block as usize % BLOCKS);
    }
    blocks.insert(block, entry);
}
