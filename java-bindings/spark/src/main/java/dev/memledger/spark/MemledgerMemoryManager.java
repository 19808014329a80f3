package dev.memledger.spark;

import dev.memledger.MemoryManager;
import dev.memledger.Metrics;
import dev.memledger.spark.report.ExecutorReporter;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;
import org.apache.spark.SparkEnv;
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

  /** Stands for {@link #asking} in the ledger, whose block ids are numbers. */
  private static final long ASKING_BLOCK = 1;

  private static final long STOPPED = -1;

  private final OpenLedger ledger;
  private final MemoryManager forEngines;
  private final Restarts restarts = new Restarts();
  private final ExecutorReporter reporter;
  private final RunningTasks tasks;
  private final UnmanagedMemory unmanaged;
  private final PoolViews onHeap;
  private final PoolViews offHeap;
  private final Watcher watcher;

  /** The block for which the monitor's holder is acquiring storage. */
  private BlockId asking;

  /** Spark's sinks read the gauges once more after the ledger has closed. */
  private volatile Metrics lastMetrics;

  MemledgerMemoryManager(StockSizes sizes, MemoryManager created)
      throws ReflectiveOperationException {
    super(
        sizes.correctedConf(), sizes.stock().maxHeapMemory(), sizes.onHeapRegion(), sizes.cores());
    ledger = new OpenLedger(created);
    forEngines = created.guest();
    reporter = new ExecutorReporter(created);
    tasks =
        new RunningTasks(
            new RunningTask.Shared(
                ledger, new TaskFields(), restarts, new Reruns(), reporter, sizes.isElastic()));
    unmanaged = new UnmanagedMemory(sizes.stock(), ledger);
    onHeap = new PoolViews(this, ledger, MemoryMode.ON_HEAP, maxHeapMemory());
    offHeap = new PoolViews(this, ledger, MemoryMode.OFF_HEAP, maxOffHeapMemory());
    watcher = new Watcher(ledger, tasks, unmanaged);
  }

  /** Returns the changes that make the pools of {@code holder} show the ledger. */
  List<Runnable> poolReplacements(UnifiedMemoryManager holder) throws NoSuchFieldException {
    List<Runnable> changes = new ArrayList<>(onHeap.replacements(holder));
    changes.addAll(offHeap.replacements(holder));
    return changes;
  }

  /** Connects the ledger's callbacks and starts watching for what Spark does not announce. */
  synchronized void start() {
    ledger.run(
        open -> {
          open.setStorageLock(this, this::copyPoolSizes);
          open.setEvictor(this::evict);
          open.setTaskSpiller(tasks.spiller());
          open.setLoanRecaller(tasks.loanRecaller());
          for (MemoryMode mode : MemoryMode.values()) {
            open.setLending(Modes.ofLedger(mode), Modes.isLent(mode));
          }
        });
    copyPoolSizes();
    watcher.start();
  }

  /** Returns the ledger as engines get it. */
  MemoryManager ledger() {
    // This starts the task too: another plugin may ask in its own onTaskStart, before this one's.
    // An engine's requests go past the plugin, so this is the last chance to wait for the verdict.
    tasks.currentPermit().ifPresent(RestartPermit::awaitVerdict);
    return forEngines;
  }

  /** Returns the {@code mm_handle} of {@link #ledger}. */
  @Override
  public long getAsLong() {
    return ledger().handle();
  }

  @Override
  public void init(PluginContext context, Map<String, String> extraConf) {
    restarts.connect(context);
    CommitGate.install(
        SparkEnv.get(), () -> tasks.currentPermit().ifPresent(RestartPermit::beginCommit));
    reporter.start(context);
    LedgerGauges.register(context.metricRegistry(), this::metrics);
    LedgerGauges.registerProcess(
        context.metricRegistry(), () -> ledger.get(MemoryManager::processMemory, null));
  }

  @Override
  public void onTaskStart() {
    tasks.startCurrent();
  }

  @Override
  public void shutdown() {
    watcher.stop();
    restarts.stop();
    reporter.close();
    lastMetrics = metrics();
    ledger.close();
  }

  @Override
  public synchronized boolean acquireStorageMemory(BlockId block, long bytes, MemoryMode mode) {
    if (block.isRDD()) {
      // The cache was full when its stage was judged, and this block has been evicted since.
      tasks.currentPermit().ifPresent(RestartPermit::requireAllRows);
    }
    BlockId outer = asking;
    asking = block;
    try {
      unmanaged.update(mode);
      return ledger.get(open -> acquireStorage(open, bytes, Modes.ofLedger(mode)), false);
    } finally {
      asking = outer;
      pools(mode).copySizes();
    }
  }

  private boolean acquireStorage(MemoryManager open, long bytes, dev.memledger.MemoryMode mode) {
    boolean granted = open.acquireStorageMemory(ASKING_BLOCK, bytes, mode);
    if (!granted && LOG.isInfoEnabled()) {
      LOG.info(
          "No room for {} (here block {}): {}", asking, ASKING_BLOCK, open.explainStorage(mode));
    }
    return granted;
  }

  @Override
  public boolean acquireUnrollMemory(BlockId block, long bytes, MemoryMode mode) {
    // Spark's final releaseUnrollMemory releases storage.
    return acquireStorageMemory(block, bytes, mode);
  }

  @Override
  public void releaseStorageMemory(long bytes, MemoryMode mode) {
    ledger.run(open -> open.releaseStorageMemory(bytes, Modes.ofLedger(mode)));
  }

  @Override
  public long acquireExecutionMemory(long bytes, long taskId, MemoryMode mode) {
    if (bytes == 0) {
      // This is how the plugin's consumers register, which must not make their task active.
      return 0;
    }
    unmanaged.update(mode);
    RunningTask task = tasks.find(taskId);
    return task == null
        ? acquireFromLedger(bytes, taskId, mode)
        : task.answer(bytes, mode, most -> acquireFromLedger(most, taskId, mode));
  }

  private long acquireFromLedger(long bytes, long taskId, MemoryMode mode) {
    long granted =
        ledger.get(
            open -> open.acquireExecutionMemory(bytes, taskId, Modes.ofLedger(mode)), STOPPED);
    if (granted == STOPPED) {
      throw new TaskKilledException("Spark is stopping");
    }
    return granted;
  }

  @Override
  public void releaseExecutionMemory(long bytes, long taskId, MemoryMode mode) {
    ledger.run(open -> open.releaseExecutionMemory(bytes, taskId, Modes.ofLedger(mode)));
    tasks.released(bytes, taskId, mode);
  }

  @Override
  public long releaseAllExecutionMemoryForTask(long taskId) {
    return tasks.end(taskId);
  }

  @Override
  public long getExecutionMemoryUsageForTask(long taskId) {
    return ledger.get(open -> open.getExecutionMemoryUsageForTask(taskId), 0L);
  }

  @Override
  public long maxOnHeapStorageMemory() {
    return ledger.get(MemoryManager::maxOnHeapStorageMemory, maxHeapMemory());
  }

  @Override
  public long maxOffHeapStorageMemory() {
    return ledger.get(MemoryManager::maxOffHeapStorageMemory, maxOffHeapMemory());
  }

  private Metrics metrics() {
    Metrics now = ledger.get(MemoryManager::metrics, null);
    return now != null ? now : lastMetrics;
  }

  private PoolViews pools(MemoryMode mode) {
    return mode == MemoryMode.ON_HEAP ? onHeap : offHeap;
  }

  private void copyPoolSizes() {
    onHeap.copySizes();
    offHeap.copySizes();
  }

  /** Runs under this monitor, so {@link #asking} is this thread's, or null for native code. */
  private void evict(dev.memledger.MemoryMode ledgerMode, long block, long bytes) {
    Option<BlockId> needsRoom = Option.apply(block == ASKING_BLOCK ? asking : null);
    MemoryMode mode = Modes.ofSpark(ledgerMode);
    pools(mode).store().evictBlocksToFreeSpace(needsRoom, bytes, mode);
  }
}
