//! The process as its container sees it.

mod cgroup;
#[allow(unsafe_code, reason = "a boundary: it reads the JVM and calls the C library")]
mod host;
mod memory;
mod outside;
mod usage;
mod watch;

pub(crate) use host::page_size;
pub use memory::ProcessMemory;
pub(crate) use outside::Books;
pub(crate) use watch::{INTERVAL, Watch};

/// The number that follows `name` at the start of a line, in a file of the kernel's.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        words.next().filter(|word| *word == name).and(words.next()?.parse().ok())
    })
}
