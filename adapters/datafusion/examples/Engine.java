import static dev.memledger.MemoryMode.OFF_HEAP;

import dev.memledger.MemoryManager;
import java.util.Map;

/** Fills a 4 MiB ledger with cached blocks, then lets engine.rs sort 6 MiB in it. */
public final class Engine {
  private Engine() {}

  private static native long sort(long functionTable, long manager, long taskId);

  public static void main(String[] args) {
    System.loadLibrary("engine");
    Map<String, String> settings =
        Map.of("spark.memory.offHeap.enabled", "true", "spark.memory.offHeap.size", "4m");
    long taskId = 7;

    try (MemoryManager manager = MemoryManager.create(settings, 0, 4)) {
      manager.setEvictor((mode, block, bytes) -> manager.releaseStorageMemory(bytes, mode));
      manager.acquireStorageMemory(1, 4 << 20, OFF_HEAP);

      long rows = sort(MemoryManager.functionTable(), manager.handle(), taskId);

      long evicted = manager.metrics().evictedBytes();
      long left = manager.getExecutionMemoryUsageForTask(taskId);
      System.out.println(rows + " rows, " + evicted + " bytes evicted, " + left + " left booked");
    }
  }
}
