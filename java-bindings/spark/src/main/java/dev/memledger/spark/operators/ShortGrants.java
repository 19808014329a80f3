package dev.memledger.spark.operators;

import dev.memledger.spark.operators.Operator.Places;
import java.lang.StackWalker.StackFrame;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.unsafe.map.BytesToBytesMap;

/**
 * What a short grant does to each {@link Operator}. That depends on where it asks, which the stack
 * tells.
 *
 * <p>Many survive it: the RDD collections spill, a Python UDF's queue goes to disk, and the
 * first-level aggregation map is done without. Nothing says what becomes of another project's
 * consumer.
 */
public final class ShortGrants {
  /** What becomes of a consumer that gets less than it needs. */
  public enum Effect {
    /** It spills, or does without. */
    SURVIVES,
    /** It may not survive, and counts on what Spark would have granted. */
    UNKNOWN,
    /** Its task fails. */
    DIES,
    /** Spilling itself does away with its need. */
    DIES_UNLESS_IT_SPILLS,
    /** It needs the bytes even after it has spilled itself. */
    SPILLS_THEN_DIES,
    /**
     * It spills when it may not grow, but counts on its share, and on getting back what it has just
     * released. Under Spark's sharing both seldom fail; lending would take them away.
     */
    DIES_OF_LOSING_GROUND
  }

  private static final String SQL = "org.apache.spark.sql.execution.";

  /** The frames between the plugin's and the operator's. */
  private static final Set<String> PLUMBING =
      Set.of(TaskMemoryManager.class.getName(), MemoryConsumer.class.getName());

  /** Enough to get from the deepest request of a map to the operator that owns the map. */
  private static final int CALLERS = 6;

  /** What the window's cache held at its last short grant. */
  private long windowCacheHeld;

  /** Creates one for a task and a mode. */
  public ShortGrants() {}

  /** Call this from inside the request of {@code asker}. */
  public Effect effectOn(MemoryConsumer asker) {
    return Operator.of(asker).map(operator -> effectOn(operator, asker)).orElse(Effect.UNKNOWN);
  }

  private Effect effectOn(Operator operator, MemoryConsumer asker) {
    return switch (operator) {
      case SQL_SORTER -> onSorter(Places.SQL_SORTER_GROWS);
      case SHUFFLE_SORTER -> onSorter(Places.SHUFFLE_SORTER_GROWS);
      case BYTES_MAP -> onBytesMap((BytesToBytesMap) asker);
      case LONG_MAP -> onLongMap();
      case WINDOW_CACHE -> onWindowCache(asker.getUsed());
      // Comet's sort releases a reserve and merges in the same bytes.
      case COMET -> Effect.DIES_OF_LOSING_GROUND;
      case AGGREGATION_BATCH, PYTHON_QUEUE, RDD_SORTER, RDD_MAP -> Effect.SURVIVES;
      case COMET_SHUFFLE, GLUTEN -> Effect.UNKNOWN;
    };
  }

  /** A sorter that has spilled needs no larger array, but still a page for its next record. */
  private static Effect onSorter(Place growsArray) {
    return growsArray.is(callers().get(0)) ? Effect.DIES_UNLESS_IT_SPILLS : Effect.SPILLS_THEN_DIES;
  }

  /**
   * Only an aggregation can go on without room for another key: it spills the map and starts anew.
   * But it does need the map's first array and first page, and the array in which it sorts the map.
   */
  private static Effect onBytesMap(BytesToBytesMap map) {
    Optional<StackFrame> owner =
        callers().stream()
            .filter(caller -> !caller.getClassName().startsWith(Operator.BYTES_MAP.className))
            .findFirst();
    if (owner.filter(Places.AGGREGATION::is).isPresent()) {
      return map.numValues() > 0 ? Effect.SURVIVES : Effect.SPILLS_THEN_DIES;
    }
    boolean ofSql = owner.filter(it -> it.getClassName().startsWith(SQL)).isPresent();
    return ofSql ? Effect.DIES : Effect.UNKNOWN;
  }

  /**
   * Up to Spark 4.1, a join on an integer key does without the dense form of its table, for which
   * it asks through a helper. Later it asks directly, and does not survive.
   */
  private static Effect onLongMap() {
    return Places.LONG_MAP_OPTIMIZES.is(callers().get(1)) ? Effect.SURVIVES : Effect.DIES;
  }

  /** The cache drops one block, if it has one, and asks once more. */
  private Effect onWindowCache(long held) {
    boolean lastTry = held == 0 || held < windowCacheHeld;
    windowCacheHeld = lastTry ? 0 : held;
    return lastTry ? Effect.DIES : Effect.SURVIVES;
  }

  /** Returns the frame that asked for memory, and its nearest callers. */
  private static List<StackFrame> callers() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames
                    .dropWhile(frame -> !PLUMBING.contains(frame.getClassName()))
                    .dropWhile(frame -> PLUMBING.contains(frame.getClassName()))
                    .limit(CALLERS)
                    .toList());
  }
}
