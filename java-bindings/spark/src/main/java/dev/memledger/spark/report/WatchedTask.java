package dev.memledger.spark.report;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import dev.memledger.MemoryRefusedException;
import dev.memledger.MemoryTimeoutException;
import dev.memledger.Recorder;
import dev.memledger.Recorder.Fault;
import dev.memledger.spark.operators.OperatorKind;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.WeakHashMap;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.SparkOutOfMemoryError;
import org.apache.spark.unsafe.map.BytesToBytesMap;
import org.apache.spark.util.collection.Spillable;

/**
 * Tells the recorder what Spark knows of one task and the ledger cannot see: its consumers, their
 * spills, and why it failed. Spark announces none of these, so they are read when the task asks for
 * memory.
 */
final class WatchedTask {
  /** A task's operators are set up within its first requests, so each of those is looked at. */
  private static final int FIRST_REQUESTS = 32;

  /** Exceptions can be their own causes. */
  private static final int CAUSES = 16;

  /** DataFusion's words. Comet's pool refuses an operator beyond its part without asking Spark. */
  private static final Pattern ENGINE_REFUSAL =
      Pattern.compile(
          "Additional allocation failed|Failed to acquire \\d+ bytes|Resources exhausted");

  private record Operator(OperatorKind kind, MemoryMode mode) {}

  private final TaskContext context;
  private final MemoryManager ledger;

  /** If the task is not recorded, names matter only for explaining a shortfall. */
  private final boolean recorded;

  private final Supplier<List<MemoryConsumer>> consumers;
  private final Supplier<Optional<String>> obstacle;

  // All guarded by this. Whoever also holds the task manager's monitor has taken that first.
  private final Map<MemoryConsumer, OperatorKind> kinds = new WeakHashMap<>();
  private final Map<Operator, Long> held = new HashMap<>();
  private Optional<OperatorKind> lastTableUser = Optional.empty();
  private Operator lastShort;
  private long requests;
  private long grantedBytes;
  private long nextLookAt;
  private long spilledBytes;
  private boolean isShort;

  WatchedTask(
      TaskContext context,
      MemoryManager ledger,
      Supplier<List<MemoryConsumer>> consumers,
      Supplier<Optional<String>> obstacle,
      boolean recorded) {
    this.recorded = recorded;
    this.context = context;
    this.ledger = ledger;
    this.consumers = consumers;
    this.obstacle = obstacle;
  }

  void label() {
    String query = context.getLocalProperty("spark.sql.execution.id");
    String description = context.getLocalProperty("spark.job.description");
    Recorder.Label label =
        new Recorder.Label(
            context.stageId(),
            context.partitionId(),
            context.numPartitions(),
            query == null ? Recorder.NO_SQL_EXECUTION : Long.parseLong(query),
            Objects.requireNonNullElse(description, ""));
    ledger.recorder().labelTask(context.taskAttemptId(), label);
  }

  /** An engine may ask a million times, so later requests count only once the task has grown. */
  synchronized void answered(MemoryMode mode, long asked, long granted) {
    boolean wasShort = isShort;
    isShort = granted < asked;
    grantedBytes += granted;
    boolean early = recorded && ++requests <= FIRST_REQUESTS;
    boolean due = early || isShort || wasShort || (recorded && grantedBytes >= nextLookAt);
    if (due && Thread.holdsLock(context.taskMemoryManager())) {
      nextLookAt = grantedBytes + grantedBytes / 8;
      boolean wanted = early || isShort || kinds.containsValue(OperatorKind.HASH_TABLE);
      Optional<OperatorKind> tableUser =
          wanted ? OperatorKind.tableUserOnStack() : Optional.empty();
      lookAtConsumers(tableUser);
      // Spark lists a consumer only after its first request, so a table is named at the next one.
      lastTableUser = early ? tableUser : Optional.empty();
      noteSpills();
      if (isShort) {
        lastShort = largest(mode);
      }
    }
  }

  /** Names a table that was set up late after the operator that is asking, unless that has one. */
  private void nameLateTable(OperatorKind asking) {
    List<MemoryConsumer> holding = kinds.keySet().stream().filter(it -> it.getUsed() > 0).toList();
    if (holding.stream()
        .noneMatch(it -> it instanceof BytesToBytesMap && asking.equals(kinds.get(it)))) {
      holding.stream()
          .filter(it -> OperatorKind.HASH_TABLE.equals(kinds.get(it)))
          .max(Comparator.comparingLong(MemoryConsumer::getUsed))
          .ifPresent(table -> kinds.put(table, asking));
    }
  }

  private void lookAtConsumers(Optional<OperatorKind> tableUser) {
    List<MemoryConsumer> all = consumers.get();
    all.forEach(
        consumer -> kinds.computeIfAbsent(consumer, it -> OperatorKind.of(it, lastTableUser)));
    tableUser.ifPresent(this::nameLateTable);

    Map<Operator, Long> now = new HashMap<>();
    held.keySet().forEach(operator -> now.put(operator, 0L));
    for (MemoryConsumer consumer : all) {
      OperatorKind kind = kinds.get(consumer);
      Operator operator = new Operator(kind, MemoryMode.valueOf(consumer.getMode().name()));
      now.merge(operator, Math.max(0, consumer.getUsed()), Long::sum);
    }
    now.forEach(
        (operator, bytes) -> {
          if (!bytes.equals(held.put(operator, bytes))) {
            OperatorKind kind = operator.kind();
            long task = context.taskAttemptId();
            ledger
                .recorder()
                .noteOperator(task, operator.mode(), kind.name(), bytes, kind.canSpill());
          }
        });
  }

  /** Returns the operator that is likeliest to spill: the largest one that can. */
  private Operator largest(MemoryMode mode) {
    return held.entrySet().stream()
        .filter(entry -> entry.getKey().mode() == mode && entry.getKey().kind().canSpill())
        .max(Map.Entry.comparingByValue())
        .map(Map.Entry::getKey)
        .orElse(new Operator(new OperatorKind("Spark", true), mode));
  }

  /** Reports what the task has spilled since the last look as one spill. Returns whether it has. */
  synchronized boolean noteSpills() {
    long before = spilledBytes;
    passOverSpills();
    if (spilledBytes == before) {
      return false;
    }
    String tungstenMode = context.taskMemoryManager().getTungstenMemoryMode().name();
    Operator spiller = lastShort == null ? largest(MemoryMode.valueOf(tungstenMode)) : lastShort;
    String name = spiller.kind().name();
    ledger.noteSpill(context.taskAttemptId(), spiller.mode(), name, spilledBytes - before);
    return true;
  }

  /** Counts the spills so far as reported. */
  synchronized void passOverSpills() {
    // An RDD's collections add to the task's metrics only when they are done.
    long ofCollections = 0;
    for (MemoryConsumer consumer : kinds.keySet()) {
      ofCollections += consumer instanceof Spillable<?> it ? it.memoryBytesSpilled() : 0;
    }
    long inMetrics = context.taskMetrics().memoryBytesSpilled();
    spilledBytes = Math.max(spilledBytes, Math.max(ofCollections, inMetrics));
  }

  /** Returns the text for the driver's log, if memory played a part in the failure. */
  synchronized Optional<String> explain(Throwable failure) {
    boolean recovered = noteSpills();
    List<Throwable> causes =
        Stream.iterate(failure, Objects::nonNull, Throwable::getCause).limit(CAUSES).toList();
    Fault fault;
    if (context.isInterrupted()) {
      fault = Fault.KILLED;
    } else if (causes.stream().anyMatch(WatchedTask::isRefusal)) {
      fault = Fault.POOL;
    } else if (causes.stream().anyMatch(WatchedTask::isExhaustedHeap)) {
      fault = Fault.HEAP;
    } else {
      // Hash joins and native engines throw what they like after a short grant.
      fault = isShort && !recovered ? Fault.POOL : Fault.UNKNOWN;
    }
    String noRestart =
        obstacle
            .get()
            .filter(reason -> fault == Fault.POOL)
            .map(
                reason -> "\nThe task could neither borrow nor step aside, because " + reason + ".")
            .orElse("");
    return ledger
        .recorder()
        .explainFailure(context.taskAttemptId(), fault, failure.toString())
        .map(text -> text + noRestart);
  }

  private static boolean isRefusal(Throwable cause) {
    return cause instanceof SparkOutOfMemoryError
        || cause instanceof MemoryRefusedException
        || cause instanceof MemoryTimeoutException
        || ENGINE_REFUSAL.matcher(String.valueOf(cause.getMessage())).find();
  }

  /** The JVM throws the same class when it runs out of threads, metaspace or direct buffers. */
  private static boolean isExhaustedHeap(Throwable cause) {
    return cause instanceof OutOfMemoryError
        && String.valueOf(cause.getMessage()).matches("(?s).*(Java heap space|GC overhead).*");
  }
}
