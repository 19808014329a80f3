//! Named consumers and their pages.

mod consumer;
mod page;

pub use consumer::{Consumer, ConsumerRef, Spill};
pub use page::Page;
