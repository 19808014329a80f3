//! A free that outwaits the callbacks, for a host that is about to destroy what they use.

use std::time::Duration;

use super::boundary::guard;
use super::types::*;
use crate::ffi::{handles, hosted, objects};
use crate::hook::await_ends;
use crate::{Consumer, Store};

/// Frees a manager, a consumer or a store as its own function does, and then waits until the
/// callbacks that it was given have returned on every thread, and their `drop` has run. The caller
/// must hold nothing that such a callback waits for, such as a lock of the host's.
///
/// It does not wait if it is called inside one of those callbacks. Nor does it if one of them is
/// waiting for the caller, in this function or at the storage lock.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_free_and_wait(owner: mm_handle) -> mm_status {
    guard(|| {
        let ends = if handles::is::<Consumer>(owner) {
            vec![objects::free_consumer(owner)?]
        } else if handles::is::<Store>(owner) {
            vec![objects::free_store(owner)?]
        } else {
            hosted::refuse_guest(owner, "free it")?;
            objects::free_manager(owner)?
        };
        await_ends(&ends, Duration::MAX);
        Ok(())
    })
}
