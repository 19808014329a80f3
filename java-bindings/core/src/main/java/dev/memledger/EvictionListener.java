package dev.memledger;

/** Sees each block that a {@link BlockStore} evicts, before it goes. */
@FunctionalInterface
public interface EvictionListener {
  /**
   * Saves the block elsewhere, if it is worth keeping.
   *
   * @param block the block's contents; closed when this method returns
   * @throws Exception to keep the block in the store and fail the request
   */
  void evicted(long blockId, Pin block) throws Exception;
}
