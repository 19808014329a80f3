package dev.memledger.spark;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import dev.memledger.TaskReport;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.SparkOutOfMemoryError;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.util.TaskFailureListener;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Follows Spark's tasks from their start to their end, and tells the ledger of their kills. */
final class RunningTasks {
  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);

  private final MemoryManager ledger;
  private final SparkField<?> consumers;
  private final Map<Long, SpillBridge> running = new ConcurrentHashMap<>();

  RunningTasks(MemoryManager ledger) throws NoSuchFieldException {
    this.ledger = ledger;
    this.consumers = SparkField.named(TaskMemoryManager.class, "consumers", Set.class);
  }

  void start(TaskContext task) {
    running.put(task.taskAttemptId(), SpillBridge.open(task, ledger, consumers));
    TaskFailureListener explainer = this::explain;
    task.addTaskFailureListener(explainer);
  }

  /** Ends a task in the ledger and returns what it still held, which Spark reports as a leak. */
  long end(long taskId) {
    running.remove(taskId);
    // Spark's own report cannot name the ledger's consumers.
    boolean consumersLeak =
        ledger.getConsumerMemoryUsageForTask(taskId, MemoryMode.ON_HEAP) > 0
            || ledger.getConsumerMemoryUsageForTask(taskId, MemoryMode.OFF_HEAP) > 0;
    if (!consumersLeak) {
      return ledger.releaseAllExecutionMemoryForTask(taskId);
    }
    TaskReport report = ledger.endTask(taskId);
    LOG.warn("{}", report.text());
    return report.freedBytes();
  }

  /** Spark 3 has no hook for a kill, and interrupts the task only if its job asked for that. */
  void cancelKilled() {
    running.forEach(
        (taskId, bridge) -> {
          if (bridge.task().isInterrupted()) {
            // Atomic with the removal: the ledger would keep a cancellation that follows the end.
            running.computeIfPresent(
                taskId,
                (id, present) -> {
                  ledger.cancelTask(id);
                  return present;
                });
          }
        });
  }

  Optional<String> killReason(long taskId) {
    return Optional.ofNullable(running.get(taskId))
        .map(bridge -> bridge.task().getKillReason())
        .filter(reason -> reason.isDefined())
        .map(reason -> reason.get());
  }

  void spillJvmConsumers(long taskId, MemoryMode mode, long bytes) throws InterruptedException {
    SpillBridge bridge = running.get(taskId);
    if (bridge != null) {
      bridge.spillJvmConsumers(Modes.ofSpark(mode), bytes);
    }
  }

  /** Spark's error names only whoever asked last. */
  private void explain(TaskContext task, Throwable failure) {
    if (failure instanceof SparkOutOfMemoryError) {
      MemoryMode mode = Modes.ofLedger(task.taskMemoryManager().getTungstenMemoryMode());
      LOG.warn("{}", ledger.explainTask(task.taskAttemptId(), mode));
    }
  }
}
