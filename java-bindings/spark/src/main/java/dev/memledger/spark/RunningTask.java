package dev.memledger.spark;

import dev.memledger.MemoryManager;
import dev.memledger.StepAsideException;
import dev.memledger.TaskCancelledException;
import dev.memledger.TaskFigures;
import dev.memledger.TaskReport;
import dev.memledger.spark.report.ExecutorReporter;
import java.time.Duration;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.util.TaskFailureListener;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One of Spark's tasks as the ledger knows it. */
final class RunningTask {
  /** What all tasks of one executor have in common. */
  record Shared(
      OpenLedger ledger,
      TaskFields fields,
      Restarts restarts,
      ExecutorReporter reporter,
      boolean elastic) {}

  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);

  private final TaskContext context;
  private final long id;
  private final Shared shared;
  private final OpenLedger ledger;
  private final RestartPermit permit;
  private final SpillBridge bridge;

  /** Empty under Spark's sharing, where a short grant stays short. */
  private final Map<MemoryMode, LastResort> lastResorts = new EnumMap<>(MemoryMode.class);

  // Guarded by this.
  private boolean interruptedOrEnded;

  private RunningTask(TaskContext context, Shared shared) {
    this.context = context;
    this.id = context.taskAttemptId();
    this.shared = shared;
    this.ledger = shared.ledger();
    this.permit = RestartPermit.open(context, ledger, shared.restarts());
    this.bridge = new SpillBridge(context, ledger, this::sparkConsumers);
  }

  static RunningTask start(TaskContext context, Shared shared) {
    RunningTask task = new RunningTask(context, shared);
    if (shared.elastic()) {
      Arrays.stream(MemoryMode.values()).forEach(task::addLastResort);
    }
    shared.reporter().taskStarted(context, task::sparkConsumers, task.permit::obstacle);
    // An engine that was told to step aside throws whatever it likes. Listeners run last to first,
    // so the reporter's then finds the task killed.
    context.addTaskFailureListener(
        (TaskFailureListener) (failed, why) -> task.permit.restartIfAside());
    return task;
  }

  private void addLastResort(MemoryMode mode) {
    LastResort lastResort =
        new LastResort(
            context.taskMemoryManager(),
            mode,
            (least, most) -> acquireRequired(least, most, mode),
            () -> share(mode),
            this::abandonWorkers);
    lastResorts.put(mode, lastResort);
    lastResort.register();
  }

  RestartPermit permit() {
    return permit;
  }

  private long share(MemoryMode mode) {
    return ledger.get(open -> open.taskShare(id, Modes.ofLedger(mode)), 0L);
  }

  private List<MemoryConsumer> sparkConsumers() {
    return shared.fields().sparkConsumers(context.taskMemoryManager());
  }

  /** Answers one of Spark's requests. {@code ordinary} asks the ledger by the usual rules. */
  long answer(long bytes, MemoryMode mode, LongSupplier ordinary) {
    bridge.noteRequest();
    LastResort lastResort = lastResorts.get(mode);
    if (lastResort != null && permit.isPending() && wouldBorrow(bytes, mode)) {
      permit.awaitVerdict();
    }
    long granted = 0;
    try {
      granted = lastResort == null ? ordinary.getAsLong() : lastResort.answer(bytes, ordinary);
      return granted;
    } catch (TaskCancelledException | StepAsideException e) {
      throw asKill(e);
    } finally {
      shared.reporter().answered(id, Modes.ofLedger(mode), bytes, granted);
    }
  }

  private boolean wouldBorrow(long bytes, MemoryMode mode) {
    return bytes > share(mode) - ledger.get(open -> figures(open, mode).used(), 0L);
  }

  void released(long bytes, MemoryMode mode) {
    LastResort lastResort = lastResorts.get(mode);
    if (lastResort != null) {
      lastResort.released(bytes);
    }
  }

  private long acquireRequired(long least, long most, MemoryMode mode) {
    permit.awaitVerdict();
    try {
      return ledger.get(
          open -> open.acquireRequiredRange(least, most, id, Modes.ofLedger(mode)), 0L);
    } catch (TaskCancelledException | StepAsideException e) {
      throw asKill(e);
    }
  }

  private void abandonWorkers() {
    RuntimeException refusal =
        new IllegalStateException("task " + id + " was refused memory that it cannot do without");
    if (PythonWorkers.abandon(context, refusal)) {
      throw refusal;
    }
  }

  /** Spark runs a killed task again for free. A task that its own code cancelled must fail. */
  private RuntimeException asKill(RuntimeException cause) {
    if (cause instanceof StepAsideException) {
      LOG.info("{}", cause.getMessage());
      permit.restartIfAside();
    }
    context.killTaskIfInterrupted();
    return cause;
  }

  void spillSparkConsumers(MemoryMode mode, long bytes, Duration timeout)
      throws InterruptedException {
    try {
      bridge.spillSparkConsumers(mode, bytes, timeout);
    } finally {
      shared.reporter().spilledForLedger(id);
    }
  }

  /** Ends the waits of a killed task. As in Spark, it still gets memory that is free. */
  synchronized void interruptIfKilled() {
    if (!interruptedOrEnded && context.isInterrupted()) {
      ledger.run(open -> open.interruptTask(id));
      interruptedOrEnded = true;
    }
  }

  /** Returns what the task still held. From now on requests under its id are cancelled. */
  long end() {
    synchronized (this) {
      interruptedOrEnded = true;
    }
    permit.end();
    shared.reporter().taskEnding(id);
    long freed = ledger.get(this::retire, 0L);
    shared.reporter().taskEnded(id);
    return freed;
  }

  private long retire(MemoryManager open) {
    boolean consumersLeak = false;
    for (MemoryMode mode : MemoryMode.values()) {
      addToSparksMetrics(figures(open, mode), mode);
      consumersLeak |= open.getConsumerMemoryUsageForTask(id, Modes.ofLedger(mode)) > 0;
    }
    TaskReport report = open.retireTask(id);
    if (consumersLeak && report.freedBytes() > 0) {
      // Spark's own report of a leak cannot name the ledger's consumers.
      LOG.warn("{}", report.text());
    }
    return report.freedBytes();
  }

  private void addToSparksMetrics(TaskFigures figures, MemoryMode mode) {
    TaskMetrics metrics = context.taskMetrics();
    metrics.incMemoryBytesSpilled(figures.spilledBytes());
    // Spark's figure is the sum of its operators' peaks.
    metrics.incPeakExecutionMemory(figures.consumerPeaks());
    shared.fields().raisePeak(context.taskMemoryManager(), mode, figures.peak());
  }

  private TaskFigures figures(MemoryManager open, MemoryMode mode) {
    return open.taskFigures(id, Modes.ofLedger(mode));
  }
}
