//! The boundaries with C and Java. They convert arguments and errors, keep the handles, and carry
//! callbacks across. They decide nothing about memory.

pub mod c;
mod convert;
mod fast;
mod handles;
mod hosted;
#[cfg(feature = "jni")]
mod jni;
mod objects;
#[cfg(feature = "jni")]
mod pending;
mod per_thread;
mod recent;
mod recorder;
mod slow;
