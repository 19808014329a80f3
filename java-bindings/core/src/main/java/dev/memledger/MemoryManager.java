package dev.memledger;

import java.lang.ref.Reference;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * One ledger: the storage and execution pools of both modes, with Spark's rules and method names.
 * It keeps the books only; callers allocate what they are granted.
 *
 * <p>A manager that is never closed is freed after garbage collection, unless {@link #handle()} was
 * called.
 */
public final class MemoryManager extends ManagerTasks implements AutoCloseable {
  private final long handle;
  private final Lifetime lifetime;

  /** This manager, or the one whose guest it is, which it keeps from being collected. */
  private final MemoryManager host;

  private MemoryManager guest;

  // The library refers to these weakly.
  private volatile List<Callback> evictor;
  private volatile List<Callback> taskSpiller;
  private volatile List<Callback> loanRecaller;
  private volatile Object storageLock;
  private volatile Callback beforeUnlock;
  private volatile BlockStore store;

  private MemoryManager(long handle) {
    super(handle, new OpenConsumers());
    this.handle = handle;
    this.lifetime = new Lifetime(this, handle);
    this.host = this;
  }

  private MemoryManager(MemoryManager host) {
    super(host.handle, host.consumers);
    this.handle = host.handle;
    this.lifetime = host.lifetime;
    this.host = host;
    this.guest = this;
  }

  /**
   * Creates a manager from Spark's settings. Keys that are not about memory are ignored.
   *
   * @param heapBytes the JVM's maximum heap, or 0 for empty on-heap pools
   * @param cores how many tasks run at once, for the page size and elastic sharing; 0 for the
   *     machine's count
   * @throws IllegalArgumentException naming the key, if a value is bad
   * @throws UnsatisfiedLinkError if the native library cannot be loaded
   */
  public static MemoryManager create(Map<String, String> settings, long heapBytes, int cores) {
    List<String> pairs = new ArrayList<>();
    for (Map.Entry<String, String> setting : settings.entrySet()) {
      String key = Objects.requireNonNull(setting.getKey(), "a setting's key is null");
      pairs.add(key);
      pairs.add(Objects.requireNonNull(setting.getValue(), key + " is null"));
    }
    NativeLibrary.load();
    return new MemoryManager(
        Native.newManagerFromPairs(pairs.toArray(new String[0]), heapBytes, cores));
  }

  /** As {@link #create(Map, long, int)}, from the text of a {@code spark-defaults.conf}. */
  public static MemoryManager create(String conf, long heapBytes, int cores) {
    Objects.requireNonNull(conf, "conf");
    NativeLibrary.load();
    return new MemoryManager(Native.newManager(conf, heapBytes, cores));
  }

  /**
   * Returns how a {@code spark-defaults.conf} divides the memory of one of its executors, whose
   * heap is {@code spark.executor.memory}.
   */
  public static String describeExecutor(String conf) {
    Objects.requireNonNull(conf, "conf");
    NativeLibrary.load();
    return Native.describeExecutor(conf);
  }

  /**
   * Returns the address of the C ABI's {@code mm_api} table, for an engine that does not link the
   * library.
   */
  public static long functionTable() {
    NativeLibrary.load();
    return Native.functionTable();
  }

  /**
   * Returns the {@code mm_handle} with which native code uses this ledger. From now on only {@link
   * #close()} frees the manager.
   */
  public long handle() {
    return lifetime.share();
  }

  /**
   * Returns this ledger for code that books in it but does not run its tasks, such as an engine.
   *
   * <p>Closing the guest does nothing. It throws {@link IllegalStateException} rather than release
   * all storage, retire a task, or end one that the host opens from now on, because others still
   * use those bytes. C code becomes a guest too, and cannot free the manager.
   */
  public MemoryManager guest() {
    synchronized (lifetime) {
      if (guest == null) {
        Native.becomeHost(handle);
        guest = new MemoryManager(this);
      }
      return guest;
    }
  }

  @Override
  boolean isGuest() {
    return host != this;
  }

  /** Sets the callback that frees storage. A manager has at most one evictor or store. */
  public void setEvictor(Evictor evictor) {
    Objects.requireNonNull(evictor, "evictor");
    Callback onHeap = (block, bytes) -> evictor.evict(MemoryMode.ON_HEAP, block, bytes);
    Callback offHeap = (block, bytes) -> evictor.evict(MemoryMode.OFF_HEAP, block, bytes);
    Native.setEvictor(handle, onHeap, offHeap);
    this.evictor = List.of(onHeap, offHeap);
  }

  /** Sets, once, the callback that spills what tasks hold outside any consumer. */
  public void setTaskSpiller(TaskSpiller spiller) {
    Objects.requireNonNull(spiller, "spiller");
    Callback onHeap = inMode(spiller, MemoryMode.ON_HEAP);
    Callback offHeap = inMode(spiller, MemoryMode.OFF_HEAP);
    Native.setTaskSpiller(handle, onHeap, offHeap);
    this.taskSpiller = List.of(onHeap, offHeap);
  }

  /**
   * Sets, once, the callback that releases what a task has borrowed outside any consumer. It runs
   * on the thread of another task's request, which its exception fails. It may free nothing, and
   * may be called again later.
   */
  public void setLoanRecaller(TaskSpiller recaller) {
    Objects.requireNonNull(recaller, "recaller");
    Callback onHeap = inMode(recaller, MemoryMode.ON_HEAP);
    Callback offHeap = inMode(recaller, MemoryMode.OFF_HEAP);
    Native.setLoanRecaller(handle, onHeap, offHeap);
    this.loanRecaller = List.of(onHeap, offHeap);
  }

  private static Callback inMode(TaskSpiller spiller, MemoryMode mode) {
    return (task, bytes) -> spiller.spill(task, mode, bytes, Waiting.timeLeftToSpill());
  }

  /**
   * Sets, once, a monitor under which all threads, native ones too, take storage bytes, evict and
   * shrink the storage pool. While a thread holds it, no other takes free storage.
   */
  public void setStorageLock(Object monitor) {
    Native.setStorageLock(handle, Objects.requireNonNull(monitor, "monitor"), null);
    this.storageLock = monitor;
  }

  /**
   * As {@link #setStorageLock(Object)}, for a host that mirrors the pools' sizes.
   *
   * @param beforeUnlock runs under the monitor each time that the library is about to leave it. The
   *     books have changed by then, so what it throws is logged and fails no request.
   */
  public void setStorageLock(Object monitor, Runnable beforeUnlock) {
    Objects.requireNonNull(beforeUnlock, "beforeUnlock");
    Callback callback =
        (unused, alsoUnused) -> {
          try {
            beforeUnlock.run();
          } catch (RuntimeException e) {
            Warnings.failed("the storage lock's beforeUnlock", e);
          }
        };
    Native.setStorageLock(handle, Objects.requireNonNull(monitor, "monitor"), callback);
    this.beforeUnlock = callback;
    this.storageLock = monitor;
  }

  /**
   * Sets how much memory is in use outside the ledger. It lowers what storage and tasks may take.
   */
  public void setUnmanagedMemory(long bytes, MemoryMode mode) {
    try {
      Native.setUnmanaged(handle, mode.ordinal(), bytes);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Turns lending off or on in one mode. Under elastic sharing it is on at first. Required grants
   * are not affected.
   */
  public void setLending(MemoryMode mode, boolean lends) {
    try {
      Native.setLending(handle, mode.ordinal(), lends);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Books storage for a block, evicting others if need be, and returns whether all of it fits. */
  public boolean acquireStorageMemory(long blockId, long bytes, MemoryMode mode) {
    try {
      Object lock = storageLock;
      if (lock == null) {
        return Native.acquireStorage(handle, mode.ordinal(), blockId, bytes, false);
      }
      synchronized (lock) {
        return Native.acquireStorage(handle, mode.ordinal(), blockId, bytes, true);
      }
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** As {@link #acquireStorageMemory}, for a block whose size is not yet known. */
  public boolean acquireUnrollMemory(long blockId, long bytes, MemoryMode mode) {
    try {
      return Native.acquireUnroll(handle, mode.ordinal(), blockId, bytes);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns storage to its pool. Releasing more than is booked releases all and logs a warning. */
  public void releaseStorageMemory(long bytes, MemoryMode mode) {
    try {
      if (!Native.releaseStorage(handle, mode.ordinal(), bytes)) {
        Warnings.overRelease("storage", bytes, mode);
      }
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** As {@link #releaseStorageMemory}, for unroll memory. */
  public void releaseUnrollMemory(long bytes, MemoryMode mode) {
    try {
      if (!Native.releaseUnroll(handle, mode.ordinal(), bytes)) {
        Warnings.overRelease("unroll memory", bytes, mode);
      }
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns all storage of both modes to the pools. */
  public void releaseAllStorageMemory() {
    requireHost("release all storage");
    try {
      Native.releaseAllStorage(handle);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Books execution memory for a task and returns the bytes granted, which may be fewer, even 0. It
   * waits while the task would stay below half its fair share. Like Spark's method, it throws an
   * undeclared {@link InterruptedException} if the thread is interrupted meanwhile.
   *
   * @throws TaskCancelledException if the task is cancelled, or ends during the wait
   */
  public long acquireExecutionMemory(long bytes, long taskId, MemoryMode mode) {
    return acquireExecution(bytes, taskId, mode, Waiting.NO_DEADLINE);
  }

  /**
   * As {@link #acquireExecutionMemory(long, long, MemoryMode)}, waiting no longer than {@code
   * timeout}.
   *
   * @throws MemoryTimeoutException if it would have to wait longer
   */
  public long acquireExecutionMemory(long bytes, long taskId, MemoryMode mode, Duration timeout)
      throws InterruptedException {
    return acquireExecution(bytes, taskId, mode, Waiting.nanos(timeout));
  }

  private long acquireExecution(long bytes, long taskId, MemoryMode mode, long timeoutNanos) {
    try {
      return Waiting.result(
          Native.acquireExecution(handle, mode.ordinal(), taskId, bytes, timeoutNanos));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Books all of {@code bytes} for a task that fails without them, as {@link Grant#REQUIRED} does,
   * and returns whether it did. It spills nothing of the task's own, which its host does first.
   * After false, {@link #explainTask} says why. An interrupt is thrown undeclared.
   *
   * @throws StepAsideException if the task must free everything and start again
   * @throws TaskCancelledException if the task is cancelled, or ends during the wait
   */
  public boolean acquireRequiredMemory(long bytes, long taskId, MemoryMode mode) {
    return acquireRequired(bytes, taskId, mode, Waiting.NO_DEADLINE);
  }

  /**
   * As {@link #acquireRequiredMemory(long, long, MemoryMode)}, waiting no longer than {@code
   * timeout}.
   *
   * @throws MemoryTimeoutException if it would have to wait longer
   */
  public boolean acquireRequiredMemory(long bytes, long taskId, MemoryMode mode, Duration timeout)
      throws InterruptedException {
    return acquireRequired(bytes, taskId, mode, Waiting.nanos(timeout));
  }

  /**
   * As {@link #acquireRequiredMemory(long, long, MemoryMode)}, for a page that may be short. It
   * takes free bytes and evicts for {@code most}, but waits, and makes tasks step aside, only for
   * {@code least}. Returns the bytes booked, or 0 if it was refused.
   */
  public long acquireRequiredRange(long least, long most, long taskId, MemoryMode mode) {
    try {
      return Waiting.result(
          Native.acquireRequiredRange(handle, mode.ordinal(), taskId, least, most));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  private boolean acquireRequired(long bytes, long taskId, MemoryMode mode, long timeoutNanos) {
    try {
      return Waiting.result(
              Native.acquireRequired(handle, mode.ordinal(), taskId, bytes, timeoutNanos))
          != 0;
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Books what Spark would have granted of {@code bytes}, whatever the loans and the process's
   * ceiling, and waits for that. It is for an operator that may not survive a short grant, once its
   * task has spilled. Returns the bytes granted, which may be fewer, even 0. An interrupt is thrown
   * undeclared.
   *
   * @throws StepAsideException if the task must free everything and start again
   * @throws TaskCancelledException if the task is cancelled, or ends during the wait
   */
  public long acquireDue(long bytes, long taskId, MemoryMode mode) {
    return acquireDue(bytes, taskId, mode, Waiting.NO_DEADLINE);
  }

  /**
   * As {@link #acquireDue(long, long, MemoryMode)}, but after {@code timeout} it takes what there
   * is.
   */
  public long acquireDue(long bytes, long taskId, MemoryMode mode, Duration timeout)
      throws InterruptedException {
    return acquireDue(bytes, taskId, mode, Waiting.nanos(timeout));
  }

  private long acquireDue(long bytes, long taskId, MemoryMode mode, long timeoutNanos) {
    try {
      return Waiting.result(Native.acquireDue(handle, mode.ordinal(), taskId, bytes, timeoutNanos));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Returns bytes that {@link #acquireExecutionMemory}, {@link #acquireRequiredMemory} or {@link
   * #acquireDue} granted. Releasing more than the task holds releases all and logs a warning.
   */
  public void releaseExecutionMemory(long bytes, long taskId, MemoryMode mode) {
    try {
      if (!Native.releaseExecution(handle, mode.ordinal(), taskId, bytes)) {
        Warnings.overRelease("task " + taskId, bytes, mode);
      }
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Creates a consumer that cannot spill. */
  public MemoryConsumer newConsumer(long taskId, MemoryMode mode, String name) {
    return newConsumer(taskId, mode, name, null);
  }

  /**
   * Creates a named consumer of a task's execution memory.
   *
   * @param spiller frees its memory for the task's requests; null if it cannot spill
   */
  public MemoryConsumer newConsumer(long taskId, MemoryMode mode, String name, Spiller spiller) {
    MemoryConsumer consumer = new MemoryConsumer(this, handle, taskId, mode, name, spiller);
    consumers.add(taskId, consumer);
    return consumer;
  }

  /**
   * Creates a consumer that belongs to no task, such as a shared table. It has no fair share, never
   * waits, is never spilled, and outlives every task.
   */
  public MemoryConsumer newOwner(MemoryMode mode, String name) {
    return newOwner(mode, name, null);
  }

  /**
   * Creates an owner that is asked to shrink when a task is short.
   *
   * @param spiller frees its memory for any task's requests; null if it cannot spill
   */
  public MemoryConsumer newOwner(MemoryMode mode, String name, Spiller spiller) {
    return new MemoryConsumer(this, handle, mode, name, spiller);
  }

  /** Creates a block store that drops the blocks it evicts. */
  public BlockStore newStore() {
    return newStore(null);
  }

  /**
   * Creates a block store, which becomes this manager's evictor.
   *
   * @param listener sees each block before it is evicted; may be null
   */
  public BlockStore newStore(EvictionListener listener) {
    BlockStore created = new BlockStore(this, handle, listener);
    this.store = created;
    return created;
  }

  /** Returns the recorder, whose page says who held the memory and what to change. */
  public Recorder recorder() {
    return new Recorder(this, handle);
  }

  /**
   * Frees the manager, its store, and its running tasks' consumers with their pages, and fails its
   * waiting requests. Closing it again does nothing.
   */
  @Override
  public void close() {
    if (isGuest()) {
      return;
    }
    lifetime.end();
    consumers.closeAll();
    BlockStore open = store;
    if (open != null) {
      open.close();
    }
  }
}
