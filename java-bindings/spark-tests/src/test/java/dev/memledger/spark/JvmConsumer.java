package dev.memledger.spark;

import java.io.IOException;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.TaskMemoryManager;

/** One of Spark's consumers, which frees all it holds for others and nothing for itself. */
class JvmConsumer extends MemoryConsumer {
  JvmConsumer(TaskMemoryManager memory, MemoryMode mode) {
    super(memory, mode);
  }

  JvmConsumer(TaskMemoryManager memory) {
    this(memory, MemoryMode.OFF_HEAP);
  }

  @Override
  public long spill(long bytes, MemoryConsumer trigger) throws IOException {
    return trigger == this ? 0 : freeAll();
  }

  long freeAll() {
    long held = getUsed();
    freeMemory(held);
    return held;
  }
}
