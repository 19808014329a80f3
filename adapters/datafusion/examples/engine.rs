//! A native engine that runs a query for `Engine.java`, in the JVM's ledger, as Comet would.

use std::ffi::c_void;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use memledger_datafusion::MemledgerPool;

/// Returns the number of rows, or -1 after printing why there are none.
///
/// # Safety
///
/// `table` is what Java's `MemoryManager.functionTable()` returned.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Java_Engine_sort(
    _env: *mut c_void,
    _class: *mut c_void,
    table: i64,
    manager: i64,
    task: i64,
) -> i64 {
    // SAFETY: Java passes MemoryManager.functionTable().
    let pool = unsafe { MemledgerPool::attach(table as *const c_void, manager as u64, task) };
    pool.and_then(sort).unwrap_or_else(|error| {
        eprintln!("{error}");
        -1
    })
}

#[tokio::main]
async fn sort(pool: MemledgerPool) -> Result<i64> {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool));
    let config = SessionConfig::new()
        .with_target_partitions(1)
        .with_batch_size(1024)
        .with_sort_spill_reservation_bytes(64 << 10);
    let session = SessionContext::new_with_config_rt(config, runtime.build_arc()?);

    let query = "SELECT value * 7919 % 1000003 AS key, value FROM range(400000) ORDER BY key";
    let batches = session.sql(query).await?.collect().await?;
    Ok(batches.iter().map(|batch| batch.num_rows() as i64).sum())
}
