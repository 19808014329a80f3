//! Storing a block whose size is not known beforehand.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;

use super::Store;
use super::block::{Booking, Contents, HeapOwner};
use super::pending::PendingBlock;
use super::records;
use crate::buffer::Bytes;
use crate::error::{Error, Result};
use crate::manager::Manager;
use crate::mode::Mode;

/// A block on its way into a [`Store`], with unroll memory reserved in growing steps.
///
/// If memory runs out, the unroll is closed and nothing stays booked, but
/// [`Unroll::appended`] still gives what was appended. Dropping it gives it up.
pub struct Unroll {
    /// `None` before the first append, and once the store has taken them.
    bytes: Option<Bytes<HeapOwner>>,
    /// `None` once it has finished or failed.
    reservation: Option<(Reservation, PendingBlock<'static>)>,
}

struct Reservation {
    manager: Manager,
    mode: Mode,
    bytes: u64,
}

impl Store {
    /// Begins a block by reserving `spark.storage.unrollMemoryThreshold`. A block of bytes is
    /// off-heap; one that will be an object can be in either mode.
    pub fn unroll(&self, mode: Mode, block: u64, group: u64) -> Result<Unroll> {
        let pending = PendingBlock::begin_unrolling(self.clone(), mode, block, group)?;
        let manager = self.0.manager.clone();
        let threshold = manager.config().unroll_threshold;
        let mut reservation = Reservation { manager, mode, bytes: 0 };
        reservation.raise_to(&pending, threshold)?;
        Ok(Unroll { bytes: None, reservation: Some((reservation, pending)) })
    }
}

impl Unroll {
    /// Adds bytes to the block, reserving first. After an error they have not been added.
    pub fn append(&mut self, more: &[u8]) -> Result<()> {
        self.append_filled(more.len(), |room| room.copy_from_slice(more))
    }

    /// Appends `count` bytes, all of which `fill` overwrites.
    pub(crate) fn append_filled(
        &mut self,
        count: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        self.check_holds_bytes()?;
        let size = (self.appended().len() + count) as u64;
        self.step(|reservation, pending, bytes| {
            reservation.keep_ahead_of(pending, size)?;
            let bytes = match bytes {
                Some(bytes) => bytes,
                None => bytes.insert(Bytes::with_capacity(&pending.store.0.heap, size)?),
            };
            // Doubling keeps appends linear whatever the growth factor. Room that is never
            // written takes no memory.
            if size > bytes.capacity() as u64 {
                bytes.set_capacity(size.max(2 * bytes.capacity() as u64))?;
            }
            fill(bytes.extend(count));
            Ok(())
        })
    }

    /// Says that the host's object has grown to about `size` bytes, and reserves ahead of that.
    pub fn reserve(&mut self, size: u64) -> Result<()> {
        self.step(|reservation, pending, _| reservation.keep_ahead_of(pending, size))
    }

    /// Stores the appended bytes. The reservation becomes their storage with no gap.
    pub fn finish(&mut self) -> Result<()> {
        self.check_holds_bytes()?;
        let size = self.appended().len() as u64;
        self.store(size, records::FOR_BYTES, |store, bytes| {
            bytes.as_mut().map_or(Ok(()), |bytes| bytes.set_capacity(size))?;
            let bytes = bytes.take().map_or_else(|| Bytes::with_capacity(&store.0.heap, 0), Ok)?;
            Ok(Contents { bytes, object: None })
        })
    }

    /// Stores the host's object, whose exact size may still need more memory.
    pub fn finish_object(&mut self, object: impl Any + Send + Sync, size: u64) -> Result<()> {
        if !self.appended().is_empty() {
            let message = "an unroll that has bytes appended cannot finish as an object";
            return Err(Error::InvalidArgument(message.to_owned()));
        }
        self.store(size, records::FOR_OBJECT, |store, _| store.0.contents_of(Box::new(object)))
    }

    /// Everything appended so far. It is empty once the store has taken it.
    pub fn appended(&self) -> &[u8] {
        self.bytes.as_deref().unwrap_or_default()
    }

    /// Gives the unroll up, and hands back a copy of everything appended.
    pub fn into_appended(self) -> Vec<u8> {
        self.appended().to_vec()
    }

    fn check_holds_bytes(&self) -> Result<()> {
        match &self.reservation {
            Some((reservation, _)) if reservation.mode == Mode::OnHeap => {
                Err(Error::InvalidArgument(
                    "a block of bytes is off-heap, but this unroll is on-heap".to_owned(),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Closes the unroll if `action` fails.
    fn step(
        &mut self,
        action: impl FnOnce(
            &mut Reservation,
            &PendingBlock,
            &mut Option<Bytes<HeapOwner>>,
        ) -> Result<()>,
    ) -> Result<()> {
        let (reservation, pending) = self.reservation.as_mut().ok_or(Error::Closed("unroll"))?;
        action(reservation, pending, &mut self.bytes).inspect_err(|_| self.reservation = None)
    }

    fn store(
        &mut self,
        size: u64,
        records: u64,
        contents: impl FnOnce(&Store, &mut Option<Bytes<HeapOwner>>) -> Result<Contents>,
    ) -> Result<()> {
        let (mut reservation, mut pending) =
            self.reservation.take().ok_or(Error::Closed("unroll"))?;
        let more = size.saturating_sub(reservation.bytes);
        pending.finish_unrolling(size, records, reservation.bytes)?;
        reservation.bytes += more;
        // A closed store is found out while the caller can still have its bytes back.
        pending.store.0.with_state(|_| ())?;
        let booking = reservation.into_storage(size)?;
        let contents = contents(&pending.store, &mut self.bytes)?;
        pending.complete(booking, contents)
    }
}

impl fmt::Debug for Unroll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unroll").field("appended", &self.appended().len()).finish()
    }
}

impl Reservation {
    fn keep_ahead_of(&mut self, pending: &PendingBlock, size: u64) -> Result<()> {
        if size < self.bytes {
            return Ok(());
        }
        let more = size as f64 * self.manager.config().unroll_growth - self.bytes as f64;
        self.raise_to(pending, self.bytes.saturating_add(more as i64 as u64).max(size))
    }

    fn raise_to(&mut self, pending: &PendingBlock, bytes: u64) -> Result<()> {
        if bytes > self.bytes {
            pending.reserve(bytes - self.bytes)?;
            self.bytes = bytes;
        }
        Ok(())
    }

    fn into_storage(mut self, bytes: u64) -> Result<Booking<'static>> {
        let reserved = std::mem::take(&mut self.bytes);
        self.manager.finish_unrolling(self.mode, reserved, bytes)?;
        Ok(Booking { manager: Cow::Owned(self.manager.clone()), mode: self.mode, bytes })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // This fails only if the manager is closed, or the host has released all storage.
            let _ = self.manager.release_unroll(self.mode, self.bytes);
        }
    }
}
