package dev.memledger;

import java.lang.ref.Reference;
import java.util.Objects;

/**
 * A block of unknown size on its way into a {@link BlockStore}, with memory reserved in growing
 * steps. One thread at a time may use it.
 *
 * <p>When a method returns false, memory has run out: nothing stays booked and the block cannot be
 * finished, but what was appended can be read until {@link #close()}.
 */
public final class Unroll implements AutoCloseable {
  /** Kept reachable, so that it is not freed under its unroll. */
  private final BlockStore store;

  private final long handle;
  private final Lifetime lifetime;

  Unroll(BlockStore store, long handle) {
    this.store = store;
    this.handle = handle;
    this.lifetime = new Lifetime(this, handle);
  }

  /** Adds bytes to the block, or adds none of them and returns false. */
  public boolean append(byte[] bytes) {
    return append(bytes, 0, bytes.length);
  }

  /** As {@link #append(byte[])}, for {@code length} bytes starting at index {@code from}. */
  public boolean append(byte[] bytes, int from, int length) {
    Objects.checkFromIndexSize(from, length, bytes.length);
    try {
      return Native.append(handle, bytes, from, length);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Stores the appended bytes. The reservation becomes their storage with no gap. */
  public boolean finish() {
    try {
      return Native.finish(handle);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Says that the object being built has grown to about {@code size}, and reserves ahead of that.
   */
  public boolean reserve(long size) {
    try {
      return Native.reserve(handle, size);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Stores the object that was built, whose exact size may still need more memory. */
  public boolean finishObject(Object value, long size) {
    try {
      return Native.finishObject(handle, store.keep(value), size);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns how many bytes have been appended, or 0 once the store has taken them. */
  public long size() {
    try {
      return Native.size(handle);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Copies {@code length} appended bytes at {@code offset} into an array, starting at index {@code
   * from}.
   */
  public void read(long offset, byte[] into, int from, int length) {
    Objects.checkFromIndexSize(from, length, into.length);
    try {
      Native.read(handle, offset, into, from, length);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Gives the block up unless it is finished. Closing it again does nothing. */
  @Override
  public void close() {
    lifetime.end();
  }
}
