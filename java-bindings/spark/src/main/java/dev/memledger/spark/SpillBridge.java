package dev.memledger.spark;

import dev.memledger.TaskCancelledException;
import dev.memledger.spark.operators.SpillSafety;
import java.time.Duration;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;

/** Lets one task's Spark consumers and its consumers in the ledger spill each other. */
final class SpillBridge {
  private final TaskContext task;
  private final OpenLedger ledger;
  private final Supplier<List<MemoryConsumer>> sparkConsumers;
  private final TaskMonitor monitor;
  private final Map<MemoryMode, Proxy> proxies = new EnumMap<>(MemoryMode.class);

  SpillBridge(
      TaskContext task,
      OpenLedger ledger,
      TaskMonitor monitor,
      Supplier<List<MemoryConsumer>> sparkConsumers) {
    this.task = task;
    this.ledger = ledger;
    this.sparkConsumers = sparkConsumers;
    this.monitor = monitor;
    for (MemoryMode mode : MemoryMode.values()) {
      proxies.put(mode, new Proxy(mode));
    }
    proxies.values().forEach(Proxy::register);
  }

  /** Makes Spark's consumers release {@code bytes} if they can, from any thread. Books nothing. */
  void spillSparkConsumers(MemoryMode mode, long bytes, Duration timeout)
      throws InterruptedException {
    if (!monitor.runIfSoleRequester(() -> spill(SpillSafety::fromItsOwnThread, mode, bytes))) {
      monitor.runUnlessBusy(() -> spill(SpillSafety::fromAnyThread, mode, bytes), timeout);
    }
  }

  private void spill(Predicate<MemoryConsumer> isSafe, MemoryMode mode, long bytes) {
    List<MemoryConsumer> safe = sparkConsumers.get().stream().filter(isSafe).toList();
    TaskScope.run(task, () -> SparkSpillLoop.run(safe, proxies.get(mode), bytes));
  }

  /** All of the task's consumers in the ledger, as one of Spark's. */
  private final class Proxy extends PluginConsumer {
    private final long taskId = task.taskAttemptId();

    Proxy(MemoryMode mode) {
      super(task.taskMemoryManager(), mode, "consumers");
    }

    @Override
    public long getUsed() {
      return ledger.get(
          open -> open.getConsumerMemoryUsageForTask(taskId, Modes.ofLedger(getMode())), 0L);
    }

    @Override
    public long spill(long bytes, MemoryConsumer trigger) {
      try {
        return monitor.runCallbacks(
            () -> ledger.get(open -> open.spillTask(taskId, Modes.ofLedger(getMode()), bytes), 0L));
      } catch (TaskCancelledException e) {
        task.killTaskIfInterrupted();
        throw e;
      }
    }
  }
}
