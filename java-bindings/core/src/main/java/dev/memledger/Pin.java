package dev.memledger;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * A block being read. Until the pin is closed the block is not evicted, and its contents stay valid
 * and booked, whatever else is removed or closed. The garbage collector does not close a pin.
 *
 * <p>Reading outside the block throws {@link IndexOutOfBoundsException}, and reading after {@link
 * #close()} {@link IllegalStateException}. Only the two {@code unchecked} methods escape those
 * checks.
 */
public final class Pin implements AutoCloseable {
  private final BlockStore store;
  private final long handle;

  Pin(BlockStore store, long handle) {
    this.store = store;
    this.handle = handle;
  }

  /** Returns the bytes that are booked for the block. */
  public long size() {
    return Native.size(handle);
  }

  /** Returns the object given to {@link BlockStore#putObject}, or null for any other block. */
  public Object object() {
    try {
      return StoredObject.valueOf(Native.pinnedObject(handle));
    } finally {
      Reference.reachabilityFence(store); // It keeps the object.
    }
  }

  /**
   * Copies {@code length} bytes at {@code offset} into an array, starting at index {@code from}.
   */
  public void read(long offset, byte[] into, int from, int length) {
    Objects.checkFromIndexSize(from, length, into.length);
    Native.read(handle, offset, into, from, length);
  }

  /** Reads the eight bytes at {@code offset}, in the machine's byte order. */
  public long getLong(long offset) {
    return Native.readLong(handle, offset);
  }

  /** Returns a copy of the block's bytes. */
  public byte[] toByteArray() {
    byte[] copy = new byte[Math.toIntExact(size())];
    read(0, copy, 0, copy.length);
    return copy;
  }

  /**
   * Returns the address of the block's bytes. Using it after {@link #close()} can crash the JVM.
   */
  public long uncheckedAddress() {
    return Native.address(handle);
  }

  /**
   * Returns a read-only view of the block's bytes. Using it after {@link #close()} can crash the
   * JVM.
   */
  public ByteBuffer uncheckedBuffer() {
    return Native.buffer(handle).asReadOnlyBuffer();
  }

  /** Unpins the block. Closing it again does nothing. */
  @Override
  public void close() {
    Native.free(handle);
  }
}
