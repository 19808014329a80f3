package dev.memledger;

/** The two pools of a mode. */
public enum MemoryPool {
  // The ordinals are the C ABI's mm_pool.

  /** Cached blocks, and blocks being unrolled. */
  STORAGE,
  /** The working memory of tasks and owners. */
  EXECUTION
}
