//! The function table, for an engine that cannot link against the copy that its JVM has loaded.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::*;

/// The version of the function table that this header describes.
pub const MM_API_VERSION: u32 = 3;

// The struct `mm_api` and its one value, `API`, which build.rs writes from table.txt.
include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// Returns this copy's function table, which lasts as long as the process. Pass MM_API_VERSION.
/// Returns NULL, and sets mm_last_error, if this copy is older than that.
#[cfg_attr(feature = "exports", unsafe(no_mangle))]
pub extern "C" fn mm_get_api(version: u32) -> Option<&'static mm_api> {
    let status = boundary::guard(|| match version {
        1..=MM_API_VERSION => Ok(()),
        _ => Err(crate::ffi::convert::invalid(
            "version",
            version.into(),
            &format!("at least 1 and at most {MM_API_VERSION}"),
        )),
    });
    (status == MM_OK).then_some(&API)
}
