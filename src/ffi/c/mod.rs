//! The C ABI. `include/memledger.h` is generated from this module, so its comments speak C.
//!
//! The four hottest functions make one try on the first line of their lease, which needs no stack
//! frame. If that fails, they jump to a function named `*_again`, which looks through all the lines
//! and then takes the lock. It is `extern "C"` too, or the jump would be a call.

#![allow(non_camel_case_types, reason = "these are the header's names")]
#![allow(
    clippy::missing_safety_doc,
    reason = "pointers must be valid, as each comment says in C's terms"
)]

mod api;
mod boundary;
mod callbacks;
mod consumer;
mod ending;
mod execution;
mod keeper;
mod manager;
mod observe;
mod process;
mod recorder;
mod storage;
mod store;
mod tasks;
mod texts;
mod types;
mod unroll;

pub use api::*;
pub use boundary::{mm_fail, mm_fail_with, mm_last_cause, mm_last_error};
pub use consumer::*;
pub use ending::*;
pub use execution::*;
pub use keeper::*;
pub use manager::*;
pub use observe::*;
pub use process::*;
pub use recorder::*;
pub use storage::*;
pub use store::*;
pub use tasks::*;
pub use types::*;
pub use unroll::*;
