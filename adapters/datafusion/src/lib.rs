//! A DataFusion [`MemoryPool`](datafusion_execution::memory_pool::MemoryPool) that keeps its books
//! in memledger, in this process's own [`Manager`](memledger::Manager) or in a JVM's.
//!
//! ```
//! use std::sync::Arc;
//!
//! use datafusion_execution::runtime_env::RuntimeEnvBuilder;
//! use memledger_datafusion::MemledgerPool;
//!
//! let pool = MemledgerPool::with_size(64 << 20)?;
//! let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).build()?;
//! # Ok::<(), datafusion_common::DataFusionError>(())
//! ```

#![deny(unsafe_code)]

mod blocking;
mod denial;
mod ledger;
mod member;
mod pool;
mod registry;
mod sorts;
#[allow(unsafe_code, reason = "the boundary")]
mod table;
mod waiting;

pub use memledger;
pub use pool::MemledgerPool;
