package dev.memledger.spark;

import java.util.List;
import java.util.Set;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.TaskMemoryManager;

/** The private fields of {@link TaskMemoryManager} that the plugin uses. */
final class TaskFields {
  private final SparkField<?> consumers;

  // Null before Spark 4, which added these metrics.
  private final SparkField<Long> onHeapPeak;
  private final SparkField<Long> offHeapPeak;

  TaskFields() throws NoSuchFieldException {
    Class<?> owner = TaskMemoryManager.class;
    consumers = SparkField.named(owner, "consumers", Set.class);
    onHeapPeak = SparkField.find(owner, "peakOnHeapMemory", Long.class).orElse(null);
    offHeapPeak = SparkField.find(owner, "peakOffHeapMemory", Long.class).orElse(null);
  }

  /**
   * Returns the task's consumers without the plugin's. Without the task's monitor, it may throw
   * {@code ConcurrentModificationException}.
   */
  List<MemoryConsumer> sparkConsumers(TaskMemoryManager memory) {
    return ((Set<?>) consumers.get(memory))
        .stream()
            .map(MemoryConsumer.class::cast)
            .filter(consumer -> !(consumer instanceof PluginConsumer))
            .toList();
  }

  /** Spark's own peak misses what engines have booked straight into the ledger. */
  void raisePeak(TaskMemoryManager memory, MemoryMode mode, long bytes) {
    SparkField<Long> peak = mode == MemoryMode.ON_HEAP ? onHeapPeak : offHeapPeak;
    if (peak != null && peak.get(memory) < bytes) {
      peak.set(memory, bytes);
    }
  }
}
