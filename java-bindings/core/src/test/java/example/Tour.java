package example;

import static dev.memledger.MemoryMode.OFF_HEAP;

import dev.memledger.BlockStore;
import dev.memledger.Grant;
import dev.memledger.MemoryConsumer;
import dev.memledger.MemoryManager;
import dev.memledger.MemoryRefusedException;
import dev.memledger.Page;
import dev.memledger.Pin;
import dev.memledger.Spiller;
import dev.memledger.Unroll;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** The samples of docs/java.md. LoadingTest runs them on the class path and the module path. */
public final class Tour {
  private Tour() {}

  public static void main(String[] args) throws InterruptedException {
    var settings = Map.of("spark.memory.offHeap.size", "64m");
    try (MemoryManager manager =
        MemoryManager.create(settings, /* heapBytes= */ 0, /* cores= */ 4)) {
      manager.setEvictor((mode, blockId, bytes) -> manager.releaseStorageMemory(bytes, mode));
      manager.acquireStorageMemory(/* blockId= */ 7, 64 << 20, OFF_HEAP);

      long granted = manager.acquireExecutionMemory(48 << 20, /* taskId= */ 1, OFF_HEAP);
      System.out.println("granted " + (granted >> 20) + " MiB"); // 32: half is protected storage
      manager.releaseExecutionMemory(granted, /* taskId= */ 1, OFF_HEAP);
    }

    try (MemoryManager manager = MemoryManager.create(settings, 0, 4)) {
      consumers(manager);
      blocks(manager);
    }
  }

  private static void consumers(MemoryManager manager) throws InterruptedException {
    Spiller toDisk = (self, bytes, trigger) -> self.freeMemory(self.getUsed());
    try (MemoryConsumer sort = manager.newConsumer(1, OFF_HEAP, "sort", toDisk);
        MemoryConsumer join = manager.newConsumer(1, OFF_HEAP, "join")) {
      sort.acquireMemory(40 << 20);
      join.acquireMemory(40 << 20, Grant.WHOLE); // spills "sort"
      try (Page page = join.allocatePage(4096)) {
        page.putLong(0, 42);
      }
      sort.acquireMemory(40 << 20, Grant.WHOLE, Duration.ofSeconds(5)); // "join" cannot spill
    } catch (MemoryRefusedException e) {
      System.out.println(e.getMessage());
    }
  }

  private static void blocks(MemoryManager manager) {
    Map<Long, byte[]> disk = new HashMap<>();
    try (BlockStore store = manager.newStore((id, block) -> disk.put(id, block.toByteArray()))) {
      store.put(/* blockId= */ 1, /* group= */ 0, new byte[] {1, 2, 3});
      try (Pin pin = store.pin(1)) {
        System.out.println("block 1 has " + pin.size() + " bytes");
      }

      try (Unroll unroll = store.unroll(/* blockId= */ 2, /* group= */ 0, OFF_HEAP)) {
        boolean stored = unroll != null && unroll.append(new byte[100]) && unroll.finish();
        System.out.println("block 2 stored: " + stored);
      }
    }
  }
}
