//! The rules for storage and unroll memory.

use super::{Claims, Ledger};
use crate::mode::Policy;
use crate::report::{Limit, Pressure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StorageKind {
    Block,
    Unroll,
}

impl Ledger {
    /// The most that storage could hold while execution holds what it does.
    pub fn max_storage(&self) -> u64 {
        match self.policy {
            Policy::Unified => self.total.saturating_sub(self.execution_used),
            Policy::Static => self.storage_size,
        }
    }

    /// Whether a request is worth borrowing and evicting for.
    pub fn admits_storage(&self, kind: StorageKind, bytes: u64, others: Claims) -> bool {
        match self.policy {
            // Free storage outlives an overdraft only under a host's storage lock. The host
            // may be swapping unroll memory for storage, and that must not fail.
            Policy::Unified if self.overdraft() > 0 => bytes <= self.storage_free(others),
            Policy::Unified => bytes <= self.max_storage().saturating_sub(self.unmanaged),
            Policy::Static => kind == StorageKind::Unroll || bytes <= self.storage_size,
        }
    }

    /// How far storage may grow whatever execution does within its pool, or `None` if not even
    /// what it holds would be sure to be granted again.
    pub fn storage_assured(&self) -> Option<u64> {
        self.storage_free(Claims::default()).checked_sub(self.unmanaged)
    }

    /// Whether free bytes cover a request. If they do in a ledger that overstates execution,
    /// they do in the true one, and the same number is borrowed.
    pub fn covers_storage(&self, bytes: u64, others: Claims) -> bool {
        bytes.saturating_add(self.unmanaged) <= self.storage_free(others) + self.execution_free()
    }

    /// Moves free execution bytes to storage, as far as a request lacks them.
    pub fn borrow_for_storage(&mut self, bytes: u64, others: Claims) {
        if self.policy == Policy::Unified {
            let lacking = bytes.saturating_sub(self.storage_free(others));
            self.storage_size += lacking.min(self.execution_free());
        }
    }

    /// How much a request may ask the evictor for.
    pub fn storage_eviction(&self, kind: StorageKind, bytes: u64, others: Claims) -> u64 {
        let wanted = match (self.policy, kind) {
            (Policy::Static, StorageKind::Unroll) => {
                bytes.min(self.unroll_limit.saturating_sub(self.unroll_used))
            }
            _ => bytes,
        };
        wanted.saturating_sub(self.storage_free(others))
    }

    pub fn book_storage(&mut self, kind: StorageKind, bytes: u64) {
        self.storage_used += bytes;
        if kind == StorageKind::Unroll {
            self.unroll_used += bytes;
        }
    }

    /// Returns the bytes released, which are no more than are held.
    pub fn release_storage(&mut self, kind: StorageKind, bytes: u64) -> u64 {
        let released = bytes.min(self.storage_used);
        self.storage_used -= released;
        if kind == StorageKind::Unroll {
            self.finish_unrolling(released);
        }
        self.unroll_used = self.unroll_used.min(self.storage_used);
        released
    }

    /// Turns unroll memory into a block's storage.
    pub fn finish_unrolling(&mut self, bytes: u64) {
        self.unroll_used = self.unroll_used.saturating_sub(bytes);
    }

    /// What stands in the way of a refused request.
    pub fn storage_pressure(&self, bytes: u64) -> Pressure {
        self.pressure(match self.policy {
            Policy::Unified if self.overdraft() > 0 => Limit::Overdraft { bytes: self.overdraft() },
            Policy::Unified
                if !self.admits_storage(StorageKind::Block, bytes, Claims::default()) =>
            {
                Limit::Pool
            }
            Policy::Static if bytes > self.storage_size => Limit::Pool,
            _ => Limit::UnevictedStorage,
        })
    }
}
