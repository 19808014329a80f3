package dev.memledger.bench;

import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.LongConsumer;

/** Execution requests, while another thread reads the metrics a thousand times a second. */
final class Watched implements Workload {
  private final Host host;
  private final LongAdder reads = new LongAdder();
  private ScheduledExecutorService watcher;
  private long resumed;

  Watched(Host host) {
    this.host = host;
  }

  @Override
  public LongConsumer stepOf(int thread) {
    return Calls.cycling(host.task(thread).execution());
  }

  @Override
  public void resume() {
    watcher = Executors.newSingleThreadScheduledExecutor();
    watcher.scheduleAtFixedRate(this::read, 0, 1, TimeUnit.MILLISECONDS);
    resumed = System.nanoTime();
  }

  @Override
  public void pause(long steps) {
    long due = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - resumed);
    watcher.shutdown();
    long done = reads.sumThenReset();
    Workload.require(done >= due / 2, done + " reads in " + due + " ms");
  }

  private void read() {
    if (host.readMetrics() >= Calls.RESIDENTS * Calls.RESIDENT_BYTES) {
      reads.increment();
    }
  }
}
