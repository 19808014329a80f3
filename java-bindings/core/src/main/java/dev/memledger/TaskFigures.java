package dev.memledger;

/**
 * How a task has fared in one mode. A task that was not opened with {@link MemoryManager#openTask}
 * loses these figures whenever it has neither bytes nor consumers.
 *
 * @param used what it holds, with its consumers
 * @param peak the most that it has held, to within 3% of the pools' total
 * @param need the most that it has held or asked to hold
 * @param borrowed the most that it has held above Spark's share
 * @param spilledBytes the bytes that its consumers' spillers have freed
 * @param waitNanos the time that its requests have waited
 * @param shortfalls its requests that got less than they asked for
 * @param requiredGrants its required grants, not counting those that fitted at once
 * @param consumerPeaks the sum of its consumers' exact peaks, closed consumers included
 * @param steppedAside whether it has been told to step aside
 * @param limit the limit that bound its latest shortfall, such as {@code task_share}, {@code
 *     task_limit}, {@code pool} or {@code protected_storage}; empty if it has had none
 */
public record TaskFigures(
    long used,
    long peak,
    long need,
    long borrowed,
    long spilledBytes,
    long waitNanos,
    long shortfalls,
    long requiredGrants,
    long consumerPeaks,
    boolean steppedAside,
    String limit) {

  /** How many numbers the library writes for one mode. */
  static final int NUMBERS = 10;

  /** Reads the components, in order, from index {@code at}. */
  static TaskFigures of(long[] n, int at, String limit) {
    return new TaskFigures(
        n[at],
        n[at + 1],
        n[at + 2],
        n[at + 3],
        n[at + 4],
        n[at + 5],
        n[at + 6],
        n[at + 7],
        n[at + 8],
        n[at + 9] != 0,
        limit);
  }
}
