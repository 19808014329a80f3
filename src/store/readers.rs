//! Reading without the store's lock.
//!
//! A read makes its block the newest, and if every read changed the shared order, two threads would
//! be no faster than one. So while nothing is put or removed, the store lends its index to each
//! reading thread. The thread finds blocks under a lock of its own, and writes their positions in a
//! log. Whoever changes the store first recalls the index and applies the logs.
//!
//! So every read counts before the next eviction, and one thread's reads count in their order, as
//! in Spark. Reads of different threads between two changes may count in another order.
//!
//! The store's lock is taken before a reader's, never after it.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Shared;
use super::block::{HeapOwner, not_bytes};
use super::index::Index;
use super::lru::Position;
use super::state::StoreState;
use crate::buffer::{HeldBytes, thread_number};
use crate::error::{Error, Result};
use crate::sync::Mutex;

/// One for each bit of `StoreState::lent_to`. More threads than this share them.
const READERS: usize = u32::BITS as usize;

/// The reads that are applied at once. With fewer, moving the order's cache lines from one
/// processor to the next would cost more than applying them.
const LOG_LENGTH: usize = 4096;

/// Lending and recalling cost as much as a few reads, so a store that keeps changing lends nothing.
const READS_BEFORE_LENDING: u32 = 8;

/// Copying this much takes about as long as holding the bytes and letting them go.
const SHORT_READ: usize = 1024;

pub(super) struct Readers {
    all: Box<[Padded]>,
    /// A hint that a full log is being applied. Others read on meanwhile, up to twice the length.
    applying: AtomicBool,
}

/// Some processors have cache lines of 128 bytes, and others fetch lines of 64 in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Padded(Mutex<Reader>);

#[derive(Default)]
struct Reader {
    index: Option<Arc<Index>>,
    found: Vec<Position>,
    misses: u64,
}

impl Reader {
    fn apply_log(&mut self, state: &mut StoreState) {
        state.hits += self.found.len() as u64;
        state.misses += std::mem::take(&mut self.misses);
        self.found.drain(..).for_each(|position| state.order.touch(&state.index, position));
    }
}

impl Readers {
    pub fn new() -> Readers {
        let all = (0..READERS).map(|_| Padded::default()).collect();
        Readers { all, applying: AtomicBool::new(false) }
    }

    #[inline]
    fn has_room(&self, log: &[Position]) -> bool {
        log.len() < LOG_LENGTH || log.len() < 2 * LOG_LENGTH && self.applying.load(Relaxed)
    }

    /// Takes the index back from every reader, and applies what they have read.
    #[inline]
    pub fn recall(&self, state: &mut StoreState) {
        state.reads_since_change = 0;
        if state.lent_to != 0 {
            self.recall_lent(state);
        }
    }

    #[inline(never)]
    fn recall_lent(&self, state: &mut StoreState) {
        while state.lent_to != 0 {
            let mut reader = self.all[state.lent_to.trailing_zeros() as usize].0.lock();
            reader.index = None;
            reader.apply_log(state);
            state.lent_to &= state.lent_to - 1;
        }
    }
}

impl Shared {
    /// Finds a block and makes it the newest. `read` runs under a lock, so it must be short.
    #[inline]
    pub(super) fn look_up<T>(
        &self,
        id: u64,
        read: impl FnOnce(&Index, Position) -> T,
    ) -> Result<Option<T>> {
        let number = thread_number() % READERS;
        let mut reader = self.readers.all[number].0.lock();
        if let Reader { index: Some(index), found, misses } = &mut *reader
            && self.readers.has_room(found)
        {
            let Some(position) = index.find(id) else {
                *misses += 1;
                return Ok(None);
            };
            found.push(position);
            return Ok(Some(read(index, position)));
        }
        drop(reader);
        self.with_state(|state| {
            self.find_locked(state, number, id).map(|position| read(&state.index, position))
        })
    }

    fn find_locked(&self, state: &mut StoreState, number: usize, id: u64) -> Option<Position> {
        if state.reads_since_change < READS_BEFORE_LENDING {
            state.reads_since_change += 1;
        } else {
            let mut reader = self.readers.all[number].0.lock();
            self.readers.applying.store(true, Relaxed);
            reader.apply_log(state);
            self.readers.applying.store(false, Relaxed);
            reader.index.get_or_insert_with(|| state.index.clone());
            state.lent_to |= 1 << number;
        }
        let found = state.index.find(id).inspect(|at| state.order.touch(&state.index, *at));
        *(if found.is_some() { &mut state.hits } else { &mut state.misses }) += 1;
        found
    }

    /// Passes up to `most` of a block's bytes from `offset` to `take`, with no lock held. Returns
    /// the block's whole size, and what `take` returned.
    ///
    /// It takes no pin. A pin would keep the block from an eviction and its storage from a
    /// replacement, which a read that came wholly before or after them would not.
    #[inline]
    pub(super) fn read_with<T>(
        &self,
        id: u64,
        offset: u64,
        most: usize,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<(u64, T)>> {
        enum Found<'a> {
            Copied(&'a [u8], usize),
            Held(HeldBytes<HeapOwner>),
            Object,
            TooShort(usize),
        }
        let mut room = [MaybeUninit::uninit(); SHORT_READ];
        let room = &mut room;
        let found = self.look_up(id, move |index, position| {
            let (room, bytes) = (room, &index.record(position).bytes);
            match part(bytes, offset, most) {
                _ if index.object(position).is_some() => Found::Object,
                Some(part) if part.len() <= SHORT_READ => {
                    Found::Copied(room[..part.len()].write_copy_of_slice(part), bytes.len())
                }
                Some(_) => Found::Held(bytes.hold()),
                None => Found::TooShort(bytes.len()),
            }
        })?;
        match found {
            None => Ok(None),
            Some(Found::Copied(part, size)) => Ok(Some((size as u64, take(part)))),
            Some(Found::Held(bytes)) => {
                Ok(part(&bytes, offset, most).map(|part| (bytes.len() as u64, take(part))))
            }
            Some(Found::Object) => Err(not_bytes(id)),
            Some(Found::TooShort(size)) => Err(Error::InvalidArgument(format!(
                "offset {offset} is past the end of block {id}, which has {size} bytes"
            ))),
        }
    }
}

#[inline]
fn part(bytes: &[u8], offset: u64, most: usize) -> Option<&[u8]> {
    let rest = bytes.get(usize::try_from(offset).ok()?..)?;
    Some(&rest[..most.min(rest.len())])
}
