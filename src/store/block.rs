//! A stored block, the pins that keep it, and the storage that is booked for it.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::buffer::{Bytes, Heap, Owner, SharedBytes};
use crate::error::{CallbackResult, Error};
use crate::manager::Manager;
use crate::mode::Mode;
use crate::sync::Mutex;

/// A block in a [`Store`](super::Store): bytes that the store owns, or an object of the host's.
pub struct Block {
    pub(super) id: u64,
    pub(super) group: u64,
    // Dropped first, so that whoever has the last reference to `bytes` has the last one to this.
    pub(super) object: Option<Arc<Object>>,
    /// Empty for an object. Its references, but for the store's own, are the block's pins.
    pub(super) bytes: SharedBytes<HeapOwner>,
}

pub(super) struct Object {
    // Dropped first, so that the memory is freed before its booking is released.
    value: Box<dyn Any + Send + Sync>,
    pub booking: Booking<'static>,
}

/// What a block will hold.
pub(super) struct Contents {
    pub bytes: Bytes<HeapOwner>,
    pub object: Option<Box<dyn Any + Send + Sync>>,
}

/// Storage that has been acquired, and is released when this is dropped.
pub(super) struct Booking<'a> {
    /// Borrowed during a put, which saves two atomic operations.
    pub manager: Cow<'a, Manager>,
    pub mode: Mode,
    pub bytes: u64,
}

impl Booking<'_> {
    #[inline(always)]
    pub fn release(&mut self) {
        if self.bytes > 0 {
            release(&self.manager, self.mode, std::mem::take(&mut self.bytes));
        }
    }
}

impl Drop for Booking<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}

fn release(manager: &Manager, mode: Mode, bytes: u64) {
    // This fails only if the manager is closed, or the host has released all storage.
    let _ = manager.release_storage(mode, bytes);
}

/// Stands in for a [`Booking`] in each block of bytes, which has no room for one.
pub(super) struct HeapOwner {
    pub manager: Manager,
    /// The addresses of watched blocks that have lost their last pin.
    pub unpinned: Mutex<Vec<usize>>,
    /// Compacts the store, if it is still there.
    pub compact: Box<dyn Fn() + Send + Sync>,
}

impl Owner for HeapOwner {
    fn freed(&self, len: usize) {
        if len > 0 {
            release(&self.manager, Mode::OffHeap, len as u64);
        }
    }

    fn unshared(&self, address: usize) {
        self.unpinned.lock().push(address);
    }

    fn fragmented(&self) {
        (self.compact)();
    }
}

impl Block {
    /// Takes over what `booking` holds. The block releases `size` bytes when it is freed.
    #[inline]
    pub(super) fn new(
        id: u64,
        group: u64,
        contents: Contents,
        booking: &mut Booking,
        size: u64,
    ) -> Block {
        booking.bytes = 0;
        let object = contents.object.map(|value| {
            let manager = Cow::Owned(Manager::clone(&booking.manager));
            Arc::new(Object {
                value,
                booking: Booking { manager, mode: booking.mode, bytes: size },
            })
        });
        Block { id, group, object, bytes: contents.bytes.share() }
    }

    /// Like dropping it, with fewer atomic operations. Returns the storage that was released.
    #[inline]
    pub(super) fn let_go(self, heap: &Arc<Heap<HeapOwner>>) -> u64 {
        if self.bytes.references() > 1 {
            return 0;
        }
        let size = self.size();
        self.free_keeping(heap, 0);
        size
    }

    /// Frees a block that has no other reference, and leaves `kept` bytes of its storage booked.
    #[inline]
    pub(super) fn free_keeping(self, heap: &Arc<Heap<HeapOwner>>, kept: u64) {
        match self.object.and_then(Arc::into_inner) {
            Some(mut object) => object.booking.bytes -= kept,
            None => {
                let released = self.bytes.len() - kept as usize;
                self.bytes.free_quietly(heap);
                heap.owner.freed(released);
            }
        }
    }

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
        self.object.as_ref().map_or(Mode::OffHeap, |object| object.booking.mode)
    }

    /// The bytes booked for it.
    pub fn size(&self) -> u64 {
        self.object.as_ref().map_or(self.bytes.len() as u64, |object| object.booking.bytes)
    }

    /// Its bytes, which are aligned to 16, unless it is an object.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.object.is_none().then_some(&self.bytes)
    }

    /// Like [`Block::bytes`], for a caller who expects no object.
    #[cfg(feature = "jni")]
    pub(crate) fn expect_bytes(&self) -> crate::Result<&[u8]> {
        self.bytes().ok_or_else(|| not_bytes(self.id))
    }

    /// Its object, if it has one of this type.
    pub fn object<T: Any>(&self) -> Option<&T> {
        self.object.as_ref()?.value.downcast_ref()
    }
}

pub(super) fn not_bytes(id: u64) -> Error {
    Error::InvalidArgument(format!("block {id} is an object, not bytes"))
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Block").field("id", &self.id).field("size", &self.size()).finish()
    }
}

/// Keeps a block from being evicted, and keeps it valid and booked whatever is removed or closed.
#[derive(Debug)]
pub struct Pin(pub(super) Block);

/// The host's callback, which is shown each block before it is evicted.
pub(crate) type Listener = dyn Fn(&Pin) -> CallbackResult + Send + Sync;

impl Clone for Pin {
    fn clone(&self) -> Pin {
        let Block { id, group, object, bytes } = &self.0;
        Pin(Block { id: *id, group: *group, object: object.clone(), bytes: bytes.clone() })
    }
}

impl Deref for Pin {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.0
    }
}
