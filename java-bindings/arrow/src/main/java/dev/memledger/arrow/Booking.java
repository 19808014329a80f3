package dev.memledger.arrow;

import dev.memledger.Grant;
import dev.memledger.MemoryConsumer;
import dev.memledger.MemoryRefusedException;
import dev.memledger.MemoryTimeoutException;
import dev.memledger.TaskCancelledException;
import java.lang.StackWalker.Option;
import java.util.Objects;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.apache.arrow.memory.AllocationListener;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.BufferLedger;
import org.apache.arrow.memory.OutOfMemoryException;

/**
 * Keeps one consumer's bytes equal to a root allocator's count.
 *
 * <p>Arrow's listener calls do not add up to that count: failures, reservations and transfers are
 * reported in part or not at all. So a request is paid for in advance, which is the ledger's chance
 * to refuse it, and afterwards the booking is corrected to the count itself.
 *
 * <p>The ledger is never called under this object's lock, because its callbacks may free buffers.
 */
final class Booking implements AllocationListener {
  static final StackWalker STACK = StackWalker.getInstance(Option.RETAIN_CLASS_REFERENCE);

  private final MemoryConsumer consumer;
  private volatile boolean hasReservations;
  private LongSupplier arrowCount;

  /** What the consumer holds for requests that have ended. */
  private long booked;

  /** The sizes of running requests, which Arrow may have counted already. */
  private long inFlight;

  Booking(MemoryConsumer consumer) {
    this.consumer = Objects.requireNonNull(consumer, "consumer");
  }

  synchronized void follow(LongSupplier arrowCount) {
    this.arrowCount = arrowCount;
  }

  /** Runs a request that takes {@code size} bytes from {@code allocator}, if the ledger agrees. */
  <T> T admit(BufferAllocator allocator, long size, Supplier<T> request) {
    if (size > allocator.getHeadroom()) {
      // Arrow will refuse it, unless its listener makes room. Nothing is to be evicted in vain.
      return record(request);
    }
    long price = beyondReservations(allocator, size);
    if (price > 0) {
      try {
        consumer.acquireMemory(price, Grant.WHOLE);
      } catch (MemoryRefusedException | MemoryTimeoutException refusal) {
        throw new OutOfMemoryException(refusal.getMessage(), refusal);
      }
    }
    synchronized (this) {
      inFlight += price;
    }
    try {
      return request.get();
    } finally {
      synchronized (this) {
        inFlight -= price;
        booked += price;
      }
      settle();
    }
  }

  ArrowBuf admitBuffer(BufferAllocator allocator, long size, Supplier<ArrowBuf> allocate) {
    long rounded = size > 0 ? allocator.getRoundingPolicy().getRoundedSize(size) : 0;
    return admit(allocator, rounded, allocate);
  }

  BufferAllocator admitChild(
      BufferAllocator parent, long reservation, Supplier<BufferAllocator> create) {
    if (reservation > 0) {
      hasReservations = true;
    }
    return admit(parent, reservation, create);
  }

  /**
   * Runs a {@code forceAllocate}. If it is the first half of a transfer, the release that follows
   * settles both: booking the bytes twice meanwhile would take them from other tasks. But a release
   * into a child's initial reservation tells nobody.
   */
  boolean force(Class<?> caller, Supplier<Boolean> change) {
    return caller == BufferLedger.class && !hasReservations ? change.get() : record(change);
  }

  /** Runs a change that nobody may refuse, and books whatever it adds. */
  <T> T record(Supplier<T> change) {
    try {
      return change.get();
    } finally {
      settle();
    }
  }

  /** Brings the booking to Arrow's count. */
  void settle() {
    try {
      for (long shortfall = claimDifference(); shortfall != 0; shortfall = claimDifference()) {
        if (shortfall < 0) {
          consumer.freeMemory(-shortfall);
          return;
        }
        consumer.acquireMemory(shortfall, Grant.FORCE);
        synchronized (this) {
          booked += shortfall;
        }
      }
    } catch (TaskCancelledException | IllegalStateException ended) {
      // The task or the consumer is over. Arrow is half-way through a release or a transfer, and
      // an exception would leak the buffer.
    }
  }

  /**
   * Returns the bytes that are missing, or a surplus as a negative number. A surplus is taken off
   * here and a shortfall added only once it is held, so no thread frees what is not booked yet.
   */
  private synchronized long claimDifference() {
    long count = arrowCount.getAsLong();
    if (count >= booked) {
      return Math.max(0, count - inFlight - booked);
    }
    long surplus = booked - count;
    booked = count;
    return -surplus;
  }

  /** Covers allocations through the bare child that a buffer's reference manager gives out. */
  @Override
  public void onAllocation(long size) {
    settle();
  }

  /** A child's initial reservation is booked already, so what fits in it costs nothing more. */
  private static long beyondReservations(BufferAllocator allocator, long size) {
    long rest = size;
    for (BufferAllocator a = allocator; a != null && rest > 0; a = a.getParentAllocator()) {
      rest -= Math.max(0, a.getInitReservation() - a.getAllocatedMemory());
    }
    return Math.max(0, rest);
  }
}
