//! One test binary, because linking DataFusion takes longer than most of the tests do.

mod attached;
mod pool;
mod sorts;
mod sql;
mod waiting;

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use memledger::{Config, Manager};

const MIB: usize = 1 << 20;

fn off_heap(bytes: usize) -> Manager {
    let settings = [("spark.memory.offHeap.size", bytes.to_string())];
    Manager::new(Config::from_pairs(settings, 0, 1).unwrap())
}

fn fixed(name: &str, pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
    MemoryConsumer::new(name).register(pool)
}

fn spiller(name: &str, pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
    MemoryConsumer::new(name).with_can_spill(true).register(pool)
}

/// The two consumers of a sort's partition. The second holds a workspace of 10 bytes.
fn sort_and_merge(pool: &Arc<dyn MemoryPool>) -> (MemoryReservation, MemoryReservation) {
    let (sort, merge) = (spiller("ExternalSorter[0]", pool), fixed("ExternalSorterMerge[0]", pool));
    merge.grow(10);
    (sort, merge)
}

/// Grows in steps of 10 until it is refused.
fn fill(reservation: &MemoryReservation) -> usize {
    while reservation.try_grow(10).is_ok() {}
    reservation.size()
}

#[track_caller]
fn assert_refused(answer: Result<()>, words: &str) {
    match answer {
        Err(DataFusionError::ResourcesExhausted(why)) => assert!(why.contains(words), "{why}"),
        other => panic!("{other:?}"),
    }
}
