package dev.memledger;

import java.lang.ref.Reference;
import java.time.Duration;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A named holder of execution memory, as Spark's class of this name. When its request falls short,
 * the consumers of its task, Java and native alike, are asked to spill.
 *
 * <p>One that is never closed is freed after garbage collection, once its task has ended, unless
 * {@link #handle()} was called.
 *
 * @see MemoryManager#newConsumer(long, MemoryMode, String, Spiller)
 * @see MemoryManager#newOwner(MemoryMode, String, Spiller)
 */
public final class MemoryConsumer implements AutoCloseable {
  private final MemoryManager manager;
  private final long taskId;
  private final MemoryMode mode;
  private final String name;
  private final Callback spill;
  private final long handle;
  private final Lifetime lifetime;
  private final AtomicLong pageBytes = new AtomicLong();
  private volatile boolean addressGivenOut;
  private volatile boolean leftToCollector;

  /** What keeps its pages' memory for their buffers; null until there is one. */
  private volatile Set<Lifetime> holds;

  MemoryConsumer(
      MemoryManager manager,
      long managerHandle,
      long taskId,
      MemoryMode mode,
      String name,
      Spiller spiller) {
    this.manager = manager;
    this.taskId = taskId;
    this.mode = mode;
    this.name = Objects.requireNonNull(name, "name");
    this.spill = callback(spiller);
    this.handle = Native.newConsumer(managerHandle, mode.ordinal(), taskId, name, spill);
    this.lifetime = new Lifetime(this, handle);
  }

  /** Creates an owner. No task lists it, so its task id is never matched. */
  MemoryConsumer(
      MemoryManager manager, long managerHandle, MemoryMode mode, String name, Spiller spiller) {
    this.manager = manager;
    this.taskId = 0;
    this.mode = mode;
    this.name = Objects.requireNonNull(name, "name");
    this.spill = callback(spiller);
    this.handle = Native.newOwner(managerHandle, mode.ordinal(), name, spill);
    this.lifetime = new Lifetime(this, handle);
  }

  private Callback callback(Spiller spiller) {
    return spiller == null ? null : (bytes, trigger) -> spiller.spill(this, bytes, trigger);
  }

  /**
   * Declares how this consumer behaves. That cannot be taken back.
   *
   * @throws IllegalArgumentException if the trait does not go with having, or lacking, a spiller
   * @throws TaskCancelledException if its task has ended
   */
  public void declare(Trait trait) {
    try {
      Native.consumerDeclare(handle, trait.ordinal());
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Books memory, spilling and waiting as Spark does, and returns the bytes granted, which may be
   * fewer, even 0. Like Spark's method, it throws an undeclared {@link InterruptedException} if the
   * thread is interrupted while it waits.
   *
   * @throws TaskCancelledException if the task is cancelled or has ended
   */
  public long acquireMemory(long bytes) {
    return acquire(bytes, Grant.PARTIAL, Waiting.NO_DEADLINE);
  }

  /**
   * As {@link #acquireMemory(long)}, with a choice of what to accept.
   *
   * @throws MemoryRefusedException if a whole or required request cannot be met
   * @throws StepAsideException if a required request needs its task to start again
   */
  public long acquireMemory(long bytes, Grant grant) {
    return acquire(bytes, grant, Waiting.NO_DEADLINE);
  }

  /**
   * As {@link #acquireMemory(long, Grant)}, waiting no longer than {@code timeout}.
   *
   * @throws MemoryTimeoutException if it would have to wait longer
   */
  public long acquireMemory(long bytes, Grant grant, Duration timeout) throws InterruptedException {
    return acquire(bytes, grant, Waiting.nanos(timeout));
  }

  private long acquire(long bytes, Grant grant, long timeoutNanos) {
    try {
      return Waiting.result(Native.consumerAcquire(handle, bytes, grant.ordinal(), timeoutNanos));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns memory to the pool. Releasing more than is held releases all and logs a warning. */
  public void freeMemory(long bytes) {
    try {
      if (!Native.consumerRelease(handle, bytes)) {
        Warnings.overRelease(toString(), bytes, mode);
      }
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Books exactly {@code bytes} as {@link Grant#WHOLE} does, then allocates them off-heap.
   *
   * @throws MemoryRefusedException if they cannot be booked
   */
  public Page allocatePage(long bytes) {
    return allocate(bytes, Waiting.NO_DEADLINE);
  }

  /**
   * As {@link #allocatePage(long)}, waiting no longer than {@code timeout}.
   *
   * @throws MemoryTimeoutException if it would have to wait longer
   */
  public Page allocatePage(long bytes, Duration timeout) throws InterruptedException {
    return allocate(bytes, Waiting.nanos(timeout));
  }

  private Page allocate(long bytes, long timeoutNanos) {
    long page = Waiting.result(Native.newPage(handle, bytes, timeoutNanos));
    pageBytes.addAndGet(bytes);
    return new Page(this, page, bytes);
  }

  /**
   * Moves bytes to another consumer of the same manager and mode, with no moment at which a third
   * could take them.
   */
  public void transferTo(MemoryConsumer other, long bytes) {
    try {
      Native.consumerTransfer(handle, other.handle, bytes);
    } finally {
      Reference.reachabilityFence(other);
      Reference.reachabilityFence(this);
    }
  }

  /** Returns the bytes held now. */
  public long getUsed() {
    try {
      return Native.consumerUsage(handle);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns the most bytes that it has held, or 0 once its task has ended. */
  public long getPeak() {
    try {
      return Native.consumerPeak(handle);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Explains the last short grant: which limit bound, who holds the memory, and who was asked to
   * spill.
   */
  public String explain() {
    try {
      return Native.consumerExplain(handle);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Returns the {@code mm_handle} with which native code uses this consumer. From now on only
   * {@link #close()} frees it.
   */
  public long handle() {
    return lifetime.share();
  }

  /** Tells whether a handle, such as a spill's trigger, is this consumer's. */
  public boolean hasHandle(long handle) {
    return this.handle == handle;
  }

  /** Frees its pages and returns what it still holds to the pool. Closing it again does nothing. */
  @Override
  public void close() {
    if (holds != null) {
      holds.forEach(this::closeNow);
    }
    lifetime.end();
    manager.forget(taskId, this);
    if (addressGivenOut) {
      manager.consumers.removeExposed(this);
    }
    if (leftToCollector) {
      leftToCollector = false;
      LeftPages.remove(pageBytes.get());
    }
  }

  void keepFromCollector() {
    if (!addressGivenOut) {
      addressGivenOut = true;
      manager.consumers.addExposed(this);
    }
  }

  void countClosed(long bytes) {
    pageBytes.addAndGet(-bytes);
    if (leftToCollector) {
      LeftPages.remove(bytes);
    }
  }

  void closeWith(Lifetime hold) {
    synchronized (lifetime) {
      if (holds == null) {
        holds = ConcurrentHashMap.newKeySet();
      }
    }
    holds.add(hold);
  }

  void closeNow(Lifetime hold) {
    if (hold != null) {
      holds.remove(hold);
      hold.end();
    }
  }

  /** Its task has ended, so its open pages are booked nowhere. */
  void leave() {
    long bytes = pageBytes.get();
    if (bytes > 0 && addressGivenOut) {
      Warnings.pagesLeft(toString());
    } else if (bytes > 0) {
      LeftPages.add(bytes);
      leftToCollector = true;
    }
  }

  @Override
  public boolean equals(Object other) {
    return this == other;
  }

  /** The first use of an identity hash would be a call into the JVM, for each new consumer. */
  @Override
  public int hashCode() {
    return Long.hashCode(handle);
  }

  @Override
  public String toString() {
    return "consumer \"" + name + "\"";
  }
}
