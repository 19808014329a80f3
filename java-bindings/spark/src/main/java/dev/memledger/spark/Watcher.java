package dev.memledger.spark;

import dev.memledger.MemoryManager;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.spark.memory.MemoryMode;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The thread that looks for what nobody announces: kills, step asides, unmanaged memory, and new
 * waits.
 */
final class Watcher {
  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);
  private static final long INTERVAL_MS = 50;

  private final OpenLedger ledger;
  private final RunningTasks tasks;
  private final UnmanagedMemory unmanaged;
  private final ScheduledExecutorService thread =
      Executors.newSingleThreadScheduledExecutor(Daemons.named("memledger-watcher"));

  private long waitsSeen;

  Watcher(OpenLedger ledger, RunningTasks tasks, UnmanagedMemory unmanaged) {
    this.ledger = ledger;
    this.tasks = tasks;
    this.unmanaged = unmanaged;
  }

  void start() {
    thread.scheduleWithFixedDelay(this::look, 0, INTERVAL_MS, TimeUnit.MILLISECONDS);
  }

  void stop() {
    thread.shutdown();
  }

  private void look() {
    try {
      tasks.interruptKilled();
      tasks.pollStepAsides();
      unmanaged.update(MemoryMode.ON_HEAP);
      unmanaged.update(MemoryMode.OFF_HEAP);
      if (LOG.isInfoEnabled()) {
        ledger.run(this::logNewWaits);
      }
    } catch (RuntimeException | OutOfMemoryError e) {
      // Letting it escape would end the schedule for good.
      LOG.warn("Could not check for killed tasks and unmanaged memory; trying again", e);
    }
  }

  private void logNewWaits(MemoryManager open) {
    long waits = open.metrics().waits();
    if (waits != waitsSeen) {
      waitsSeen = waits;
      for (dev.memledger.MemoryMode mode : dev.memledger.MemoryMode.values()) {
        open.waiters(mode).forEach(waiter -> LOG.info("{}", waiter.text()));
      }
    }
  }
}
