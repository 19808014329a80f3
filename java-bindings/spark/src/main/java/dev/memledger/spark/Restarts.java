package dev.memledger.spark;

import dev.memledger.spark.safety.RecentAttempts;
import dev.memledger.spark.safety.StageAttempt;
import java.io.IOException;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.api.plugin.PluginContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** An executor's two questions to the driver: may a task be restarted, and will it do so now. */
final class Restarts {
  /** The UI counts killed tasks by this text. */
  static final String REASON = "stepped aside to leave its memory to another task";

  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);
  private static final long DRIVER_PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(10);

  /** Tasks start without waiting for the driver's verdict. */
  private final ExecutorService asker =
      Executors.newSingleThreadExecutor(Daemons.named("memledger-restarts"));

  private final RecentAttempts<CompletableFuture<Optional<String>>> verdicts =
      new RecentAttempts<>(attempt -> CompletableFuture.supplyAsync(() -> ask(attempt), asker));

  /** Each may wait long for the driver. */
  private final ExecutorService restarters =
      Executors.newCachedThreadPool(Daemons.named("memledger-restarter"));

  private volatile PluginContext plugin;

  void connect(PluginContext context) {
    plugin = context;
  }

  void stop() {
    asker.shutdownNow();
    restarters.shutdown();
  }

  /** Completes with the reason why {@code task} may not be restarted, or empty if it may. */
  CompletableFuture<Optional<String>> obstacle(TaskContext task) {
    if (asker.isShutdown() || runsOnlyWithOthers(task)) {
      return CompletableFuture.completedFuture(Optional.of("Spark cannot run it again by itself"));
    }
    return verdicts.get(StageAttempt.of(task));
  }

  /** True in a barrier stage, in a continuous query, and in the stages of a real-time query. */
  private static boolean runsOnlyWithOthers(TaskContext task) {
    return task instanceof BarrierTaskContext
        || Stream.of("__is_continuous_processing", "streaming.concurrent.stages.enabled")
            .anyMatch(property -> Boolean.parseBoolean(task.getLocalProperty(property)));
  }

  private Optional<String> ask(StageAttempt attempt) {
    try {
      String obstacle = (String) plugin.ask(DriverRequest.JUDGE_STAGE.message(attempt.words()));
      return obstacle.isEmpty() ? Optional.empty() : Optional.of(obstacle);
    } catch (Exception e) {
      return Optional.of("the driver could not be asked about its stage: " + e);
    }
  }

  /**
   * Returns once {@code task} has been killed. Spark runs a killed task again, and counts no
   * failure.
   *
   * <p>Throwing {@code TaskKilledException} is not enough, because Spark's file writers wrap it in
   * another exception. After the driver's kill the task counts as killed however it ends.
   */
  void restart(TaskContext task) {
    kill(task, /* interrupt= */ false);
  }

  /**
   * The same from a thread that is not the task's. The task may be asleep, so its thread is
   * interrupted. It may also end at any moment, so its Python workers are told first.
   */
  void restartFromOutside(TaskContext task) {
    abandonWorkers(task);
    kill(task, /* interrupt= */ true);
  }

  /** The same without waiting. */
  void restartInBackground(TaskContext task) {
    restarters.execute(() -> restartFromOutside(task));
  }

  private void kill(TaskContext task, boolean interrupt) {
    if (!task.isInterrupted()) {
      askDriverToKill(task, interrupt);
    }
    abandonWorkers(task);
  }

  private static void abandonWorkers(TaskContext task) {
    PythonWorkers.abandon(task, new TaskKilledException(REASON));
  }

  private void askDriverToKill(TaskContext task, boolean interrupt) {
    String id = Long.toString(task.taskAttemptId());
    try {
      plugin.send(DriverRequest.RESTART_TASK.message(id, Boolean.toString(interrupt)));
      awaitDriver(task::isInterrupted);
    } catch (IOException | IllegalStateException e) {
      LOG.warn("Could not ask the driver to restart task {}", task.taskAttemptId(), e);
    }
    if (!task.isInterrupted()) {
      // It can no longer succeed. A wrapped exception may now count as one failure.
      task.markInterrupted(REASON);
    }
  }

  /** Waits until the driver has done something, but not for long: other tasks need the memory. */
  static void awaitDriver(BooleanSupplier isDone) {
    long start = System.nanoTime();
    while (!isDone.getAsBoolean() && System.nanoTime() - start < DRIVER_PATIENCE_NANOS) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
    }
  }
}
