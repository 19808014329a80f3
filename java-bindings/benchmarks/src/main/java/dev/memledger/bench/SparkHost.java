package dev.memledger.bench;

import static dev.memledger.bench.Workload.require;
import static org.apache.spark.memory.MemoryMode.OFF_HEAP;

import dev.memledger.spark.PluginManager;
import java.util.function.LongConsumer;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.memory.UnifiedMemoryManager;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.memory.MemoryStore;
import org.apache.spark.unsafe.memory.MemoryBlock;
import scala.Option;

/** Spark's own classes. */
record SparkHost(SparkConf conf, MemoryManager manager) implements Host {
  static SparkHost stock(long bytes) {
    SparkConf conf = conf(bytes);
    return new SparkHost(conf, UnifiedMemoryManager.apply(conf, CORES));
  }

  static SparkHost withPlugin(long bytes) {
    SparkHost stock = stock(bytes);
    return new SparkHost(stock.conf, PluginManager.replacing(stock.manager, stock.conf));
  }

  static SparkConf conf(long bytes) {
    return new SparkConf(false)
        .set("spark.testing.memory", Long.toString(HEAP))
        .set("spark.memory.offHeap.enabled", "true")
        .set("spark.memory.offHeap.size", Long.toString(bytes));
  }

  @Override
  public Task task(long id) {
    return new SparkTask(manager, id, new TaskMemoryManager(manager, id));
  }

  @Override
  public Holder storage() {
    return new Storage(manager, new RDDBlockId(0, 0));
  }

  @Override
  public void setEvictor(LongConsumer evictor) {
    manager.setMemoryStore(
        new MemoryStore(conf, null, null, manager, null) {
          @Override
          public long evictBlocksToFreeSpace(Option<BlockId> block, long bytes, MemoryMode mode) {
            evictor.accept(bytes);
            return bytes;
          }
        });
  }

  @Override
  public Blocks newStore(Runnable evicted) {
    return new SparkBlocks(conf, manager, evicted);
  }

  @Override
  public long storagePoolSize() {
    return manager.offHeapStorageMemoryPool().poolSize();
  }

  /** Reads the four figures that an executor polls. */
  @Override
  public long readMetrics() {
    manager.onHeapStorageMemoryUsed();
    manager.offHeapStorageMemoryUsed();
    return manager.onHeapExecutionMemoryUsed() + manager.offHeapExecutionMemoryUsed();
  }

  private record Storage(MemoryManager manager, BlockId block) implements Holder {
    @Override
    public long acquire(long bytes) {
      return manager.acquireStorageMemory(block, bytes, OFF_HEAP) ? bytes : 0;
    }

    @Override
    public void release(long bytes) {
      manager.releaseStorageMemory(bytes, OFF_HEAP);
    }
  }

  private record SparkTask(MemoryManager manager, long id, TaskMemoryManager memory)
      implements Task, Holder {
    @Override
    public Holder execution() {
      return this;
    }

    @Override
    public long acquire(long bytes) {
      return manager.acquireExecutionMemory(bytes, id, OFF_HEAP);
    }

    @Override
    public void release(long bytes) {
      manager.releaseExecutionMemory(bytes, id, OFF_HEAP);
    }

    @Override
    public Consumer consumer(Spill spill) {
      return new SparkConsumer(memory, spill);
    }

    @Override
    public long end() {
      return memory.cleanUpAllAllocatedMemory();
    }
  }

  private static final class SparkConsumer extends MemoryConsumer implements Consumer {
    private final Spill spill;

    SparkConsumer(TaskMemoryManager memory, Spill spill) {
      super(memory, OFF_HEAP);
      this.spill = spill;
    }

    @Override
    public long spill(long bytes, MemoryConsumer trigger) {
      return spill.spill(this, bytes);
    }

    @Override
    public long acquire(long bytes) {
      return acquireMemory(bytes);
    }

    @Override
    public void release(long bytes) {
      freeMemory(bytes);
    }

    @Override
    public void cyclePage(long bytes) {
      MemoryBlock page = taskMemoryManager.allocatePage(bytes, this);
      require(page.size() == bytes, "a whole page");
      taskMemoryManager.freePage(page, this);
    }

    /** Spark leaves a consumer to the collector. */
    @Override
    public void close() {}
  }
}
