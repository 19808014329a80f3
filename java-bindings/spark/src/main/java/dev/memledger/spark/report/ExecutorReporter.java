package dev.memledger.spark.report;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.apache.spark.TaskContext;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.util.TaskFailureListener;

/**
 * Names the holders in one JVM's ledger, and sends its recording to the driver. It never throws.
 */
public final class ExecutorReporter {
  /** The most that a killed executor takes with it. */
  private static final Duration INTERVAL = Duration.ofSeconds(2);

  /** Keeps an executor whose tasks are tiny from sending after each of them. */
  private static final Duration LEAST_INTERVAL = Duration.ofMillis(250);

  private static final String SEND = "send the memory recording to the driver";

  private final MemoryManager ledger;
  private final Harmless harmless = new Harmless();
  private final Map<Long, WatchedTask> tasks = new ConcurrentHashMap<>();

  // Null until the start. With the recorder off there is never a timer, and only failures are sent.
  private volatile PluginContext context;
  private volatile ScheduledExecutorService timer;

  private final AtomicBoolean sendPlanned = new AtomicBoolean();
  private final AtomicBoolean failed = new AtomicBoolean();
  private volatile long lastSent = System.nanoTime();

  /** Creates a reporter that sends nothing before {@link #start}. */
  public ExecutorReporter(MemoryManager ledger) {
    this.ledger = ledger;
  }

  /** Starts to send through {@code context}, which may be an executor's or the driver's own. */
  public void start(PluginContext context) {
    this.context = context;
    harmless.run(
        SEND,
        () -> {
          if (DriverReporter.records(context.conf())) {
            timer = harmless.repeat(SEND, INTERVAL, this::send);
          }
        });
  }

  /**
   * Follows a task. {@code consumers} is called only under the monitor of the task's manager, and
   * {@code obstacle} says why the task may not be restarted.
   */
  public void taskStarted(
      TaskContext task,
      Supplier<List<MemoryConsumer>> consumers,
      Supplier<Optional<String>> obstacle) {
    harmless.run(
        "label a task",
        () -> {
          WatchedTask watched = new WatchedTask(task, ledger, consumers, obstacle, timer != null);
          tasks.put(task.taskAttemptId(), watched);
          task.addTaskFailureListener((TaskFailureListener) (it, why) -> explain(watched, why));
          watched.label();
        });
  }

  /** Hears the answer to a request of one of Spark's consumers. */
  public void answered(long taskId, MemoryMode mode, long asked, long granted) {
    WatchedTask task = tasks.get(taskId);
    if (task != null) {
      harmless.run("name a task's consumers", () -> task.answered(mode, asked, granted));
    }
  }

  /** Hears that Spark's consumers have spilled for the ledger, which has counted that itself. */
  public void spilledForLedger(long taskId) {
    WatchedTask task = tasks.get(taskId);
    if (task != null) {
      harmless.run("count a task's spills", task::passOverSpills);
    }
  }

  /** Hears that the ledger is about to end a task. */
  public void taskEnding(long taskId) {
    WatchedTask task = tasks.remove(taskId);
    if (task != null) {
      harmless.run("count a task's spills", task::noteSpills);
    }
  }

  /** Hears that it has. If no other is running, or a task has failed, Spark may stop next. */
  public void taskEnded(long taskId) {
    if (timer == null || timer.isShutdown()) {
      return;
    }
    long pause = lastSent + LEAST_INTERVAL.toNanos() - System.nanoTime();
    if (failed.getAndSet(false) || (tasks.isEmpty() && pause <= 0)) {
      harmless.run(SEND, this::send);
    } else if (tasks.isEmpty() && !sendPlanned.getAndSet(true)) {
      Runnable later = () -> harmless.run(SEND, this::send);
      harmless.run(SEND, () -> timer.schedule(later, pause, TimeUnit.NANOSECONDS));
    }
  }

  /** Sends what is left. Only in the driver's JVM is the receiver sure to be there still. */
  public void close() {
    if (timer != null) {
      timer.shutdown();
      if (context.executorID().equals("driver")) {
        harmless.run(SEND, () -> deliver(""));
      }
    }
  }

  private void explain(WatchedTask task, Throwable failure) {
    harmless.run(
        "explain a task's failure to the driver",
        () -> {
          Optional<String> explanation = task.explain(failure);
          if (explanation.isPresent()) {
            failed.set(true);
            if (context == null || !context.executorID().equals("driver")) {
              Harmless.LOG.warn("{}", explanation.get());
            }
            if (context != null) {
              deliver(explanation.get());
            }
          }
        });
  }

  /** Waits until the driver has everything, because an executor whose heap ran out exits next. */
  private void deliver(String explanation) throws Exception {
    harmless.run(SEND, this::send);
    context.ask(new Message(context.executorID(), "", explanation).encode());
  }

  /** Synchronized, so that updates leave in the order in which they were taken. */
  private synchronized void send() throws IOException {
    if (timer != null) {
      sendPlanned.set(false);
      lastSent = System.nanoTime();
      context.send(new Message(context.executorID(), ledger.recorder().takeUpdate(), "").encode());
    }
  }
}
