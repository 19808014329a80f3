package dev.memledger.spark;

import org.apache.spark.memory.MemoryMode;

/** Converts between Spark's memory modes and the ledger's. */
final class Modes {
  private Modes() {}

  static dev.memledger.MemoryMode ofLedger(MemoryMode mode) {
    return mode == MemoryMode.ON_HEAP
        ? dev.memledger.MemoryMode.ON_HEAP
        : dev.memledger.MemoryMode.OFF_HEAP;
  }

  static MemoryMode ofSpark(dev.memledger.MemoryMode mode) {
    return mode == dev.memledger.MemoryMode.ON_HEAP ? MemoryMode.ON_HEAP : MemoryMode.OFF_HEAP;
  }

  /** The heap is not measured, and what its pool leaves idle may hold what jobs never book. */
  static boolean isLent(MemoryMode mode) {
    return mode == MemoryMode.OFF_HEAP;
  }
}
