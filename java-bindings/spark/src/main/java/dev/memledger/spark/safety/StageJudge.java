package dev.memledger.spark.safety;

import java.io.IOException;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ResultStage;
import org.apache.spark.scheduler.ShuffleMapStage;
import org.apache.spark.scheduler.Stage;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;

/**
 * Says whether the tasks of a running stage may be killed and run again.
 *
 * <p>They may if the stage belongs to a SQL query and runs only {@link KnownCode}. With {@link
 * RestartSetting#ALL} the job's owner vouches for its other code. But that code may take a kill for
 * the end of its rows, so it is still not restarted where Spark would keep a killed attempt's
 * output.
 *
 * <p>A listener could not tell: its events come late or are dropped, and show no functions.
 */
public final class StageJudge {
  private static final Logger LOG = LoggerFactory.getLogger("dev.memledger.spark.MemledgerPlugin");

  /** Reading a plan may meet a lock of Spark's, and the asker's thread serves all plugins. */
  private static final long PATIENCE_SECONDS = 5;

  private static final Optional<String> TOO_SLOW =
      Optional.of("its stage could not be read in " + PATIENCE_SECONDS + " seconds");

  private final SparkContext spark;
  private final RestartSetting ofApplication;
  private final RecentAttempts<CompletableFuture<Optional<String>>> verdicts;

  /** {@code ofApplication} applies to jobs that have no setting of their own. */
  public StageJudge(SparkContext spark, RestartSetting ofApplication, Executor threads) {
    this.spark = spark;
    this.ofApplication = ofApplication;
    this.verdicts =
        new RecentAttempts<>(
            attempt ->
                CompletableFuture.supplyAsync(() -> judge(attempt), threads)
                    .completeOnTimeout(TOO_SLOW, PATIENCE_SECONDS, TimeUnit.SECONDS));
  }

  /** Returns why the attempt's tasks may not be restarted. Empty if they may. */
  public Optional<String> obstacle(StageAttempt attempt) {
    return verdicts.get(attempt).join();
  }

  private Optional<String> judge(StageAttempt attempt) {
    String reason;
    try {
      check(attempt);
      return Optional.empty();
    } catch (Obstacle obstacle) {
      reason = obstacle.getMessage();
    } catch (IOException
        | ReflectiveOperationException
        | RuntimeException
        | LinkageError
        | StackOverflowError e) {
      LOG.debug("Could not read stage {}", attempt.stage(), e);
      reason = "its stage could not be read: " + e;
    }
    LOG.debug("No task of stage {} may be restarted, because {}", attempt.stage(), reason);
    return Optional.of(reason);
  }

  private void check(StageAttempt attempt) throws IOException, ReflectiveOperationException {
    RestartSetting setting = settingOf(attempt);
    if (setting == RestartSetting.NONE) {
      throw new Obstacle(RestartSetting.KEY + " is none");
    }
    Stage stage = liveStage(attempt.stage());
    Caches.check(stage.rdd());
    boolean keepsOutput = keepsOutputOfKilledTasks(stage);
    try {
      if (setting == RestartSetting.SAFE || keepsOutput) {
        checkCode(stage, attempt);
      }
    } catch (Obstacle obstacle) {
      throw new Obstacle(
          keepsOutput
              ? obstacle.getMessage() + ", and Spark would keep the output of a killed attempt"
              : obstacle.getMessage() + ". " + RestartSetting.KEY + "=all would allow it");
    }
  }

  private RestartSetting settingOf(StageAttempt attempt) {
    try {
      return attempt.setting() == null ? ofApplication : RestartSetting.parse(attempt.setting());
    } catch (IllegalArgumentException e) {
      LOG.error("No task of stage {} will be restarted: {}", attempt.stage(), e.getMessage());
      throw new Obstacle(e.getMessage());
    }
  }

  /**
   * The table is the scheduler's thread's, and may hide a stage for the moment in which it grows.
   */
  private Stage liveStage(int id) {
    Option<Stage> stage = spark.dagScheduler().stageIdToStage().get(id);
    if (stage.isEmpty()) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
      stage = spark.dagScheduler().stageIdToStage().get(id);
    }
    if (stage.isEmpty()) {
      throw new Obstacle("its stage has ended");
    }
    return stage.get();
  }

  private static void checkCode(Stage stage, StageAttempt attempt)
      throws IOException, ReflectiveOperationException {
    if (attempt.stream() != null) {
      throw new Obstacle("it belongs to a streaming query");
    }
    if (attempt.execution() == null) {
      throw new Obstacle("it belongs to an RDD job, and to no SQL query");
    }
    Query query =
        Query.running(Long.parseLong(attempt.execution()))
            .orElseThrow(() -> new Obstacle("its SQL query has ended"));
    Inspection inspection = new Inspection();
    inspection.inspect(
        stage instanceof ResultStage last ? last.func() : ((ShuffleMapStage) stage).shuffleDep());
    inspection.inspect(stage.rdd());

    // Generated code and engines' native plans are opaque, so the operators stand in for them.
    List<Object> operators = query.ownersOf(inspection.accumulators());
    if (operators.stream().filter(Query::generatesCode).count() < inspection.generatedClasses()) {
      throw new Obstacle("its stage runs generated code from outside its SQL query");
    }
    for (Object operator : operators) {
      inspection.inspect(operator);
    }
  }

  /** Normally each attempt has shuffle files of its own, and must ask before it commits a file. */
  private boolean keepsOutputOfKilledTasks(Stage stage) {
    if (stage instanceof ShuffleMapStage mapStage) {
      ShuffleDependency<?, ?, ?> shuffle = mapStage.shuffleDep();
      return shuffle.shuffleMergeAllowed()
          || !KnownCode.has(shuffle.shuffleHandle().getClass())
          || spark.conf().getBoolean("spark.shuffle.useOldFetchProtocol", false);
    }
    return !spark.conf().getBoolean("spark.hadoop.outputCommitCoordination.enabled", true);
  }
}
