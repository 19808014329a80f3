//! A cache fills the pool; then a task asks for memory, and the cache gives some up.

use memledger::{Config, Manager, Mode};

const MIB: u64 = 1 << 20;

fn main() -> Result<(), memledger::Error> {
    let conf = "spark.memory.offHeap.enabled true\n\
                spark.memory.offHeap.size 64m\n";
    let (heap_bytes, cores, block, task) = (0, 4, 1, 1);
    let manager = Manager::new(Config::from_conf(conf, heap_bytes, cores)?);

    manager.set_evictor(|manager, eviction| {
        // A real cache frees its buffers here.
        Ok(manager.release_storage(eviction.mode, eviction.bytes)?)
    })?;
    manager.acquire_storage(Mode::OffHeap, block, 64 * MIB)?;
    let granted = manager.acquire_execution(Mode::OffHeap, task, 16 * MIB, None)?;
    let evicted = manager.metrics()?.counters.evicted_bytes;
    println!("granted {} MiB, evicted {} MiB", granted / MIB, evicted / MIB);

    manager.release_execution(Mode::OffHeap, task, granted)
}
