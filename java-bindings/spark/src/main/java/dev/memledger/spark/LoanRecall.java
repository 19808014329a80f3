package dev.memledger.spark;

import dev.memledger.spark.operators.Reading;
import java.io.IOException;
import java.time.Duration;
import java.util.Comparator;
import java.util.ConcurrentModificationException;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Takes a loan back from one task, for another's request, by spilling what the task is reading.
 *
 * <p>The asker holds its own task's monitor, and the borrower may be recalling from it in turn. So
 * the asker takes none of the borrower's locks, and only waits a while for a thread that does. That
 * thread takes them in the borrower's order: the task's monitor, which shuts out its requests, its
 * permit, the reader's lock, and its context.
 */
final class LoanRecall {
  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);

  /** A slower spill goes on without its asker. */
  private static final Duration LONGEST_WAIT = Duration.ofSeconds(30);

  private final TaskContext task;
  private final TaskMonitor monitor;
  private final RestartPermit permit;
  private final Supplier<List<MemoryConsumer>> sparkConsumers;

  /** The ledger counts what is freed while the asker waits. The task itself reports the rest. */
  private final Runnable afterCountedSpill;

  /** These still hold the page of the row in hand, but have no more to give. */
  private final Set<MemoryConsumer> spilled = ConcurrentHashMap.newKeySet();

  private volatile boolean isSpilling;

  LoanRecall(
      TaskContext task,
      TaskMonitor monitor,
      RestartPermit permit,
      Supplier<List<MemoryConsumer>> sparkConsumers,
      Runnable afterCountedSpill) {
    this.task = task;
    this.monitor = monitor;
    this.permit = permit;
    this.sparkConsumers = sparkConsumers;
    this.afterCountedSpill = afterCountedSpill;
  }

  /** Frees {@code bytes} if it can. No failure of the spill reaches the caller. */
  void recall(MemoryMode mode, long bytes, Duration timeout) throws InterruptedException {
    if (!isSpilling && !mayFree(mode)) {
      return;
    }
    AtomicBoolean askerWaits = new AtomicBoolean(true);
    Runnable action =
        () -> {
          TaskScope.run(task, () -> free(mode, bytes));
          if (askerWaits.get()) {
            afterCountedSpill.run();
          }
        };
    try {
      monitor.runAside(
          () -> permit.runIfValid(action),
          timeout.compareTo(LONGEST_WAIT) < 0 ? timeout : LONGEST_WAIT);
    } finally {
      askerWaits.set(false);
    }
  }

  /** Looks without the task's monitor, so that a call with nothing to do starts no thread. */
  private boolean mayFree(MemoryMode mode) {
    try {
      return !task.isInterrupted() && !readings(mode).isEmpty();
    } catch (ConcurrentModificationException e) {
      // The task is inside a request, or ending.
      return false;
    }
  }

  private List<Reading> readings(MemoryMode mode) {
    return sparkConsumers.get().stream()
        .flatMap(consumer -> Reading.of(consumer).stream())
        .filter(it -> it.consumer().getMode() == mode && it.consumer().getUsed() > 0)
        .filter(it -> it.isAffordable() && !spilled.contains(it.consumer()))
        .toList();
  }

  /** Spills the largest first. */
  private void free(MemoryMode mode, long bytes) {
    isSpilling = true;
    try {
      for (long missing = bytes; missing > 0 && !task.isInterrupted(); ) {
        Reading largest =
            readings(mode).stream()
                .max(Comparator.comparingLong(it -> it.consumer().getUsed()))
                .orElse(null);
        if (largest == null) {
          return;
        }
        long held = largest.consumer().getUsed();
        spilled.add(largest.consumer());
        spillOrRestart(largest);
        missing -= held - largest.consumer().getUsed();
      }
    } finally {
      isSpilling = false;
    }
  }

  /** A spill that fails halfway has used up rows. The task must be killed before it reads on. */
  private void spillOrRestart(Reading reading) {
    synchronized (reading.readerLock()) {
      try {
        spillUnlessEnding(reading);
      } catch (Throwable failure) {
        boolean wasKilled = task.isInterrupted();
        permit.restartForLostRows();
        if (!wasKilled) {
          LOG.warn(
              "Task {} could not spill what it had borrowed, and will run again",
              task.taskAttemptId(),
              failure);
        }
      }
    }
  }

  /** The task cannot begin its completion, which frees its operators, while its context is held. */
  private void spillUnlessEnding(Reading reading) throws IOException {
    synchronized (task) {
      if (!task.isCompleted()) {
        reading.spill(new AnotherTask(reading.consumer().getMode()), task.taskMetrics());
      }
    }
  }

  /** A consumer spills its reader only for a trigger that is not itself. */
  private final class AnotherTask extends PluginConsumer {
    AnotherTask(MemoryMode mode) {
      super(task.taskMemoryManager(), mode, "loans");
    }

    @Override
    public long spill(long bytes, MemoryConsumer trigger) {
      return 0;
    }
  }
}
