//! Storing a block whose size is not known beforehand.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;

use super::block::{Booking, Contents};
use super::{Arrival, Store, grow};
use crate::error::{Error, Result};
use crate::manager::Manager;
use crate::mode::Mode;

/// A block on its way into a [`Store`], with unroll memory reserved in growing steps.
///
/// If memory runs out, the unroll is closed and nothing stays booked, but
/// [`Unroll::appended`] still gives what was appended. Dropping it gives it up.
pub struct Unroll {
    bytes: Vec<u8>,
    /// `None` once it has finished or failed.
    reservation: Option<(Reservation, Arrival<'static>)>,
}

struct Reservation {
    manager: Manager,
    mode: Mode,
    block: u64,
    bytes: u64,
}

impl Store {
    /// Begins a block by reserving `spark.storage.unrollMemoryThreshold`. A block of bytes is
    /// off-heap; one that will be an object can be in either mode.
    pub fn unroll(&self, mode: Mode, block: u64, group: u64) -> Result<Unroll> {
        let arrival = Arrival::new(Cow::Owned(self.clone()), block, group)?;
        let manager = self.0.manager.clone();
        let threshold = manager.config().unroll_threshold;
        let mut reservation = Reservation { manager, mode, block, bytes: 0 };
        reservation.raise_to(threshold)?;
        Ok(Unroll { bytes: Vec::new(), reservation: Some((reservation, arrival)) })
    }
}

impl Unroll {
    /// Adds bytes to the block, reserving first. After an error they have not been added.
    pub fn append(&mut self, more: &[u8]) -> Result<()> {
        self.check_holds_bytes()?;
        let size = (self.bytes.len() + more.len()) as u64;
        self.step(|reservation, bytes| {
            reservation.keep_ahead_of(size)?;
            grow(bytes, reservation.bytes)?;
            bytes.extend_from_slice(more);
            Ok(())
        })
    }

    /// Says that the host's object has grown to about `size` bytes, and reserves ahead of that.
    pub fn reserve(&mut self, size: u64) -> Result<()> {
        self.step(|reservation, _| reservation.keep_ahead_of(size))
    }

    /// Stores the appended bytes. The reservation becomes their storage with no gap.
    pub fn finish(&mut self) -> Result<()> {
        self.check_holds_bytes()?;
        self.bytes.shrink_to_fit();
        self.store(self.bytes.len() as u64, |bytes| Contents::Bytes(std::mem::take(bytes)))
    }

    /// Stores the host's object, whose exact size may still need more memory.
    pub fn finish_object(&mut self, object: impl Any + Send + Sync, size: u64) -> Result<()> {
        if !self.bytes.is_empty() {
            let message = "an unroll that has bytes appended cannot finish as an object";
            return Err(Error::InvalidArgument(message.to_owned()));
        }
        self.store(size, |_| Contents::Object(Box::new(object)))
    }

    /// Everything appended so far. It is empty once the store has taken it.
    pub fn appended(&self) -> &[u8] {
        &self.bytes
    }

    /// Gives the unroll up, and hands back everything appended.
    pub fn into_appended(self) -> Vec<u8> {
        self.bytes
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
        action: impl FnOnce(&mut Reservation, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let (reservation, _) = self.reservation.as_mut().ok_or(Error::Closed("unroll"))?;
        action(reservation, &mut self.bytes).inspect_err(|_| self.reservation = None)
    }

    fn store(&mut self, size: u64, contents: impl FnOnce(&mut Vec<u8>) -> Contents) -> Result<()> {
        let (mut reservation, arrival) = self.reservation.take().ok_or(Error::Closed("unroll"))?;
        reservation.raise_to(size)?;
        // A closed store is found out while the caller can still have its bytes back.
        arrival.store.0.with_shelf(|_| ())?;
        let booking = reservation.into_storage(size)?;
        arrival.complete(contents(&mut self.bytes), booking)
    }
}

impl fmt::Debug for Unroll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unroll").field("appended", &self.bytes.len()).finish()
    }
}

impl Reservation {
    fn keep_ahead_of(&mut self, size: u64) -> Result<()> {
        if size < self.bytes {
            return Ok(());
        }
        let more = size as f64 * self.manager.config().unroll_growth - self.bytes as f64;
        self.raise_to(self.bytes.saturating_add(more as i64 as u64).max(size))
    }

    fn raise_to(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.bytes {
            self.manager.acquire_unroll(self.mode, self.block, bytes - self.bytes)?;
            self.bytes = bytes;
        }
        Ok(())
    }

    fn into_storage(mut self, bytes: u64) -> Result<Booking> {
        let reserved = std::mem::take(&mut self.bytes);
        self.manager.finish_unrolling(self.mode, reserved, bytes)?;
        Ok(Booking { manager: self.manager.clone(), mode: self.mode, bytes })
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
