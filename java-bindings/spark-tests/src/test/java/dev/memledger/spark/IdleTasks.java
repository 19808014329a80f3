package dev.memledger.spark;

import org.apache.spark.SparkEnv;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.MemoryMode;

/** Stands for tasks that hold a byte each: they lower Spark's share, and leave theirs unused. */
record IdleTasks(int count, MemoryMode mode) {
  private static final long FIRST_ID = -100;

  static IdleTasks start(int count, MemoryMode mode) {
    for (int i = 0; i < count; i++) {
      manager().acquireExecutionMemory(1, FIRST_ID - i, mode);
    }
    return new IdleTasks(count, mode);
  }

  void end() {
    for (int i = 0; i < count; i++) {
      manager().releaseAllExecutionMemoryForTask(FIRST_ID - i);
    }
  }

  private static MemoryManager manager() {
    return SparkEnv.get().memoryManager();
  }
}
