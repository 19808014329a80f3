//! Freeing a handle of any kind, for `close()` and the Cleaner.

use std::sync::Arc;

use super::boundary::{Static, guard};
use super::env::Env;
use super::natives::{Native, natives};
use super::recorder::SharedRecording;
use crate::ffi::handles::{self, Kind, is};
use crate::ffi::objects::{self, SharedUnroll};
use crate::ffi::pending::SharedRequest;
use crate::{Consumer, Manager, Page, Pin, Store};

fn remove<T: Kind>(handle: u64) -> crate::Result<()> {
    handles::remove::<T>(handle).map(drop)
}

extern "system" fn free(env: Env, _: Static, handle: u64) {
    guard(env, || {
        // Each fails only for a handle that is free already, and closing twice is allowed.
        let _ = match handle {
            _ if is::<Pin>(handle) => remove::<Pin>(handle),
            _ if is::<Arc<Page>>(handle) => remove::<Arc<Page>>(handle),
            _ if is::<Consumer>(handle) => objects::free_consumer(handle).map(drop),
            _ if is::<SharedUnroll>(handle) => remove::<SharedUnroll>(handle),
            _ if is::<Store>(handle) => objects::free_store(handle).map(drop),
            _ if is::<Manager>(handle) => objects::free_manager(handle).map(drop),
            _ if is::<SharedRecording>(handle) => remove::<SharedRecording>(handle),
            _ => remove::<SharedRequest>(handle),
        };
        Ok(())
    })
}

pub fn natives() -> Vec<Native> {
    natives![
        c"free" => free(_),
    ]
}
