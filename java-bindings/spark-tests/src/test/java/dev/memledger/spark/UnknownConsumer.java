package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;

import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;

/** A consumer that the plugin does not know, and that gives up at its first short grant. */
final class UnknownConsumer {
  private UnknownConsumer() {}

  /** Books in steps, in a job of its own. Returns how many MiB it had in the end. */
  static long book(JavaSparkContext spark, long mebibytes, long step) {
    return Sparks.inTask(spark, task -> book(task, mebibytes, step));
  }

  static long book(TaskContext task, long mebibytes, long step) {
    JvmConsumer engine = new JvmConsumer(task.taskMemoryManager());
    boolean refused = false;
    while (!refused && engine.getUsed() < mebibytes * MIB) {
      refused = engine.acquireMemory(step * MIB) < step * MIB;
    }
    return engine.freeAll() / MIB;
  }
}
