package dev.memledger.spark.operators;

import dev.memledger.spark.operators.Operator.Places;
import dev.memledger.spark.operators.Operator.Spills;
import java.util.stream.Stream;
import org.apache.spark.memory.MemoryConsumer;

/**
 * When one of Spark's consumers may be spilled for an engine. A consumer that is spilled halfway
 * through an update loses that update, and its job succeeds with a wrong result.
 */
public final class SpillSafety {
  private SpillSafety() {}

  /** Whether a thread other than its task's may spill {@code consumer}. */
  public static boolean fromAnyThread(MemoryConsumer consumer) {
    return spills(consumer) == Spills.FOR_ANY_THREAD;
  }

  /** Whether the calling thread, which is the one that uses {@code consumer}, may spill it now. */
  public static boolean fromItsOwnThread(MemoryConsumer consumer) {
    return spills(consumer) != Spills.BETWEEN_ROWS || !insideRddCollection();
  }

  /** A consumer that is not in the table may be an RDD collection under another name. */
  private static Spills spills(MemoryConsumer consumer) {
    return Operator.of(consumer).map(operator -> operator.spills).orElse(Spills.BETWEEN_ROWS);
  }

  private static boolean insideRddCollection() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames.anyMatch(
                    frame -> Stream.of(Places.RDD_COLLECTIONS).anyMatch(place -> place.is(frame))));
  }
}
