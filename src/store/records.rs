//! How many blocks a pool has records for.
//!
//! Only a block's size is booked, so the ledger would let tiny blocks take any amount of memory for
//! their records. Instead a put that finds no record free evicts, as one that finds no bytes does.

use crate::config::Config;
use crate::mode::Mode;

/// About what a record takes. Blocks of this size or more run out of bytes first.
const RECORD_BYTES: u64 = 64;

/// Added to each pool's size, so that a small pool can be full of blocks of any size.
const ALLOWANCE: u64 = 1 << 20;

/// The records that a block takes. An object has one more, for the object itself.
pub(super) const FOR_BYTES: u64 = 1;
pub(super) const FOR_OBJECT: u64 = 2;

/// The records of each mode.
pub(super) struct Records {
    most: [u64; 2],
    pub used: [u64; 2],
}

#[inline]
pub(super) fn of(is_object: bool) -> u64 {
    if is_object { FOR_OBJECT } else { FOR_BYTES }
}

impl Records {
    pub fn new(config: &Config) -> Records {
        let pools = Mode::ALL.map(|mode| config.layout(mode));
        let most = pools.map(|pools| (pools.storage + pools.execution + ALLOWANCE) / RECORD_BYTES);
        Records { most, used: [0; 2] }
    }

    #[inline]
    pub fn missing(&self, mode: Mode, needed: u64) -> u64 {
        (self.used[mode as usize] + needed).saturating_sub(self.most[mode as usize])
    }

    /// The remark in the explanation of a refusal.
    pub fn hint(&self, mode: Mode) -> String {
        let most = self.most[mode as usize];
        format!(
            "The store is out of records: this pool has them for {most} blocks, or half as many objects."
        )
    }
}
