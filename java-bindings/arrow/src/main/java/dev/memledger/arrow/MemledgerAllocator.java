package dev.memledger.arrow;

import dev.memledger.MemoryConsumer;
import java.util.Collection;
import org.apache.arrow.memory.AllocationListener;
import org.apache.arrow.memory.AllocationReservation;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.BufferManager;
import org.apache.arrow.memory.ForeignAllocation;
import org.apache.arrow.memory.OutOfMemoryException;
import org.apache.arrow.memory.RootAllocator;

/**
 * A root allocator that books {@link #getAllocatedMemory()}, its children's included, on one
 * consumer.
 *
 * <p>A buffer or a reservation is asked of the ledger first, and may evict, spill or wait as any
 * request of that consumer does. A refusal is an {@link OutOfMemoryException} with the ledger's
 * explanation. Memory that exists already, foreign or transferred, is booked even over the limit.
 */
public final class MemledgerAllocator extends RootAllocator {
  private final Booking booking;

  /**
   * Creates an allocator with no limit but the ledger's; {@link #setLimit} adds one.
   *
   * @param consumer an off-heap consumer or owner, which the caller closes after this allocator
   */
  public MemledgerAllocator(MemoryConsumer consumer) {
    this(new Booking(consumer));
  }

  private MemledgerAllocator(Booking booking) {
    super(booking, Long.MAX_VALUE);
    this.booking = booking;
    booking.follow(this::getAllocatedMemory);
  }

  @Override
  public ArrowBuf buffer(long size, BufferManager manager) {
    return booking.admitBuffer(this, size, () -> super.buffer(size, manager));
  }

  @Override
  public BufferAllocator newChildAllocator(
      String name, AllocationListener listener, long initReservation, long maxAllocation) {
    BufferAllocator child =
        booking.admitChild(
            this,
            initReservation,
            () -> super.newChildAllocator(name, listener, initReservation, maxAllocation));
    return new BookedChild(booking, this, child);
  }

  @Override
  public Collection<BufferAllocator> getChildAllocators() {
    return BookedChild.wrapAll(booking, this, super.getChildAllocators());
  }

  @Override
  public AllocationReservation newReservation() {
    return new BookedReservation(booking, this, super.newReservation());
  }

  @Override
  public ArrowBuf wrapForeignAllocation(ForeignAllocation allocation) {
    return booking.record(() -> super.wrapForeignAllocation(allocation));
  }

  @Override
  public boolean forceAllocate(long size) {
    return booking.force(Booking.STACK.getCallerClass(), () -> super.forceAllocate(size));
  }

  /** Every release in the tree that lowers the total ends here. */
  @Override
  public void releaseBytes(long size) {
    super.releaseBytes(size);
    booking.settle();
  }
}
