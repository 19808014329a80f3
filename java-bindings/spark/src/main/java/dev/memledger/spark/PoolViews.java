package dev.memledger.spark;

import dev.memledger.MemoryPool;
import java.util.List;
import org.apache.spark.memory.ExecutionMemoryPool;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.StorageMemoryPool;

/**
 * Pools that show the ledger's figures to the final methods of Spark's manager. Their own size
 * stays 0, so a request to the replaced manager fails its size check and books nothing unseen.
 */
final class PoolViews {
  private PoolViews() {}

  /** Returns the changes that make the pools of {@code holder} views of {@code source}. */
  static List<Runnable> replacements(MemoryManager holder, MemledgerMemoryManager source)
      throws NoSuchFieldException {
    return List.of(
        replacement(holder, "onHeapStorageMemoryPool", new Storage(source, MemoryMode.ON_HEAP)),
        replacement(holder, "offHeapStorageMemoryPool", new Storage(source, MemoryMode.OFF_HEAP)),
        replacement(holder, "onHeapExecutionMemoryPool", new Execution(source, MemoryMode.ON_HEAP)),
        replacement(
            holder, "offHeapExecutionMemoryPool", new Execution(source, MemoryMode.OFF_HEAP)));
  }

  private static Runnable replacement(MemoryManager holder, String name, Object view)
      throws NoSuchFieldException {
    SparkField<Object> field = SparkField.named(MemoryManager.class, name, Object.class);
    if (field.get(holder).getClass() != view.getClass().getSuperclass()) {
      throw new NoSuchFieldException(name + " is not Spark's own pool");
    }
    return () -> field.set(holder, view);
  }

  private static final class Storage extends StorageMemoryPool {
    private final MemledgerMemoryManager source;
    private final MemoryMode mode;

    Storage(MemledgerMemoryManager source, MemoryMode mode) {
      super(source, mode);
      this.source = source;
      this.mode = mode;
    }

    @Override
    public long memoryUsed() {
      return source.used(mode, MemoryPool.STORAGE);
    }

    @Override
    public void releaseMemory(long bytes) {
      source.releaseStorageMemory(bytes, mode);
    }

    @Override
    public void releaseAllMemory() {
      releaseMemory(memoryUsed());
    }
  }

  private static final class Execution extends ExecutionMemoryPool {
    private final MemledgerMemoryManager source;
    private final MemoryMode mode;

    Execution(MemledgerMemoryManager source, MemoryMode mode) {
      super(source, mode);
      this.source = source;
      this.mode = mode;
    }

    @Override
    public long memoryUsed() {
      return source.used(mode, MemoryPool.EXECUTION);
    }
  }
}
