package dev.memledger;

/** Where memory lives. Each mode has its own pools. */
public enum MemoryMode {
  // The ordinals are the C ABI's mm_mode.

  /** The JVM's heap. */
  ON_HEAP,
  /** Native memory. */
  OFF_HEAP
}
