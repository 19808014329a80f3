//! One test binary, because linking DataFusion takes longer than most of the tests do.

mod attached;
mod pool;
mod sql;

use memledger::{Config, Manager};

const MIB: usize = 1 << 20;

fn off_heap(bytes: usize) -> Manager {
    let settings = [("spark.memory.offHeap.size", bytes.to_string())];
    Manager::new(Config::from_pairs(settings, 0, 1).unwrap())
}
