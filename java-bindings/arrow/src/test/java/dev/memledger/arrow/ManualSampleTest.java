package dev.memledger.arrow;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dev.memledger.MemoryConsumer;
import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import java.util.Map;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.IntVector;
import org.junit.jupiter.api.Test;

class ManualSampleTest {
  @Test
  void aVectorCountsInItsTask() {
    Map<String, String> settings =
        Map.of("spark.memory.offHeap.enabled", "true", "spark.memory.offHeap.size", "64m");
    long taskId = 1;
    try (MemoryManager manager = MemoryManager.create(settings, 0, 4);
        MemoryConsumer consumer = manager.newConsumer(taskId, MemoryMode.OFF_HEAP, "arrow");
        BufferAllocator allocator = new MemledgerAllocator(consumer);
        IntVector ids = new IntVector("ids", allocator)) {
      ids.allocateNew(900);
      assertEquals(4096, allocator.getAllocatedMemory());
      assertEquals(4096, manager.getExecutionMemoryUsageForTask(taskId));
    }
  }
}
