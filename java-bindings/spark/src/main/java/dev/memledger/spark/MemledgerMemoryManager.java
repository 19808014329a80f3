package dev.memledger.spark;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryPool;
import dev.memledger.Metrics;
import dev.memledger.TaskCancelledException;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.UnifiedMemoryManager;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.memory.MemoryStore;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;

/**
 * Spark's memory manager, answered by a ledger. Its monitor is the ledger's storage lock, because
 * {@link MemoryStore} relies on it; execution requests that fit do not take it.
 *
 * <p>The plugin reaches it through the two interfaces, which all class loaders share.
 */
final class MemledgerMemoryManager extends UnifiedMemoryManager
    implements ExecutorPlugin, LongSupplier {
  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);
  private static final long WATCH_INTERVAL_MS = 50;

  /** Stands for {@link #asking} in the ledger, whose block ids are numbers. */
  private static final long ASKING_BLOCK = 1;

  private final MemoryManager ledger;
  private final MemoryStore store;
  private final RunningTasks tasks;
  private final UnmanagedMemory unmanaged;
  private final ScheduledExecutorService watcher =
      Executors.newSingleThreadScheduledExecutor(MemledgerMemoryManager::newWatcherThread);

  /** The block for which the monitor's holder is acquiring storage. */
  private BlockId asking;

  /** Set just before the ledger closes: Spark still reads figures and releases blocks later. */
  private volatile Metrics lastMetrics;

  MemledgerMemoryManager(StockSizes sizes, MemoryManager ledger, MemoryStore store)
      throws ReflectiveOperationException {
    super(
        sizes.correctedConf(), sizes.stock().maxHeapMemory(), sizes.onHeapRegion(), sizes.cores());
    this.ledger = ledger;
    this.store = store;
    this.tasks = new RunningTasks(ledger);
    this.unmanaged = new UnmanagedMemory(sizes, ledger);
  }

  /** Connects the ledger's callbacks and starts watching for what Spark does not announce. */
  void start() {
    ledger.setStorageLock(this);
    ledger.setEvictor(this::evict);
    ledger.setTaskSpiller(tasks::spillJvmConsumers);
    watcher.scheduleWithFixedDelay(this::watch, 0, WATCH_INTERVAL_MS, TimeUnit.MILLISECONDS);
  }

  MemoryManager ledger() {
    return ledger;
  }

  /** Returns the ledger's {@code mm_handle}. */
  @Override
  public long getAsLong() {
    return ledger.handle();
  }

  @Override
  public void init(PluginContext context, Map<String, String> extraConf) {
    LedgerGauges.register(context.metricRegistry(), this::metrics);
  }

  @Override
  public void onTaskStart() {
    tasks.start(TaskContext.get());
  }

  @Override
  public void shutdown() {
    watcher.shutdown();
    lastMetrics = metrics();
    ledger.close();
  }

  @Override
  public synchronized boolean acquireStorageMemory(BlockId block, long bytes, MemoryMode mode) {
    BlockId outer = asking;
    asking = block;
    try {
      unmanaged.update(mode);
      boolean granted = ledger.acquireStorageMemory(ASKING_BLOCK, bytes, Modes.ofLedger(mode));
      if (!granted && LOG.isInfoEnabled()) {
        String why = ledger.explainStorage(Modes.ofLedger(mode));
        LOG.info("No room for {} (here block {}): {}", block, ASKING_BLOCK, why);
      }
      return granted;
    } catch (IllegalStateException e) {
      requireStopped(e);
      return false;
    } finally {
      asking = outer;
    }
  }

  @Override
  public boolean acquireUnrollMemory(BlockId block, long bytes, MemoryMode mode) {
    // Spark's final releaseUnrollMemory releases storage.
    return acquireStorageMemory(block, bytes, mode);
  }

  @Override
  public void releaseStorageMemory(long bytes, MemoryMode mode) {
    try {
      ledger.releaseStorageMemory(bytes, Modes.ofLedger(mode));
    } catch (IllegalStateException e) {
      requireStopped(e);
    }
  }

  @Override
  public long acquireExecutionMemory(long bytes, long taskId, MemoryMode mode) {
    if (bytes == 0) {
      // This is how a proxy registers, and that must not count its task among the active ones.
      return 0;
    }
    try {
      unmanaged.update(mode);
      return ledger.acquireExecutionMemory(bytes, taskId, Modes.ofLedger(mode));
    } catch (TaskCancelledException e) {
      // Spark retries a killed task without counting. One that its own code cancelled must fail.
      throw tasks.killReason(taskId).<RuntimeException>map(TaskKilledException::new).orElse(e);
    } catch (IllegalStateException e) {
      requireStopped(e);
      throw new TaskKilledException("Spark is stopping");
    }
  }

  @Override
  public void releaseExecutionMemory(long bytes, long taskId, MemoryMode mode) {
    try {
      ledger.releaseExecutionMemory(bytes, taskId, Modes.ofLedger(mode));
    } catch (IllegalStateException e) {
      requireStopped(e);
    }
  }

  @Override
  public long releaseAllExecutionMemoryForTask(long taskId) {
    return whileRunning(() -> tasks.end(taskId), 0L);
  }

  @Override
  public long getExecutionMemoryUsageForTask(long taskId) {
    return whileRunning(() -> ledger.getExecutionMemoryUsageForTask(taskId), 0L);
  }

  @Override
  public long maxOnHeapStorageMemory() {
    return whileRunning(ledger::maxOnHeapStorageMemory, maxHeapMemory());
  }

  @Override
  public long maxOffHeapStorageMemory() {
    return whileRunning(ledger::maxOffHeapStorageMemory, maxOffHeapMemory());
  }

  long used(MemoryMode mode, MemoryPool pool) {
    return whileRunning(() -> ledger.poolInfo(Modes.ofLedger(mode), pool).used(), 0L);
  }

  private Metrics metrics() {
    try {
      return ledger.metrics();
    } catch (IllegalStateException e) {
      requireStopped(e);
      return lastMetrics;
    }
  }

  /** Runs under this monitor, so {@link #asking} is this thread's, or null for native code. */
  private void evict(dev.memledger.MemoryMode mode, long block, long bytes) {
    Option<BlockId> needsRoom = Option.apply(block == ASKING_BLOCK ? asking : null);
    store.evictBlocksToFreeSpace(needsRoom, bytes, Modes.ofSpark(mode));
  }

  /** Passes on to native code, whose requests do not come through here, what Spark has learnt. */
  private void watch() {
    try {
      tasks.cancelKilled();
      unmanaged.update(MemoryMode.ON_HEAP);
      unmanaged.update(MemoryMode.OFF_HEAP);
    } catch (RuntimeException | OutOfMemoryError e) {
      // Letting it escape would end the schedule for good.
      if (lastMetrics == null) {
        LOG.warn("Could not check for killed tasks and unmanaged memory; trying again", e);
      }
    }
  }

  private static Thread newWatcherThread(Runnable work) {
    Thread thread = new Thread(work, "memledger-watcher");
    thread.setDaemon(true);
    return thread;
  }

  private <T> T whileRunning(Supplier<T> call, T afterStop) {
    try {
      return call.get();
    } catch (IllegalStateException e) {
      requireStopped(e);
      return afterStop;
    }
  }

  private void requireStopped(IllegalStateException failure) {
    if (lastMetrics == null) {
      throw failure;
    }
  }
}
