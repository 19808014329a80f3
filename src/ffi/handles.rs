//! The process's one table of the objects that C and Java refer to.
//!
//! A handle is | 0 | this copy's tag: 10 | kind: 3 | scrambled id: 50 |. No id is used twice, so a
//! freed handle stays invalid for good. Scrambling makes valid handles sparse: one that is off by
//! a bit, or by one, is not its neighbour.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use foldhash::fast::FixedState;
use once_cell::sync::Lazy;

use crate::error::{Error, Result};
use crate::id::Id;
use crate::limits::MAX_HANDLES;
use crate::map::{self, Map};
use crate::sync::atomic::AtomicU64;
use crate::sync::{Mutex, static_array};
use crate::{Consumer, Manager, Page, Pin, Store, Unroll};

const ID_BITS: u32 = 50;
const ID_MASK: u64 = (1 << ID_BITS) - 1;
const TAG_SHIFT: u32 = ID_BITS + 3;
const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;
const UNSCRAMBLE: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

/// Tells this copy of the library from any other in the process. A thread key is a small number
/// that the C library gives out once, whoever asks.
static TAG: Lazy<u64> = Lazy::new(|| {
    let mut key = 0;
    // SAFETY: `key` is valid for writing. The key is never used, and on failure stays 0.
    unsafe { libc::pthread_key_create(&mut key, None) };
    (key as u64 % 1023 + 1) << TAG_SHIFT
});

/// A type that handles can refer to.
pub(super) trait Kind: Sized {
    const CODE: u64;
    fn wrap(self) -> Object;
    fn of(object: &Object) -> Option<&Self>;
    fn unwrap(object: Object) -> Option<Self>;
}

macro_rules! kinds {
    ($($(#[$cfg:meta])? $code:literal $name:literal $variant:ident($type:ty),)*) => {
        pub(super) enum Object {
            $($(#[$cfg])? $variant($type),)*
        }

        fn kind_name(code: u64) -> Option<&'static str> {
            match code {
                $($(#[$cfg])? $code => Some($name),)*
                _ => None,
            }
        }

        $($(#[$cfg])? impl Kind for $type {
            const CODE: u64 = $code;

            fn wrap(self) -> Object {
                Object::$variant(self)
            }

            fn of(object: &Object) -> Option<&Self> {
                let Object::$variant(value) = object else { return None };
                Some(value)
            }

            fn unwrap(object: Object) -> Option<Self> {
                let Object::$variant(value) = object else { return None };
                Some(value)
            }
        })*
    };
}

kinds! {
    1 "manager" Manager(Manager),
    2 "consumer" Consumer(Consumer),
    3 "store" Store(Store),
    4 "pin" Pin(Pin),
    5 "page" Page(Arc<Page>),
    6 "unroll" Unroll(Arc<parking_lot::Mutex<Unroll>>),
    #[cfg(feature = "jni")]
    7 "request" Request(super::pending::SharedRequest),
    #[cfg(feature = "jni")]
    0 "recording" Recording(Arc<parking_lot::Mutex<crate::recorder::Recording>>),
}

const SHARD_COUNT: usize = if cfg!(loom) { 1 } else { 64 };

#[repr(align(128))]
struct Shard {
    /// No object is dropped under this lock, because that may run the host's code.
    objects: Mutex<Map<Id, Object>>,
    len: AtomicUsize,
}

static_array! {
    SHARDS: [Shard; SHARD_COUNT] = Shard {
        objects: Mutex::new(Map::with_hasher(FixedState::with_seed(0))),
        len: AtomicUsize::new(0),
    }
}

#[repr(align(64))]
struct Removals(AtomicU64);

static_array! {
    /// How many handles each shard has lost, by kind. Only the holder of the shard's lock writes.
    REMOVALS: [Removals; SHARD_COUNT * 8] = Removals(AtomicU64::new(0))
}

/// A thread's ids come in batches, so its handles stay in a shard that others seldom use.
fn shard_index(id: Id) -> usize {
    (id.0.get() / Id::BATCH) as usize % SHARDS.len()
}

fn shard(id: Id) -> &'static Shard {
    &SHARDS[shard_index(id)]
}

fn removals_of<T: Kind>(id: Id) -> &'static AtomicU64 {
    &REMOVALS[shard_index(id) * 8 + T::CODE as usize].0
}

/// Stays current until a handle is freed: the one that it was taken for, or seldom another.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    removals: &'static AtomicU64,
    seen: u64,
}

impl Stamp {
    /// Take it before the look-up, so that a free which the look-up misses leaves it stale.
    pub fn of<T: Kind>(handle: u64) -> Result<Stamp> {
        let id = decode::<T>(handle).ok_or_else(|| invalid(handle, T::CODE))?;
        let removals = removals_of::<T>(id);
        Ok(Stamp { removals, seen: removals.load(Acquire) })
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.removals.load(Acquire) == self.seen
    }
}

/// The handle that the `T` with this id has, or would have. It is positive as a Java `long`.
pub(super) fn encode<T: Kind>(id: Id) -> u64 {
    *TAG | T::CODE << ID_BITS | id.0.get().wrapping_mul(SCRAMBLE) & ID_MASK
}

/// The id in a handle of this kind and this copy, live or not. It reads nothing but the tag.
#[inline]
pub(super) fn decode<T: Kind>(handle: u64) -> Option<Id> {
    let ours = handle & !ID_MASK == Lazy::get(&TAG)? | T::CODE << ID_BITS;
    NonZeroU64::new(handle.wrapping_mul(UNSCRAMBLE) & ID_MASK).filter(|_| ours).map(Id)
}

pub(super) fn is<T: Kind>(handle: u64) -> bool {
    decode::<T>(handle).is_some()
}

/// Gives `value` a handle. A manager's, consumer's or page's `id` is its own; others take a new one.
pub(super) fn insert<T: Kind>(id: Id, value: T) -> Result<u64> {
    Error::check_limit("the handles ever created", id.0.get(), ID_MASK)?;
    let shard = shard(id);
    // Some shard has its part of the limit before all together reach it. Until then, skip the sum.
    if shard.len.load(Relaxed) >= MAX_HANDLES / SHARD_COUNT {
        let live: usize = SHARDS.iter().map(|shard| shard.len.load(Relaxed)).sum();
        Error::check_limit("the live handles", live as u64 + 1, MAX_HANDLES as u64)?;
    }
    let mut objects = shard.objects.lock();
    objects.insert(id, value.wrap());
    shard.len.store(objects.len(), Relaxed);
    Ok(encode::<T>(id))
}

/// Runs `read` under the table's lock, so it should only copy or clone.
pub(super) fn with<T: Kind, R>(handle: u64, read: impl FnOnce(&T) -> R) -> Result<R> {
    let found = decode::<T>(handle)
        .and_then(|id| shard(id).objects.lock().get(&id).and_then(T::of).map(read));
    found.ok_or_else(|| invalid(handle, T::CODE))
}

/// A reference that stays good if the handle is freed meanwhile.
pub(super) fn get<T: Kind + Clone>(handle: u64) -> Result<T> {
    with(handle, T::clone)
}

/// Invalidates the handle. Of several threads that try, one gets the object.
pub(super) fn remove<T: Kind>(handle: u64) -> Result<T> {
    let removed = decode::<T>(handle).and_then(|id| {
        let shard = shard(id);
        let mut objects = shard.objects.lock();
        objects.get(&id).and_then(T::of)?;
        let object = map::remove(&mut objects, &id);
        let removals = removals_of::<T>(id);
        removals.store(removals.load(Relaxed) + 1, Release);
        shard.len.store(objects.len(), Relaxed);
        object
    });
    removed.and_then(T::unwrap).ok_or_else(|| invalid(handle, T::CODE))
}

#[cold]
fn invalid(handle: u64, wanted: u64) -> Error {
    let expected = kind_name(wanted).unwrap_or_default();
    let tag = handle >> TAG_SHIFT << TAG_SHIFT;
    let cause = match kind_name(handle >> ID_BITS & 7) {
        _ if handle == 0 => "0 is never a handle".to_owned(),
        Some(_) if tag == *TAG && handle >> ID_BITS & 7 == wanted => {
            "it is stale (it has been freed), or forged".to_owned()
        }
        Some(kind) if tag == *TAG => format!("it is of the wrong kind, that of a {kind}"),
        Some(_) if tag != 0 && handle >> 63 == 0 => {
            "it is forged, or comes from another copy of the library in this process. Call that \
             copy through its function table (mm_get_api)"
                .to_owned()
        }
        _ => "memledger never issued it".to_owned(),
    };
    Error::InvalidHandle(format!("handle {handle:#x} is not a live {expected}: {cause}"))
}
