//! The Rust API, as its users see it. "Scenario N" is a fault that users of similar memory
//! managers have met, cut down to a few calls.

mod eviction;
mod explaining;
mod fast_path;
mod grants;
mod limits;
mod manual;
mod pages;
mod releasing;
mod settings;
mod spilling;
mod storage_lock;
mod store;
mod support;
mod unroll;
mod waiting;
