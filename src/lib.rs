//! Apache Spark's memory manager as one ledger for a JVM and the native engines in its process.
//!
//! A [`Manager`] keeps the books: who may hold how many bytes, and who must give some up. Its
//! answers are Spark's, to the byte. A [`Consumer`] is a named holder that can be asked to spill.
//! A [`Store`] and a [`Page`] hold real memory on top of the books.
//!
//! ```
//! use memledger::{Config, Consumer, Error, Grant, Manager, Mode};
//!
//! let manager = Manager::new(Config::from_conf("spark.memory.offHeap.size 64m", 0, 4)?);
//! let join = Consumer::new(&manager, Mode::OffHeap, 1, "join")?;
//! join.acquire(48 << 20, Grant::Whole, None)?;
//!
//! let sort = Consumer::new(&manager, Mode::OffHeap, 1, "sort")?;
//! let Err(Error::Refused(why)) = sort.acquire(32 << 20, Grant::Whole, None) else {
//!     panic!("80 MiB do not fit");
//! };
//! assert_eq!(why.holders.largest[0].who.to_string(), r#"consumer "join" of task 1"#);
//! # Ok::<(), Error>(())
//! ```
//!
//! Every method may be called from any thread, and from inside any callback.

#![deny(unsafe_code)]

#[allow(unsafe_code, reason = "the page allocator")]
mod buffer;
mod callback;
mod config;
mod consumer;
mod error;
mod fast_path;
#[allow(unsafe_code, reason = "the boundaries")]
mod ffi;
mod hook;
mod id;
mod ledger;
pub mod limits;
mod manager;
mod map;
mod mode;
mod policy;
pub mod process;
pub mod recorder;
pub mod report;
#[cfg(all(test, not(loom)))]
mod simulator;
mod size;
mod store;
mod sync;
#[cfg(all(test, not(loom)))]
mod tests;
mod ticker;

pub use config::*;
pub use consumer::{Consumer, ConsumerRef, Page, Shortcut, Spill};
pub use error::{CallbackError, CallbackResult, Error, Result};
pub use ffi::c;
pub use id::Id;
pub use manager::{Eviction, Manager, Progress, Request, StorageLock, TaskSpill};
pub use mode::{Grant, Mode, Policy, Pool, Sharing, Trait};
pub use store::*;
