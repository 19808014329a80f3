package dev.memledger.spark;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongSupplier;
import org.apache.spark.TaskContext;
import org.apache.spark.unsafe.Platform;

/**
 * The monitor of Spark's {@code TaskMemoryManager}, under which Spark's consumers are spilled.
 *
 * <p>Spark holds it for the whole of a request: while it waits for other tasks, while it writes a
 * spill, and while it runs an engine's callback, which may need a lock of the very thread that
 * wants the monitor. Java cannot give up entering a monitor. So an engine's thread, or another
 * task's, has a helper thread enter in its place, and stops waiting for the helper when its time is
 * up.
 *
 * <p>One thread enters by itself: the <i>sole requester</i>, which has made all of Spark's requests
 * for this task so far. Nobody else can then be inside a request, and the consumers are its own.
 */
final class TaskMonitor {
  /** How long an engine's callback may keep the monitor before it is taken to be stuck. */
  private static final Duration PATIENCE = Duration.ofSeconds(2);

  private static final long LOOK_INTERVAL_MS = 10;

  private final Object monitor;
  private final ClassLoader taskClassLoader = Thread.currentThread().getContextClassLoader();
  private final AtomicInteger callbacksRunning = new AtomicInteger();

  // Written under this.
  private volatile Thread soleRequester;
  private volatile boolean hasSeveralRequesters;
  private volatile boolean soleRequesterIsEntering;

  // Guarded by this.
  private final Queue<Job> jobs = new ArrayDeque<>();
  private Thread helper;

  private volatile boolean helperIsInside;

  TaskMonitor(Object monitor) {
    this.monitor = monitor;
  }

  /** Call this at the start of each of Spark's requests. */
  void noteRequest() {
    if (soleRequester != Thread.currentThread() && !hasSeveralRequesters) {
      synchronized (this) {
        hasSeveralRequesters = soleRequester != null || hasSeveralRequesters;
        soleRequester = hasSeveralRequesters ? null : Thread.currentThread();
      }
    }
    if (soleRequesterIsEntering && Thread.holdsLock(monitor)) {
      letSoleRequesterPass();
    }
  }

  /** It began to enter before this thread's first request, and has no way to give up. */
  private void letSoleRequesterPass() {
    boolean interrupted = false;
    while (soleRequesterIsEntering) {
      try {
        monitor.wait();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Runs an engine's callbacks, from inside one of Spark's requests. */
  long runCallbacks(LongSupplier callbacks) {
    callbacksRunning.incrementAndGet();
    try {
      return callbacks.getAsLong();
    } finally {
      callbacksRunning.decrementAndGet();
    }
  }

  /** Runs {@code action} under the monitor if this thread is the sole requester. */
  boolean runIfSoleRequester(Runnable action) {
    synchronized (this) {
      if (soleRequester != Thread.currentThread()) {
        return false;
      }
      soleRequesterIsEntering = true;
    }
    synchronized (monitor) {
      soleRequesterIsEntering = false;
      monitor.notifyAll();
      action.run();
    }
    return true;
  }

  /**
   * Runs {@code action} under the monitor, perhaps on another thread. It does not run if the
   * monitor stays taken for all of {@code timeout}, or if its holder is stuck in a callback.
   */
  void runUnlessBusy(Runnable action, Duration timeout) throws InterruptedException {
    if (Thread.holdsLock(monitor)) {
      action.run();
      return;
    }
    long start = System.nanoTime();
    Job job = new Job(action);
    submit(job);
    try {
      while (!job.ended.await(LOOK_INTERVAL_MS, TimeUnit.MILLISECONDS)) {
        Duration waited = Duration.ofNanos(System.nanoTime() - start);
        boolean stuck = callbacksRunning.get() > 0 && waited.compareTo(PATIENCE) > 0;
        if ((stuck || waited.compareTo(timeout) > 0) && withdrawIfBlocked(job)) {
          return;
        }
      }
    } finally {
      withdraw(job);
    }
    job.rethrowFailure();
  }

  /**
   * Runs {@code action} under the monitor on the helper, unless the task is inside a request. An
   * action that has begun goes on by itself after {@code timeout}, or once the caller is killed.
   */
  void runAside(Runnable action, Duration timeout) throws InterruptedException {
    long start = System.nanoTime();
    TaskContext caller = TaskContext.get();
    Job job = new Job(action);
    submit(job);
    try {
      while (!job.ended.await(LOOK_INTERVAL_MS, TimeUnit.MILLISECONDS)) {
        boolean isLate = Duration.ofNanos(System.nanoTime() - start).compareTo(timeout) > 0;
        if (isLate || (caller != null && caller.isInterrupted()) || withdrawIfBlocked(job)) {
          return;
        }
      }
    } finally {
      withdraw(job);
    }
    job.rethrowFailure();
  }

  private synchronized void submit(Job job) {
    if (helper == null) {
      Thread started = new Thread(this::serve, "memledger-spiller");
      started.setDaemon(true);
      started.setContextClassLoader(taskClassLoader);
      started.start();
      helper = started;
    }
    jobs.add(job);
  }

  /** A helper that has not had the processor yet is no reason to give up. */
  private synchronized boolean withdrawIfBlocked(Job job) {
    boolean outside = helper != null && !helperIsInside;
    return outside && helper.getState() == Thread.State.BLOCKED && withdraw(job);
  }

  private synchronized boolean withdraw(Job job) {
    return jobs.remove(job);
  }

  private void serve() {
    synchronized (monitor) {
      helperIsInside = true;
      for (Job job = nextJob(); job != null; job = nextJob()) {
        job.run();
      }
    }
  }

  private synchronized Job nextJob() {
    Job job = jobs.poll();
    if (job == null) {
      helper = null;
      helperIsInside = false;
    }
    return job;
  }

  private static final class Job {
    private final Runnable action;
    private final CountDownLatch ended = new CountDownLatch(1);
    private Throwable failure;

    Job(Runnable action) {
      this.action = action;
    }

    void run() {
      try {
        action.run();
      } catch (Throwable e) {
        failure = e;
      } finally {
        ended.countDown();
      }
    }

    void rethrowFailure() {
      if (failure != null) {
        Platform.throwException(failure);
      }
    }
  }
}
