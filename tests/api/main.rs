//! The Rust API, as its users see it. "Scenario N" is a fault that users of similar memory
//! managers have met, cut down to a few calls.

mod background;
mod cancelling;
mod ceiling;
mod eviction;
mod explaining;
mod fast_path;
mod freeing;
mod grants;
mod lending;
mod limits;
mod loans;
mod manual;
mod overlapping;
mod pages;
mod peaks;
mod random_tasks;
mod releasing;
mod required;
mod serial_order;
mod settings;
mod spilling;
mod stalls;
mod storage_lock;
mod store;
mod store_listener;
mod store_overhead;
mod store_refusals;
mod support;
mod unroll;
mod waiting;
