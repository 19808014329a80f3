//! Real queries over several times the pool's size.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use memledger::{Mode, Pool};
use memledger_datafusion::MemledgerPool;

use crate::{MIB, off_heap};

/// 400,000 distinct keys in rows of 32 bytes: 12 MiB.
pub const SORT: &str = "SELECT value * 7919 % 1000003 AS key, value, value * 2, value * 3 \
                        FROM range(400000) ORDER BY key";

/// 200,003 groups of 40 bytes: 7.6 MiB.
pub const AGGREGATION: &str = "SELECT value * 7919 % 200003 AS key, \
                               count(*), sum(value), min(value), max(value) \
                               FROM range(300000) GROUP BY key";

pub const POOL: usize = 2 * MIB;

/// The query's rows, and the bytes that it spilled.
async fn run(
    sql: &str,
    pool: Arc<dyn MemoryPool>,
    partitions: usize,
) -> Result<(RecordBatch, usize)> {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
    let config = SessionConfig::new()
        .with_target_partitions(partitions)
        .with_batch_size(1024)
        .with_sort_spill_reservation_bytes(64 << 10);
    let session = SessionContext::new_with_config_rt(config, runtime);
    let plan = session.sql(sql).await?.create_physical_plan().await?;
    let batches = collect(plan.clone(), session.task_ctx()).await?;
    let mut rows = concat_batches(&plan.schema(), &batches)?;
    if !sql.contains("ORDER BY") {
        rows = take_record_batch(&rows, &sort_to_indices(rows.column(0), None, None)?)?;
    }
    Ok((rows, spilled_bytes(&plan)))
}

fn spilled_bytes(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.spilled_bytes());
    own.unwrap_or(0) + plan.children().into_iter().map(spilled_bytes).sum::<usize>()
}

pub async fn assert_spills_and_agrees(sql: &str, pool: MemledgerPool, partitions: usize) {
    let (expected, _) = run(sql, Arc::new(UnboundedMemoryPool::default()), 1).await.unwrap();
    let (rows, spilled) = run(sql, Arc::new(pool), partitions).await.unwrap();
    assert!(expected.get_array_memory_size() > 3 * POOL);
    assert!(spilled > POOL, "{spilled} bytes were spilled");
    assert!(rows == expected, "the rows differ");
}

async fn assert_runs_in_a_small_ledger(sql: &str, partitions: usize) {
    let manager = off_heap(POOL);
    assert_spills_and_agrees(sql, MemledgerPool::new(&manager, 1), partitions).await;
    let execution = manager.pool_info(Mode::OffHeap, Pool::Execution).unwrap();
    assert!(execution.peak as usize > POOL / 4);
    assert_eq!(execution.used, 0);
}

#[tokio::test]
async fn a_sort_spills_and_leaves_nothing_booked() {
    assert_runs_in_a_small_ledger(SORT, 1).await;
}

#[tokio::test]
async fn an_aggregation_spills_and_leaves_nothing_booked() {
    assert_runs_in_a_small_ledger(AGGREGATION, 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_partition_of_a_sort_starves_the_others() {
    assert_runs_in_a_small_ledger(SORT, 4).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_partition_of_an_aggregation_starves_the_others() {
    assert_runs_in_a_small_ledger(AGGREGATION, 2).await;
}

#[tokio::test]
async fn a_sort_of_long_strings_completes_where_some_of_its_partitions_would_fit() {
    let sql = format!(
        "SELECT CAST(value * 7919 % 1000003 AS VARCHAR) || '{}' AS key FROM range(40000) ORDER BY key",
        "x".repeat(100)
    );
    let (expected, _) = run(&sql, Arc::new(UnboundedMemoryPool::default()), 1).await.unwrap();
    for mib in [8, 16] {
        let pool = MemledgerPool::with_size(mib * MIB).unwrap();
        let (rows, _) = run(&sql, Arc::new(pool), 4).await.unwrap();
        assert!(rows == expected, "the rows differ in {mib} MiB");
    }
}

#[tokio::test]
async fn a_query_that_cannot_spill_fails_with_the_ledgers_explanation() -> Result<()> {
    let pool = MemledgerPool::with_size(MIB)?;
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool));
    let session = SessionContext::new_with_config_rt(SessionConfig::new(), runtime.build_arc()?);

    let join = "SELECT * FROM range(400000) a CROSS JOIN range(400000) b";
    let error = session.sql(join).await?.collect().await.unwrap_err();
    let DataFusionError::ResourcesExhausted(why) = error.find_root() else {
        panic!("{error}");
    };
    assert!(why.contains("Largest holders:\n  consumer \"CrossJoinExec"), "{why}");
    Ok(())
}

#[tokio::test]
async fn a_cancelled_query_ends_even_if_its_only_consumer_spills_on_any_error() -> Result<()> {
    let pool = Arc::new(MemledgerPool::with_size(MIB)?);
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc()?;
    let config = SessionConfig::new().with_target_partitions(2);
    let session = SessionContext::new_with_config_rt(config, runtime);
    let repartitioned = session.sql("SELECT * FROM range(100000) WHERE value % 7 = 0").await?;

    pool.manager().unwrap().cancel_task(0).unwrap();
    let error = pool.until_cancelled(repartitioned.collect()).await.unwrap_err();
    assert!(error.to_string().contains("task 0 was cancelled"), "{error}");
    Ok(())
}
