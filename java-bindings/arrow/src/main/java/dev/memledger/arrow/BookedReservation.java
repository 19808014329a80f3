package dev.memledger.arrow;

import java.util.function.Supplier;
import org.apache.arrow.memory.AllocationReservation;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.OutOfMemoryException;
import org.apache.arrow.memory.util.CommonUtil;

/** A reservation that is booked as it grows, so that its buffer cannot be refused later. */
record BookedReservation(
    Booking booking, BufferAllocator allocator, AllocationReservation reservation)
    implements AllocationReservation {

  @Override
  public boolean add(long bytes) {
    long rounded = bytes < 0 ? 0 : CommonUtil.nextPowerOfTwo(bytes);
    return tryAdmit(rounded, () -> reservation.add(bytes));
  }

  @Override
  public boolean reserve(long bytes) {
    return tryAdmit(bytes, () -> reservation.reserve(bytes));
  }

  private boolean tryAdmit(long size, Supplier<Boolean> request) {
    try {
      return booking.admit(allocator, size, request);
    } catch (OutOfMemoryException refusal) {
      return false;
    }
  }

  @Override
  @SuppressWarnings("removal")
  public boolean add(int bytes) {
    return add((long) bytes);
  }

  @Override
  @SuppressWarnings("removal")
  public boolean reserve(int bytes) {
    return reserve((long) bytes);
  }

  @Override
  public ArrowBuf allocateBuffer() {
    return reservation.allocateBuffer();
  }

  @Override
  public int getSize() {
    return reservation.getSize();
  }

  @Override
  public long getSizeLong() {
    return reservation.getSizeLong();
  }

  @Override
  public boolean isUsed() {
    return reservation.isUsed();
  }

  @Override
  public boolean isClosed() {
    return reservation.isClosed();
  }

  @Override
  public void close() {
    reservation.close();
  }
}
