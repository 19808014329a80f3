package dev.memledger;

import java.lang.ref.Reference;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A cache of blocks in a manager's storage memory, as Spark's {@code MemoryStore}. It evicts the
 * least recently used blocks first, but never a pinned one, and never one in the group of the block
 * that needs the room. Group 0 is no group.
 *
 * @see MemoryManager#newStore(EvictionListener)
 */
public final class BlockStore implements AutoCloseable {
  /** Kept reachable, so that it is not freed under its store. */
  private final MemoryManager manager;

  private final Callback evicted;
  private final Set<StoredObject> objects = ConcurrentHashMap.newKeySet();
  private final long handle;
  private final Lifetime lifetime;

  BlockStore(MemoryManager manager, long managerHandle, EvictionListener listener) {
    this.manager = manager;
    this.evicted =
        listener == null ? null : (block, pin) -> listener.evicted(block, new Pin(this, pin));
    this.handle = Native.newStore(managerHandle, evicted);
    this.lifetime = new Lifetime(this, handle);
  }

  /**
   * Stores an off-heap copy of an array, and returns false if there is no room.
   *
   * @throws IllegalArgumentException if the block is already present
   */
  public boolean put(long blockId, long group, byte[] bytes) {
    return put(blockId, group, bytes, 0, bytes.length);
  }

  /**
   * As {@link #put(long, long, byte[])}, for {@code length} bytes starting at index {@code from}.
   */
  public boolean put(long blockId, long group, byte[] bytes, int from, int length) {
    Objects.checkFromIndexSize(from, length, bytes.length);
    try {
      return Native.put(handle, blockId, group, bytes, from, length);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Stores an object, booked as {@code size} bytes of a mode, and returns false if there is no
   * room.
   *
   * @throws IllegalArgumentException if the block is already present
   */
  public boolean putObject(long blockId, long group, Object value, long size, MemoryMode mode) {
    int modeCode = mode.ordinal();
    try {
      return Native.putObject(handle, blockId, group, keep(value), size, modeCode);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Begins a block whose size is not yet known, by reserving {@code
   * spark.storage.unrollMemoryThreshold}. Returns null if there is no room for that.
   *
   * @param mode off-heap for a block of bytes, either for an object
   * @throws IllegalArgumentException if the block is already present
   */
  public Unroll unroll(long blockId, long group, MemoryMode mode) {
    try {
      long unroll = Native.unroll(handle, blockId, group, mode.ordinal());
      return unroll == 0 ? null : new Unroll(this, unroll);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Returns a copy of a block's bytes and makes it the most recently used, or null if it is absent.
   * {@link #pin} reads without copying.
   *
   * @throws IllegalArgumentException if the block is an object
   */
  public byte[] get(long blockId) {
    try {
      return Native.get(handle, blockId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Returns a block's object and makes it the most recently used, or null if it is absent or is no
   * Java object. To keep it booked while it is read, {@link #pin} it instead.
   */
  public Object getObject(long blockId) {
    try {
      return StoredObject.valueOf(Native.getObject(handle, blockId));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Pins a block for reading and makes it the most recently used. Returns null if it is absent. */
  public Pin pin(long blockId) {
    try {
      long pin = Native.pin(handle, blockId);
      return pin == 0 ? null : new Pin(this, pin);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Tells whether a block is present, without counting that as a use. */
  public boolean contains(long blockId) {
    try {
      return Native.contains(handle, blockId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Removes a block and returns whether it was present. Its memory is released when its last pin
   * closes.
   */
  public boolean remove(long blockId) {
    try {
      return Native.remove(handle, blockId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Returns the {@code mm_handle} with which native code uses this store. From now on only {@link
   * #close()} frees it.
   */
  public long handle() {
    return lifetime.share();
  }

  /** Removes every block. Closing it again does nothing. */
  @Override
  public void close() {
    lifetime.end();
  }

  StoredObject keep(Object value) {
    return new StoredObject(value, objects);
  }
}
