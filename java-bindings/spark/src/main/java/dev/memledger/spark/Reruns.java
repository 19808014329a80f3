package dev.memledger.spark;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.OptionalLong;
import org.apache.spark.TaskContext;

/** Finds which tasks do again what an earlier one began. */
final class Reruns {
  /** Attempts that run again on another executor are never asked for, so the oldest are dropped. */
  private static final int KEPT = 1024;

  private record Partition(int stage, int index) {
    static Partition of(TaskContext task) {
      return new Partition(task.stageId(), task.partitionId());
    }
  }

  private final Map<Partition, Long> steppedAside = new LinkedHashMap<>();

  synchronized void steppedAside(TaskContext task) {
    steppedAside.put(Partition.of(task), task.taskAttemptId());
    if (steppedAside.size() > KEPT) {
      steppedAside.remove(steppedAside.keySet().iterator().next());
    }
  }

  /**
   * Empty for a first attempt. Otherwise the id of the attempt that stepped aside in this executor,
   * or the task's own if none did.
   */
  OptionalLong earlierAttempt(TaskContext task) {
    if (task.attemptNumber() == 0 && task.stageAttemptNumber() == 0) {
      return OptionalLong.empty();
    }
    synchronized (this) {
      Long earlier = steppedAside.remove(Partition.of(task));
      return OptionalLong.of(earlier != null ? earlier : task.taskAttemptId());
    }
  }
}
