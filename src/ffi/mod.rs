//! The boundaries: argument conversion and nothing else.

pub mod c;
mod convert;
mod fast;
mod handles;
#[cfg(feature = "jni")]
mod jni;
mod objects;
mod recent;
