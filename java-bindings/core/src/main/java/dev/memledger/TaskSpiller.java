package dev.memledger;

/** Makes the host give up execution memory that a task holds outside any consumer. */
@FunctionalInterface
public interface TaskSpiller {
  /**
   * Frees memory by calling {@link MemoryManager#releaseExecutionMemory}. It must book nothing and
   * not wait for memory: the ledger measures what was freed, and asks again while that helps.
   *
   * @throws Exception to fail the request
   */
  void spill(long taskId, MemoryMode mode, long bytes) throws Exception;
}
