package dev.memledger.arrow;

import java.util.Collection;
import org.apache.arrow.memory.AllocationListener;
import org.apache.arrow.memory.AllocationReservation;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.BufferManager;
import org.apache.arrow.memory.ForeignAllocation;
import org.apache.arrow.memory.rounding.RoundingPolicy;

/**
 * A child allocator whose requests go through the ledger. Arrow's own child class cannot be
 * extended, and it raises its root's count through private calls.
 */
record BookedChild(Booking booking, BufferAllocator parent, BufferAllocator child)
    implements BufferAllocator {

  static Collection<BufferAllocator> wrapAll(
      Booking booking, BufferAllocator parent, Collection<BufferAllocator> children) {
    return children.stream()
        .<BufferAllocator>map(c -> new BookedChild(booking, parent, c))
        .toList();
  }

  @Override
  public ArrowBuf buffer(long size) {
    return buffer(size, null);
  }

  @Override
  public ArrowBuf buffer(long size, BufferManager manager) {
    return booking.admitBuffer(child, size, () -> child.buffer(size, manager));
  }

  @Override
  public BufferAllocator newChildAllocator(String name, long initReservation, long maxAllocation) {
    return newChildAllocator(name, getListener(), initReservation, maxAllocation);
  }

  @Override
  public BufferAllocator newChildAllocator(
      String name, AllocationListener listener, long initReservation, long maxAllocation) {
    BufferAllocator grandchild =
        booking.admitChild(
            child,
            initReservation,
            () -> child.newChildAllocator(name, listener, initReservation, maxAllocation));
    return new BookedChild(booking, this, grandchild);
  }

  @Override
  public Collection<BufferAllocator> getChildAllocators() {
    return wrapAll(booking, this, child.getChildAllocators());
  }

  @Override
  public BufferAllocator getParentAllocator() {
    return parent;
  }

  @Override
  public AllocationReservation newReservation() {
    return new BookedReservation(booking, child, child.newReservation());
  }

  @Override
  public ArrowBuf wrapForeignAllocation(ForeignAllocation allocation) {
    return booking.record(() -> child.wrapForeignAllocation(allocation));
  }

  @Override
  public boolean forceAllocate(long size) {
    return booking.force(Booking.STACK.getCallerClass(), () -> child.forceAllocate(size));
  }

  @Override
  public void releaseBytes(long size) {
    child.releaseBytes(size);
    // A transfer out of the initial reservation raises the total and never reaches the root.
    booking.settle();
  }

  @Override
  public void close() {
    child.close();
  }

  @Override
  public BufferAllocator getRoot() {
    return child.getRoot();
  }

  @Override
  public long getAllocatedMemory() {
    return child.getAllocatedMemory();
  }

  @Override
  public long getLimit() {
    return child.getLimit();
  }

  @Override
  public void setLimit(long limit) {
    child.setLimit(limit);
  }

  @Override
  public long getInitReservation() {
    return child.getInitReservation();
  }

  @Override
  public long getPeakMemoryAllocation() {
    return child.getPeakMemoryAllocation();
  }

  @Override
  public long getHeadroom() {
    return child.getHeadroom();
  }

  @Override
  public boolean isOverLimit() {
    return child.isOverLimit();
  }

  @Override
  public AllocationListener getListener() {
    return child.getListener();
  }

  @Override
  public RoundingPolicy getRoundingPolicy() {
    return child.getRoundingPolicy();
  }

  @Override
  public ArrowBuf getEmpty() {
    return child.getEmpty();
  }

  @Override
  public String getName() {
    return child.getName();
  }

  @Override
  public void assertOpen() {
    child.assertOpen();
  }

  @Override
  public String toVerboseString() {
    return child.toVerboseString();
  }

  @Override
  public String toString() {
    return child.toString();
  }
}
