//! A stored block, and the pins that keep it.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::manager::Manager;
use crate::mode::Mode;

/// A block in a [`Store`](super::Store): bytes that the store owns, or an object of the host's.
pub struct Block {
    pub(super) id: u64,
    pub(super) group: u64,
    // Declared first, so that the memory is freed before its booking is released.
    pub(super) contents: Contents,
    pub(super) booking: Booking,
}

pub(super) enum Contents {
    Bytes(Vec<u8>),
    Object(Box<dyn Any + Send + Sync>),
}

/// Storage that has been acquired, and is released when this is dropped.
pub(super) struct Booking {
    pub manager: Manager,
    pub mode: Mode,
    pub bytes: u64,
}

impl Drop for Booking {
    fn drop(&mut self) {
        // This fails only if the manager is closed, or the host has released all storage.
        let _ = self.manager.release_storage(self.mode, self.bytes);
    }
}

impl Block {
    /// Its id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its group, or 0 for none.
    pub fn group(&self) -> u64 {
        self.group
    }

    /// The mode that it is booked in.
    pub fn mode(&self) -> Mode {
        self.booking.mode
    }

    /// The bytes booked for it.
    pub fn size(&self) -> u64 {
        self.booking.bytes
    }

    /// Its bytes, unless it is an object.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Bytes(bytes) => Some(bytes),
            Contents::Object(_) => None,
        }
    }

    /// Its object, if it has one of this type.
    pub fn object<T: Any>(&self) -> Option<&T> {
        match &self.contents {
            Contents::Bytes(_) => None,
            Contents::Object(object) => object.downcast_ref(),
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Block").field("id", &self.id).field("size", &self.size()).finish()
    }
}

/// Keeps a block from being evicted, and keeps it valid and booked whatever is removed or closed.
#[derive(Clone, Debug)]
pub struct Pin(pub(super) Arc<Block>);

impl Pin {
    /// The number of references to the block, the store's own included.
    pub(super) fn count(&self) -> usize {
        Arc::strong_count(&self.0)
    }
}

impl Deref for Pin {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.0
    }
}
