//! The natives of `dev.memledger.Native`.
//!
//! Each takes the `JNIEnv`, the class, and then its Java arguments. A hot one tries the fast path
//! first, and touches neither the `JNIEnv` nor the handle table unless that fails.
//! A file lists its natives at its end.

mod boundary;
mod callbacks;
mod consumer;
mod env;
mod exit;
mod free;
mod load;
mod manager;
mod memory;
mod natives;
mod observe;
mod process;
mod recorder;
mod store;
mod tasks;
#[cfg(test)]
mod tests;
mod vm;
mod waiting;

/// Every method of `Native.java`.
fn all_natives() -> Vec<natives::Native> {
    let areas = [
        consumer::natives(),
        free::natives(),
        load::natives(),
        manager::natives(),
        memory::natives(),
        observe::natives(),
        recorder::natives(),
        process::natives(),
        store::natives(),
        tasks::natives(),
        waiting::natives(),
    ];
    areas.into_iter().flatten().collect()
}
