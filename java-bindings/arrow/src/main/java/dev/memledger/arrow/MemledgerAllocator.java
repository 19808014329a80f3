package dev.memledger.arrow;

import dev.memledger.Grant;
import dev.memledger.MemoryConsumer;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.apache.arrow.memory.AllocationListener;
import org.apache.arrow.memory.AllocationReservation;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.BufferLedger;
import org.apache.arrow.memory.BufferManager;
import org.apache.arrow.memory.ForeignAllocation;
import org.apache.arrow.memory.OutOfMemoryException;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.util.Preconditions;

/**
 * An Arrow allocator that books {@link #getAllocatedMemory()} on a consumer. Its children book on
 * the same consumer unless they are given their own, and a transferred buffer takes its bytes
 * along.
 *
 * <p>A buffer or a reservation is asked of the ledger first, and may evict, spill or wait as any
 * request of that consumer does. A refusal is an {@link OutOfMemoryException} with the ledger's
 * explanation. Memory that exists already, foreign or transferred, is booked even if the pool is
 * full.
 */
// Children are of this class too. Arrow's child class cannot be extended and asks its parent
// through private calls, and a wrapper around one would give the child two identities. So to the
// superclass each allocator is a root with no limit and no listener, which counts its own buffers,
// and Account joins the allocators into a tree.
public final class MemledgerAllocator extends RootAllocator {
  private static final StackWalker CALLERS =
      StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);

  private final MemledgerAllocator root;
  private final MemledgerAllocator parent;
  private final Set<MemledgerAllocator> children = ConcurrentHashMap.newKeySet();
  private final AllocationListener listener;
  private final Account account;
  private boolean closed;

  /** The thread, if any, on which the superclass is comparing its buffers with its count. */
  private volatile Thread verifier;

  /**
   * Creates a root with no limit but the ledger's; {@link #setLimit} adds one.
   *
   * @param consumer an off-heap consumer or owner, which stays the caller's to close
   */
  public MemledgerAllocator(MemoryConsumer consumer) {
    this(consumer, AllocationListener.NOOP);
  }

  /** As {@link #MemledgerAllocator(MemoryConsumer)}, with a listener that its children inherit. */
  public MemledgerAllocator(MemoryConsumer consumer, AllocationListener listener) {
    this(null, "ROOT", consumer, listener, 0, Long.MAX_VALUE);
  }

  private MemledgerAllocator(
      MemledgerAllocator parent,
      String name,
      MemoryConsumer consumer,
      AllocationListener listener,
      long reservation,
      long limit) {
    Preconditions.checkArgument(
        0 <= reservation && reservation <= limit,
        "the initial reservation is %s; expected 0 to the limit of %s",
        reservation,
        limit);
    this.root = parent == null ? this : parent.root;
    this.parent = parent;
    this.listener = Objects.requireNonNull(listener, "listener");
    this.account =
        new Account(
            parent == null ? null : parent.account,
            Objects.requireNonNull(name, "name"),
            Objects.requireNonNull(consumer, "consumer"),
            reservation,
            limit,
            super::getAllocatedMemory);
  }

  /**
   * Creates a child that books on {@code consumer}, which may belong to another task. Its bytes
   * still count towards the limits of its ancestors, but use none of their initial reservations.
   */
  public MemledgerAllocator newChildAllocator(
      String name, MemoryConsumer consumer, long initReservation, long maxAllocation) {
    return newChild(name, consumer, listener, initReservation, maxAllocation);
  }

  @Override
  public MemledgerAllocator newChildAllocator(
      String name, long initReservation, long maxAllocation) {
    return newChild(name, account.consumer, listener, initReservation, maxAllocation);
  }

  @Override
  public MemledgerAllocator newChildAllocator(
      String name, AllocationListener listener, long initReservation, long maxAllocation) {
    return newChild(name, account.consumer, listener, initReservation, maxAllocation);
  }

  private MemledgerAllocator newChild(
      String name,
      MemoryConsumer consumer,
      AllocationListener childsListener,
      long reservation,
      long limit) {
    assertOpen();
    MemledgerAllocator child =
        new MemledgerAllocator(this, name, consumer, childsListener, reservation, limit);
    try {
      child.account.open();
    } catch (Refusal refusal) {
      throw refusal.report(account, reservation).exception;
    }
    children.add(child);
    listener.onChildAdded(this, child);
    return child;
  }

  @Override
  public ArrowBuf buffer(long size, BufferManager manager) {
    if (size <= 0) {
      return super.buffer(size, manager);
    }
    long rounded = getRoundingPolicy().getRoundedSize(size);
    return allocate(rounded, Grant.WHOLE, () -> super.buffer(size, manager));
  }

  @Override
  public ArrowBuf wrapForeignAllocation(ForeignAllocation allocation) {
    return allocate(
        allocation.getSize(), Grant.FORCE, () -> super.wrapForeignAllocation(allocation));
  }

  /** If {@code create} fails, the superclass calls {@link #releaseBytes}, which undoes it all. */
  private ArrowBuf allocate(long size, Grant grant, Supplier<ArrowBuf> create) {
    listener.onPreAllocation(size);
    for (boolean mayRetry = true; ; mayRetry = false) {
      try {
        ArrowBuf buffer = admit(size, grant, create);
        listener.onAllocation(size);
        return buffer;
      } catch (Refusal refusal) {
        Refusal.Report report = refusal.report(account, size);
        if (!(mayRetry && listener.onFailedAllocation(size, report.outcome))) {
          throw report.exception;
        }
      }
    }
  }

  private <T> T admit(long size, Grant grant, Supplier<T> take) throws Refusal {
    assertOpen();
    Preconditions.checkArgument(size >= 0, "the size is %s; expected 0 or more", size);
    return account.admit(account.consumer, size, grant, take);
  }

  @Override
  public AllocationReservation newReservation() {
    assertOpen();
    return new BookedReservation();
  }

  private boolean tryReserve(long size) {
    try {
      return admit(size, Grant.WHOLE, () -> super.forceAllocate(size));
    } catch (Refusal refusal) {
      return false;
    }
  }

  /** Arrow 12 grows a reservation through {@code reserve(int)}, and has no {@code long} form. */
  private final class BookedReservation extends Reservation {
    @Override
    @SuppressWarnings("removal")
    public boolean reserve(int size) {
      return tryReserve(size);
    }

    @Override
    public boolean reserve(long size) {
      return tryReserve(size);
    }

    @Override
    public ArrowBuf allocateBuffer() {
      ArrowBuf buffer = super.allocateBuffer();
      listener.onAllocation(buffer.capacity());
      return buffer;
    }
  }

  @Override
  public boolean forceAllocate(long size) {
    super.forceAllocate(size);
    boolean fits = account.changed(account.consumer, size);
    // Only its caller tells the first half of a transfer from bytes that no release will follow.
    if (CALLERS.getCallerClass() != BufferLedger.class) {
      account.bookings.settle();
    }
    return fits;
  }

  @Override
  public void releaseBytes(long size) {
    super.releaseBytes(size);
    account.changed(account.consumer, -size);
    account.bookings.settle();
  }

  @Override
  public long getAllocatedMemory() {
    // With the debug allocator on, the superclass's constructor asks before there is an account.
    if (account == null || verifier == Thread.currentThread()) {
      return super.getAllocatedMemory();
    }
    return account.count();
  }

  @Override
  public synchronized void verify() {
    children.forEach(MemledgerAllocator::verify);
    verifier = Thread.currentThread();
    try {
      super.verify();
    } finally {
      verifier = null;
    }
  }

  @Override
  public void close() {
    synchronized (this) {
      if (closed) {
        return;
      }
      closed = true;
    }
    account.close();
    if (isDebug() && !children.isEmpty()) {
      throw new IllegalStateException("closed with outstanding child allocators: " + this);
    }
    try {
      super.close();
    } catch (IllegalStateException leak) {
      // The debug allocator's messages would name every allocator "ROOT".
      throw new IllegalStateException(leak.getMessage().replace("[ROOT]", "[" + getName() + "]"));
    }
    if (parent != null) {
      parent.children.remove(this);
      parent.listener.onChildRemoved(parent, this);
    }
  }

  @Override
  public BufferAllocator getRoot() {
    return root;
  }

  @Override
  public MemledgerAllocator getParentAllocator() {
    return parent;
  }

  @Override
  public Collection<BufferAllocator> getChildAllocators() {
    return List.copyOf(children);
  }

  @Override
  public AllocationListener getListener() {
    return listener;
  }

  @Override
  public String getName() {
    return account.name;
  }

  @Override
  public long getInitReservation() {
    return account.reservation;
  }

  @Override
  public long getLimit() {
    return account.limit;
  }

  @Override
  public void setLimit(long limit) {
    account.limit = limit;
  }

  @Override
  public long getPeakMemoryAllocation() {
    return account.peak();
  }

  @Override
  public long getHeadroom() {
    return account.headroom();
  }

  @Override
  public boolean isOverLimit() {
    return account.isOverLimit();
  }

  @Override
  public String toString() {
    return describe(super.toString());
  }

  @Override
  public String toVerboseString() {
    return describe(super.toVerboseString());
  }

  /** Corrects the name and the reservation that the superclass prints, and adds the children. */
  private String describe(String asRoot) {
    String figures = asRoot.substring(asRoot.indexOf('/'));
    StringBuilder text =
        new StringBuilder("Allocator(" + account.name + ") " + account.reservation + figures);
    children.forEach(child -> text.append(child.toString().indent(2)));
    return text.toString();
  }
}
