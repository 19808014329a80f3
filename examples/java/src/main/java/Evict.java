import static dev.memledger.MemoryMode.OFF_HEAP;

import dev.memledger.MemoryManager;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/** A cache fills the pool; then a task asks for memory, and the cache gives some up. */
public final class Evict {
  private static final long MIB = 1 << 20;

  private Evict() {}

  public static void main(String[] args) {
    Map<String, String> settings =
        Map.of("spark.memory.offHeap.enabled", "true", "spark.memory.offHeap.size", "64m");
    AtomicLong evicted = new AtomicLong();
    long task = 1;

    try (MemoryManager manager = MemoryManager.create(settings, /* heapBytes= */ 0, 4)) {
      manager.setEvictor(
          (mode, block, bytes) -> {
            evicted.addAndGet(bytes); // A real cache frees its buffers here.
            manager.releaseStorageMemory(bytes, mode);
          });
      manager.acquireStorageMemory(/* blockId= */ 1, 64 * MIB, OFF_HEAP);
      long granted = manager.acquireExecutionMemory(16 * MIB, task, OFF_HEAP);
      System.out.printf("granted %d MiB, evicted %d MiB%n", granted / MIB, evicted.get() / MIB);
      manager.releaseExecutionMemory(granted, task, OFF_HEAP);
    }
  }
}
