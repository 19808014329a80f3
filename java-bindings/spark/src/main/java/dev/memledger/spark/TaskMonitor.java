package dev.memledger.spark;

import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * The monitor of Spark's {@code TaskMemoryManager}, entered so that spills in opposite directions
 * cannot deadlock.
 *
 * <p>Spark holds it while it spills native consumers, whose callbacks may need a lock. That lock's
 * holder may be asking for memory, and so be about to spill Spark's consumers, under this monitor.
 * Java cannot give up entering a monitor, so nobody may be entering while such callbacks run.
 */
final class TaskMonitor {
  private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(2);

  private final Object monitor;

  // Guarded by this.
  private int entering;
  private int callbacksRunning;

  TaskMonitor(Object monitor) {
    this.monitor = monitor;
  }

  /** Runs {@code action} under the monitor, unless its holder stays in a callback for too long. */
  void runUnlessStuck(Runnable action) throws InterruptedException {
    if (Thread.holdsLock(monitor)) {
      action.run();
    } else if (announceEntry()) {
      synchronized (monitor) {
        synchronized (this) {
          entering--;
        }
        monitor.notifyAll();
        action.run();
      }
    }
  }

  /** Runs {@code callbacks} under the monitor, after letting in the threads that are entering. */
  long callHolding(LongSupplier callbacks) {
    synchronized (monitor) {
      boolean interrupted = false;
      while (!announceCallbacks()) {
        try {
          monitor.wait();
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
      try {
        return callbacks.getAsLong();
      } finally {
        endCallbacks();
      }
    }
  }

  private synchronized boolean announceEntry() throws InterruptedException {
    long deadline = System.nanoTime() + PATIENCE_NANOS;
    while (callbacksRunning > 0) {
      long left = deadline - System.nanoTime();
      if (left <= 0) {
        return false;
      }
      TimeUnit.NANOSECONDS.timedWait(this, left);
    }
    entering++;
    return true;
  }

  private synchronized boolean announceCallbacks() {
    if (entering > 0) {
      return false;
    }
    callbacksRunning++;
    return true;
  }

  private synchronized void endCallbacks() {
    callbacksRunning--;
    notifyAll();
  }
}
