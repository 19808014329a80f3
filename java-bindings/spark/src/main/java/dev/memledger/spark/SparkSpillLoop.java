package dev.memledger.spark;

import java.io.IOException;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.memory.UnifiedMemoryManager;

/**
 * Spills Spark's consumers in Spark's order without acquiring anything.
 *
 * <p>Spark spills only inside a request, so the request goes to a throwaway {@link
 * TaskMemoryManager} whose only memory is what the spills free. The consumers still release and
 * acquire through their real one, whose books and peaks stay true.
 */
final class SparkSpillLoop extends UnifiedMemoryManager {
  private static final SparkConf NO_SETTINGS = new SparkConf(false);

  private long freed;

  private SparkSpillLoop() {
    super(NO_SETTINGS, 1, 0, 1);
  }

  static void run(List<MemoryConsumer> consumers, MemoryConsumer trigger, long bytes) {
    SparkSpillLoop loop = new SparkSpillLoop();
    TaskMemoryManager throwaway = new TaskMemoryManager(loop, 0);
    for (MemoryConsumer consumer : consumers) {
      throwaway.acquireExecutionMemory(0, loop.new Measured(throwaway, consumer));
    }
    throwaway.acquireExecutionMemory(bytes, trigger);
  }

  @Override
  public long acquireExecutionMemory(long bytes, long taskId, MemoryMode mode) {
    long granted = Math.min(bytes, freed);
    freed -= granted;
    return granted;
  }

  /** Reports what a consumer's spill really freed: it may acquire again, or miscount. */
  private final class Measured extends MemoryConsumer {
    private final MemoryConsumer consumer;

    Measured(TaskMemoryManager throwaway, MemoryConsumer consumer) {
      super(throwaway, consumer.getMode());
      this.consumer = consumer;
    }

    @Override
    public long getUsed() {
      return consumer.getUsed();
    }

    @Override
    public long spill(long bytes, MemoryConsumer trigger) throws IOException {
      long before = consumer.getUsed();
      consumer.spill(bytes, trigger);
      long released = Math.max(0, before - consumer.getUsed());
      freed += released;
      return released;
    }

    @Override
    public String toString() {
      return consumer.toString();
    }
  }
}
