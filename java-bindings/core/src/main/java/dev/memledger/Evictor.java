package dev.memledger;

/** Drops cached blocks when a request needs their room. */
@FunctionalInterface
public interface Evictor {
  /**
   * Frees storage by calling {@link MemoryManager#releaseStorageMemory}. It runs on the thread that
   * asked, which may be a native one, and on several threads at once.
   *
   * @param blockId the block that needs the room, or 0 when execution does
   * @param bytes how much is needed; freeing less, or nothing, is allowed
   * @throws Exception to fail the request
   */
  void evict(MemoryMode mode, long blockId, long bytes) throws Exception;
}
