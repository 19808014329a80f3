package dev.memledger.spark;

import dev.memledger.MemoryManager;
import dev.memledger.TaskCancelledException;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.TaskMemoryManager;

/** Lets one task's Spark consumers and its consumers in the ledger spill each other. */
final class SpillBridge {
  private final TaskContext task;
  private final TaskMemoryManager memory;
  private final MemoryManager ledger;
  private final SparkField<?> consumers;
  private final TaskMonitor monitor;
  private final Map<MemoryMode, Proxy> proxies = new EnumMap<>(MemoryMode.class);

  private SpillBridge(TaskContext task, MemoryManager ledger, SparkField<?> consumers) {
    this.task = task;
    this.memory = task.taskMemoryManager();
    this.ledger = ledger;
    this.consumers = consumers;
    this.monitor = new TaskMonitor(memory);
  }

  static SpillBridge open(TaskContext task, MemoryManager ledger, SparkField<?> consumers) {
    SpillBridge bridge = new SpillBridge(task, ledger, consumers);
    for (MemoryMode mode : MemoryMode.values()) {
      Proxy proxy = bridge.new Proxy(mode);
      bridge.proxies.put(mode, proxy);
      // Spark knows a consumer only after its first request.
      bridge.memory.acquireExecutionMemory(0, proxy);
    }
    return bridge;
  }

  TaskContext task() {
    return task;
  }

  /** Makes Spark's consumers release {@code bytes} if they can, from any thread. Books nothing. */
  void spillJvmConsumers(MemoryMode mode, long bytes) throws InterruptedException {
    // Consumers look for their task on the current thread, which may be a native one.
    TaskContext outer = TaskContext.get();
    TaskContext$.MODULE$.setTaskContext(task);
    try {
      monitor.runUnlessStuck(() -> SparkSpillLoop.run(jvmConsumers(), proxies.get(mode), bytes));
    } finally {
      TaskContext$.MODULE$.setTaskContext(outer);
    }
  }

  private List<MemoryConsumer> jvmConsumers() {
    return ((Set<?>) consumers.get(memory))
        .stream()
            .map(MemoryConsumer.class::cast)
            .filter(consumer -> !(consumer instanceof Proxy))
            .toList();
  }

  /** All of the task's consumers in the ledger, as one of Spark's. It books nothing itself. */
  private final class Proxy extends MemoryConsumer {
    Proxy(MemoryMode mode) {
      super(memory, mode);
    }

    @Override
    public long getUsed() {
      try {
        return ledger.getConsumerMemoryUsageForTask(
            task.taskAttemptId(), Modes.ofLedger(getMode()));
      } catch (IllegalStateException closed) {
        // Spark asks at the end of every task, also of one that outlived the ledger.
        return 0;
      }
    }

    @Override
    public long spill(long bytes, MemoryConsumer trigger) {
      try {
        return monitor.callHolding(
            () -> ledger.spillTask(task.taskAttemptId(), Modes.ofLedger(getMode()), bytes));
      } catch (TaskCancelledException e) {
        task.killTaskIfInterrupted();
        throw e;
      }
    }

    @Override
    public String toString() {
      return "memledger consumers";
    }
  }
}
