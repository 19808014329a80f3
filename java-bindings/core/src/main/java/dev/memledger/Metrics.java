package dev.memledger;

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
    Pools offHeap) {

  /**
   * One mode's pools.
   *
   * @param storage the storage pool
   * @param execution the execution pool
   * @param overdraft forced bytes booked over the limit
   */
  public record Pools(PoolInfo storage, PoolInfo execution, long overdraft) {}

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

  /** Reads the array of {@link Native#metrics}: the components in order, flattened. */
  static Metrics of(long[] f) {
    return new Metrics(
        f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], poolsAt(f, 9), poolsAt(f, 16));
  }

  private static Pools poolsAt(long[] f, int at) {
    return new Pools(
        new PoolInfo(f[at], f[at + 1], f[at + 2]),
        new PoolInfo(f[at + 3], f[at + 4], f[at + 5]),
        f[at + 6]);
  }
}
