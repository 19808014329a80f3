//! The natives of `dev.memledger.Native`.
//!
//! Each takes the `JNIEnv`, the class, and then its Java arguments. A hot one tries the fast path
//! first, and touches neither the `JNIEnv` nor the handle table unless that fails.

mod boundary;
mod callbacks;
mod consumer;
mod env;
mod free;
mod load;
mod manager;
mod memory;
mod natives;
mod observe;
mod store;
mod vm;
mod waiting;

pub(super) use waiting::SharedRequest;
