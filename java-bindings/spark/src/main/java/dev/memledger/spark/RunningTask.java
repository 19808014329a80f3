package dev.memledger.spark;

import dev.memledger.MemoryManager;
import dev.memledger.StepAsideException;
import dev.memledger.TaskCancelledException;
import dev.memledger.TaskFigures;
import dev.memledger.TaskReport;
import dev.memledger.spark.operators.Loans;
import dev.memledger.spark.report.ExecutorReporter;
import java.time.Duration;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.LongUnaryOperator;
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
      Reruns reruns,
      ExecutorReporter reporter,
      boolean elastic) {}

  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);

  private final TaskContext context;
  private final long id;
  private final Shared shared;
  private final OpenLedger ledger;
  private final RestartPermit permit;
  private final TaskMonitor monitor;
  private final SpillBridge bridge;
  private final LoanRecall loanRecall;

  /** Empty under Spark's sharing, where a short grant stays short. */
  private final Map<MemoryMode, LastResort> lastResorts = new EnumMap<>(MemoryMode.class);

  // Guarded by this.
  private boolean interruptedOrEnded;

  private RunningTask(TaskContext context, Shared shared) {
    this.context = context;
    this.id = context.taskAttemptId();
    this.shared = shared;
    this.ledger = shared.ledger();
    this.permit =
        RestartPermit.open(
            context, ledger, shared.restarts(), shared.reruns().earlierAttempt(context));
    this.monitor = new TaskMonitor(context.taskMemoryManager());
    this.bridge = new SpillBridge(context, ledger, monitor, this::sparkConsumers);
    this.loanRecall =
        new LoanRecall(
            context,
            monitor,
            permit,
            this::sparkConsumers,
            () -> shared.reporter().spilledForLedger(id));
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
    LastResort lastResort = new LastResort(context.taskMemoryManager(), mode, new InMode(mode));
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
  long answer(long bytes, MemoryMode mode, LongUnaryOperator ordinary) {
    monitor.noteRequest();
    LastResort lastResort = lastResorts.get(mode);
    long granted = 0;
    try {
      granted =
          lastResort == null
              ? ordinary.applyAsLong(bytes)
              : lastResort.answer(bytes, () -> ordinary.applyAsLong(toAskFor(bytes, mode)));
      return granted;
    } catch (TaskCancelledException | StepAsideException e) {
      throw asKill(e);
    } finally {
      shared.reporter().answered(id, Modes.ofLedger(mode), bytes, granted);
    }
  }

  /** Leaves out the part of a request that would be a loan which could not be taken back. */
  private long toAskFor(long bytes, MemoryMode mode) {
    if (!Modes.isLent(mode)) {
      return bytes;
    }
    long withinShare = share(mode) - ledger.get(open -> figures(open, mode).used(), 0L);
    if (bytes <= withinShare) {
      return bytes;
    }
    if (!Loans.couldBeRecalled(sparkConsumers())) {
      return Math.max(0, withinShare);
    }
    if (permit.isPending()) {
      permit.awaitVerdict();
    }
    return bytes;
  }

  void released(long bytes, MemoryMode mode) {
    LastResort lastResort = lastResorts.get(mode);
    if (lastResort != null) {
      lastResort.released(bytes);
    }
  }

  /** Makes a request that may wait, and in which the task may have to step aside. */
  private long insist(Function<MemoryManager, Long> request) {
    permit.awaitVerdict();
    try {
      return ledger.get(request, 0L);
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

  void recallLoan(MemoryMode mode, long bytes, Duration timeout) throws InterruptedException {
    loanRecall.recall(mode, bytes, timeout);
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
    if (permit.hasSteppedAside()) {
      shared.reruns().steppedAside(context);
    }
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

  private final class InMode implements LastResort.Task {
    private final MemoryMode mode;

    InMode(MemoryMode mode) {
      this.mode = mode;
    }

    @Override
    public long acquireRequired(long least, long most) {
      return insist(open -> open.acquireRequiredRange(least, most, id, Modes.ofLedger(mode)));
    }

    @Override
    public long acquireDue(long bytes) {
      return insist(open -> open.acquireDue(bytes, id, Modes.ofLedger(mode)));
    }

    @Override
    public long share() {
      return RunningTask.this.share(mode);
    }

    @Override
    public void beforeDeath() {
      abandonWorkers();
    }
  }
}
