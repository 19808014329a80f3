package dev.memledger;

import java.nio.ByteBuffer;
import java.util.function.LongBinaryOperator;

/**
 * The library's entry points, which its {@code JNI_OnLoad} registers. They check handles, sizes and
 * the state of things, and throw. Their callers must rule out null, and a range that is not within
 * its array.
 *
 * <p>Enums travel as ordinals. A call with a timeout never waits: it answers the complement of a
 * request's handle, which {@link Waiting} resumes. A release answers false if it released more than
 * was held.
 */
final class Native {
  /** The library refuses a jar that is newer than itself, or older than its natives' layout. */
  static final String VERSION = "0.3.0";

  private Native() {}

  /** Defines {@link ProcessWide} in the bootstrap class loader, and returns an instance. */
  static native Object defineProcessWide(byte[] classFile, int length);

  /** Frees a handle of any kind, unless it is free. That gives up a request that is pending. */
  static native void free(long handle);

  static native long functionTable();

  /** Prepares for native threads that call back into Java while the JVM exits. */
  static native void watchExit();

  /** Answers the result, or the complement of the most nanoseconds to park before asking again. */
  static native long resume(long request, Thread waiter);

  // Managers

  static native long newManager(String conf, long heapBytes, int cores);

  static native long newManagerFromPairs(String[] keysAndValues, long heapBytes, int cores);

  static native void setEvictor(
      long manager, LongBinaryOperator onHeap, LongBinaryOperator offHeap);

  static native void setTaskSpiller(
      long manager, LongBinaryOperator onHeap, LongBinaryOperator offHeap);

  static native void setLoanRecaller(
      long manager, LongBinaryOperator onHeap, LongBinaryOperator offHeap);

  static native void setStorageLock(long manager, Object monitor, LongBinaryOperator beforeUnlock);

  static native void setUnmanaged(long manager, int mode, long bytes);

  static native void setLending(long manager, int mode, boolean lends);

  static native boolean acquireStorage(
      long manager, int mode, long block, long bytes, boolean holdsLock);

  static native boolean acquireUnroll(long manager, int mode, long block, long bytes);

  static native boolean releaseStorage(long manager, int mode, long bytes);

  static native boolean releaseUnroll(long manager, int mode, long bytes);

  static native void releaseAllStorage(long manager);

  static native long acquireExecution(
      long manager, int mode, long task, long bytes, long timeoutNanos);

  static native boolean releaseExecution(long manager, int mode, long task, long bytes);

  /** Answers the bytes granted, or 0 if it was refused. */
  static native long acquireRequiredRange(long manager, int mode, long task, long least, long most);

  /** Answers 1 if it was granted and 0 if it was refused. */
  static native long acquireRequired(
      long manager, int mode, long task, long bytes, long timeoutNanos);

  static native long acquireDue(long manager, int mode, long task, long bytes, long timeoutNanos);

  // Tasks

  /** Keeps C code from freeing the manager and from ending its tasks. */
  static native void becomeHost(long manager);

  /** Tells whether the host has opened a task since {@link #becomeHost}, and not ended it. */
  static native boolean isHostsTask(long manager, long task);

  static native void openTask(long manager, long task, boolean restartable, boolean byHost);

  static native void markRerun(long manager, long task, long earlier);

  static native void checkStepAside(long manager, long task);

  static native long releaseTask(long manager, long task);

  /**
   * Writes the freed bytes and both modes' {@link TaskFigures} to {@code numbers}. Answers a line
   * for each mode's limit, and then the report.
   */
  static native String endTask(long manager, long task, boolean retire, long[] numbers);

  static native void cancelTask(long manager, long task);

  static native void interruptTask(long manager, long task);

  static native void setTaskLimit(long manager, int mode, long task, boolean limited, long bytes);

  static native void noteSpill(long manager, int mode, long task, String name, long bytes);

  static native void noteFailure(long manager, int mode, long task);

  /** Writes the numbers of a {@link TaskFigures}, and answers its limit. */
  static native String taskFigures(long manager, int mode, long task, long[] numbers);

  /** The third argument of the task spiller or loan recaller that this thread has just entered. */
  static native long nanosLeftToSpill();

  static native long spillTask(long manager, int mode, long task, long bytes);

  // Reports

  static native long taskUsage(long manager, long task);

  static native long taskConsumerUsage(long manager, int mode, long task);

  static native long taskShare(long manager, int mode, long task);

  static native String holders(long manager, int mode);

  static native long maxStorage(long manager, int mode);

  static native long pageSize(long manager);

  static native long[] poolInfo(long manager, int mode, int pool);

  static native long[] metrics(long manager);

  /** Answers the names of the counters in {@link #metrics}, in order, with spaces between. */
  static native String counterNames();

  /** Answers a line for each: its task, its milliseconds and its text, with tabs between. */
  static native String waiters(long manager, int mode);

  static native long[] processMemory(long manager);

  static native String describe(long manager);

  static native String describeExecutor(String conf);

  static native String snapshotJson(long manager);

  static native String snapshotText(long manager);

  static native String explainTask(long manager, int mode, long task);

  static native String explainStorage(long manager, int mode);

  // Consumers and pages

  static native long newConsumer(
      long manager, int mode, long task, String name, LongBinaryOperator spill);

  static native long newOwner(long manager, int mode, String name, LongBinaryOperator spill);

  static native void consumerDeclare(long consumer, int trait);

  static native long consumerAcquire(long consumer, long bytes, int grant, long timeoutNanos);

  static native boolean consumerRelease(long consumer, long bytes);

  static native long consumerUsage(long consumer);

  static native long consumerPeak(long consumer);

  static native void consumerTransfer(long from, long to, long bytes);

  static native String consumerExplain(long consumer);

  static native long newPage(long consumer, long bytes, long timeoutNanos);

  /** Answers a second handle of a page, whose memory lasts until both are freed. */
  static native long holdPage(long page);

  // The bytes of a page, a pin or an unroll

  static native long size(long region);

  static native long address(long region);

  static native ByteBuffer buffer(long region);

  static native void read(long region, long offset, byte[] into, int from, int length);

  static native long readLong(long region, long offset);

  static native void write(long page, long offset, byte[] bytes, int from, int length);

  static native void writeLong(long page, long offset, long value);

  // The recorder

  /** A negative {@code sqlExecution} is none. */
  static native void labelTask(
      long mm,
      long task,
      int stage,
      int partition,
      int partitions,
      long sqlExecution,
      String description);

  static native void noteOperator(
      long mm, int mode, long task, String name, long bytes, boolean canSpill);

  static native String explainFailure(long mm, long task, int fault, String error);

  static native String takeUpdate(long mm);

  static native long recordingOf(long mm, String title);

  static native long newRecording(String title);

  static native void mergeUpdate(long recording, String executor, String update);

  static native void noteBlockStored(long recording, String block, int mode, long bytes);

  static native void noteBlockEvicted(long recording, String block);

  static native void noteExecutorLost(long recording, String executor, String reason);

  static native String report(long recording, int format);

  /** A null {@code executor} is the whole application. */
  static native String reportFragment(long recording, String executor);

  // Stores

  static native long newStore(long manager, LongBinaryOperator evicted);

  /** Both puts answer the ordinal of a {@link PutResult}. */
  static native int put(
      long store, int ifPresent, long block, long group, byte[] bytes, int from, int length);

  static native int putObject(
      long store,
      int ifPresent,
      long block,
      long group,
      LongBinaryOperator value,
      long size,
      int mode);

  /** Answers the block's size, or -1 if there is no such block. */
  static native long storeRead(
      long store, long block, long offset, byte[] into, int from, int length);

  static native long[] storeList(long store);

  static native long[] storeFigures(long store);

  static native byte[] get(long store, long block);

  static native LongBinaryOperator getObject(long store, long block);

  /** Answers 0 if there is no such block. */
  static native long pin(long store, long block);

  static native LongBinaryOperator pinnedObject(long pin);

  static native boolean contains(long store, long block);

  static native boolean remove(long store, long block);

  /** Answers 0 if there is no room. */
  static native long unroll(long store, long block, long group, int mode);

  static native boolean append(long unroll, byte[] bytes, int from, int length);

  static native boolean reserve(long unroll, long size);

  static native boolean finish(long unroll);

  static native boolean finishObject(long unroll, LongBinaryOperator value, long size);
}
