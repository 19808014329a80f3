package dev.memledger.spark;

import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;

/** Spark's consumers look for their task on the current thread, which may not be the task's. */
final class TaskScope {
  private TaskScope() {}

  static void run(TaskContext task, Runnable action) {
    TaskContext outer = TaskContext.get();
    TaskContext$.MODULE$.setTaskContext(task);
    try {
      action.run();
    } finally {
      TaskContext$.MODULE$.setTaskContext(outer);
    }
  }
}
