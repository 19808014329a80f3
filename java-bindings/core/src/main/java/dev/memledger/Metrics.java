package dev.memledger;

import java.util.Arrays;

/**
 * A manager's counters since its creation, and its pools now.
 *
 * @param waits requests that had to wait
 * @param waitNanos the time that they waited
 * @param evictions calls of the evictor
 * @param evictedBytes the storage that those freed
 * @param spills calls of spill callbacks
 * @param spilledBytes the execution memory that those freed
 * @param shortGrants requests granted less than they asked
 * @param refusals requests refused
 * @param timeOuts requests that reached their deadline
 * @param onHeap the on-heap pools
 * @param offHeap the off-heap pools
 * @param counters every counter by name, also those that are no component here
 */
public record Metrics(
    long waits,
    long waitNanos,
    long evictions,
    long evictedBytes,
    long spills,
    long spilledBytes,
    long shortGrants,
    long refusals,
    long timeOuts,
    Pools onHeap,
    Pools offHeap,
    Counters counters) {

  /** How many numbers the library writes for one mode's pools. */
  private static final int POOL_NUMBERS = 7;

  /**
   * One mode's pools.
   *
   * @param storage the storage pool
   * @param execution the execution pool
   * @param overdraft forced bytes booked over the limit
   */
  public record Pools(PoolInfo storage, PoolInfo execution, long overdraft) {}

  /**
   * Returns one counter, such as {@code step_asides} or {@code required_grants}.
   *
   * @throws IllegalArgumentException if there is none of this name
   */
  public long counter(String name) {
    return counters.get(name);
  }

  /** Returns one pool's figures. */
  public PoolInfo pool(MemoryMode mode, MemoryPool pool) {
    return switch (pool) {
      case STORAGE -> pools(mode).storage();
      case EXECUTION -> pools(mode).execution();
    };
  }

  /** Returns the forced bytes that are booked over a mode's limit. */
  public long overdraft(MemoryMode mode) {
    return pools(mode).overdraft();
  }

  private Pools pools(MemoryMode mode) {
    return switch (mode) {
      case ON_HEAP -> onHeap;
      case OFF_HEAP -> offHeap;
    };
  }

  /** Reads the array of {@link Native#metrics}: both modes' pools, and then the counters. */
  static Metrics of(long[] numbers) {
    Counters counters = new Counters(Arrays.copyOfRange(numbers, 2 * POOL_NUMBERS, numbers.length));
    return new Metrics(
        counters.get("waits"),
        counters.get("wait_nanos"),
        counters.get("evictions"),
        counters.get("evicted_bytes"),
        counters.get("spills"),
        counters.get("spilled_bytes"),
        counters.get("short_grants"),
        counters.get("refusals"),
        counters.get("time_outs"),
        poolsAt(numbers, 0),
        poolsAt(numbers, POOL_NUMBERS),
        counters);
  }

  private static Pools poolsAt(long[] f, int at) {
    return new Pools(
        new PoolInfo(f[at], f[at + 1], f[at + 2]),
        new PoolInfo(f[at + 3], f[at + 4], f[at + 5]),
        f[at + 6]);
  }
}
