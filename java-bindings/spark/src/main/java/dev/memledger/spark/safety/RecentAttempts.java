package dev.memledger.spark.safety;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;

/**
 * A value for each of the stage attempts that were asked about last.
 *
 * @param <V> the value
 */
public final class RecentAttempts<V> {
  /** Far more stages than run at once. A forgotten one only costs another question. */
  private static final int KEPT = 1024;

  private final Map<StageAttempt, V> values = new LinkedHashMap<>(16, 0.75f, true);
  private final Function<StageAttempt, V> first;

  /** {@code first} gives the value of an attempt that is new. */
  public RecentAttempts(Function<StageAttempt, V> first) {
    this.first = first;
  }

  /** Returns the attempt's value. */
  public synchronized V get(StageAttempt attempt) {
    V value = values.computeIfAbsent(attempt, first);
    if (values.size() > KEPT) {
      values.remove(values.keySet().iterator().next());
    }
    return value;
  }
}
