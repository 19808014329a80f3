package dev.memledger.spark;

import dev.memledger.MemoryManager;
import java.lang.reflect.Method;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.UnifiedMemoryManager;

/** Tells the ledger what Spark 4 has polled from the users of unmanaged memory. */
final class UnmanagedMemory {
  private static final String INTERVAL = "spark.memory.unmanagedMemoryPollingInterval";

  private final UnifiedMemoryManager stock;
  private final MemoryManager ledger;
  private final AtomicLongArray told = new AtomicLongArray(MemoryMode.values().length);

  /** Null if Spark does not poll. */
  private final Method polled;

  UnmanagedMemory(StockSizes sizes, MemoryManager ledger) throws NoSuchMethodException {
    this.stock = sizes.stock();
    this.ledger = ledger;
    if (sparkCanPoll() && sizes.conf().getTimeAsMs(INTERVAL, "0") > 0) {
      polled =
          UnifiedMemoryManager.class.getDeclaredMethod("getUnmanagedMemoryUsed", MemoryMode.class);
      polled.setAccessible(true);
    } else {
      polled = null;
    }
  }

  private static boolean sparkCanPoll() {
    return UnifiedMemoryManager.class.getResource("UnmanagedMemoryConsumer.class") != null;
  }

  void update(MemoryMode mode) {
    if (polled == null || read(mode) == told.get(mode.ordinal())) {
      return;
    }
    // Read again under the lock, so that an older figure never overwrites a newer one.
    synchronized (this) {
      long bytes = read(mode);
      ledger.setUnmanagedMemory(bytes, Modes.ofLedger(mode));
      told.set(mode.ordinal(), bytes);
    }
  }

  private long read(MemoryMode mode) {
    try {
      return (Long) polled.invoke(stock, mode);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }
}
