package dev.memledger.spark.operators;

import dev.memledger.spark.operators.Operator.Places;
import dev.memledger.spark.operators.Operator.Spills;
import java.lang.StackWalker.StackFrame;
import java.util.Optional;
import org.apache.spark.memory.MemoryConsumer;

/**
 * What one of Spark's consumers is, for the report.
 *
 * @param name in the words of a user who reads a query plan
 * @param canSpill whether it can go to disk
 */
public record OperatorKind(String name, boolean canSpill) {
  /** A table of a join or of an aggregation, before it is known which. */
  public static final OperatorKind HASH_TABLE = of(Operator.BYTES_MAP);

  /** Enough to get from the plugin, through the task's manager and the map, to the map's user. */
  private static final int FRAMES = 24;

  /**
   * Names a consumer by its class. Joins and aggregations use the same class of table, so for that
   * the answer is {@code tableUser}, if it is known.
   */
  public static OperatorKind of(MemoryConsumer consumer, Optional<OperatorKind> tableUser) {
    String className = consumer.getClass().getName();
    OperatorKind kind =
        Operator.of(consumer)
            .map(OperatorKind::of)
            .orElse(new OperatorKind(className.substring(className.lastIndexOf('.') + 1), true));
    return kind.equals(HASH_TABLE) ? tableUser.orElse(kind) : kind;
  }

  /** Returns the operator whose hash table is asking for memory on this thread, if one is. */
  public static Optional<OperatorKind> tableUserOnStack() {
    return StackWalker.getInstance()
        .walk(frames -> frames.limit(FRAMES).flatMap(it -> tableUser(it).stream()).findFirst());
  }

  private static Optional<OperatorKind> tableUser(StackFrame frame) {
    if (Places.JOIN.is(frame)) {
      return Optional.of(of(Operator.LONG_MAP));
    }
    return Places.AGGREGATION.is(frame)
        ? Optional.of(of(Operator.AGGREGATION_BATCH))
        : Optional.empty();
  }

  private static OperatorKind of(Operator operator) {
    return new OperatorKind(operator.title, operator.spills != Spills.NEVER);
  }
}
