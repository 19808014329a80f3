package dev.memledger.spark;

import static dev.memledger.spark.Sparks.HOG;
import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.logging.log4j.Level;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.function.Executable;

/**
 * An older task that cannot finish beside a job's. It holds 3 of the pool's 8 MiB, and requires 3
 * more once the job waits. So the job's task must step aside or fail, with no help from its code.
 */
final class Rival {
  static final int ROWS = 1_400;

  private static final String NO_RESTART = "could neither borrow nor step aside, because ";

  /** {@code failure} is null if the job completed. */
  record Outcome(Throwable failure, long restarts, String log) {}

  private Rival() {}

  /** One counted failure ends a job here. */
  static SparkConf conf() {
    return new Setup(2, 8, true)
        .withPlugin()
        .set("spark.buffer.pageSize", "256k")
        // So that coalesce keeps the order of its partitions.
        .set("spark.shuffle.reduceLocality.enabled", "false");
  }

  /** Returns the numbers below {@link #ROWS} as {@code k}, from one task that needs 6 MiB. */
  static Dataset<Row> join(SparkSession session) {
    return join(session.range(0, ROWS, 1, 2).toDF());
  }

  /** The same, for those of the numbers that are in the column {@code id} of {@code ids}. */
  static Dataset<Row> join(Dataset<Row> ids) {
    SparkSession session = ids.sparkSession();
    session.conf().set("spark.sql.shuffle.partitions", "1");
    session.conf().set("spark.sql.autoBroadcastJoinThreshold", "-1");
    Dataset<Row> table =
        session.range(0, ROWS, 1, 2).selectExpr("string(id) AS k", Queries.WIDE_TEXT);
    return ids.selectExpr("string(id) AS k")
        .join(table.hint("shuffle_hash"), "k")
        .selectExpr("bigint(substring_index(text, '.', 1)) AS k");
  }

  /** Checks that the job's task steps aside once, and that the job then completes. */
  static void assertRestarts(JavaSparkContext spark, Executable job) {
    Outcome outcome = beside(spark, job);

    if (outcome.failure() != null) {
      throw new AssertionError(outcome.log(), outcome.failure());
    }
    assertEquals(1, outcome.restarts());
  }

  /** Checks that the job fails for lack of memory, and that the log gives {@code reason}. */
  static void assertFails(JavaSparkContext spark, String reason, Executable job) {
    Outcome outcome = beside(spark, job);

    assertEquals(0, outcome.restarts(), "restarts");
    assertNotNull(outcome.failure(), "the job completed");
    assertTrue(
        outcome.log().lines().anyMatch(line -> line.contains(NO_RESTART) && line.contains(reason)),
        outcome.toString());
  }

  static Outcome beside(JavaSparkContext spark, Executable job) {
    try (PluginLog log = new PluginLog(Level.WARN)) {
      TaskEnds tasks = TaskEnds.from(spark);
      Throwable failure = run(job, tasks);
      spark.sc().removeSparkListener(tasks);
      assertEquals(0, spark.env().memoryManager().executionMemoryUsed());
      return new Outcome(failure, tasks.restarts(), log.text());
    }
  }

  private static Throwable run(Executable job, TaskEnds tasks) {
    MemoryManager ledger = MemledgerPlugin.ledger();
    AtomicBoolean jobEnded = new AtomicBoolean();
    ledger.openTask(HOG, false);
    // After an earlier step aside, a required grant would also reserve the rest for the rival.
    assertEquals(3 * MIB, ledger.acquireExecutionMemory(3 * MIB, HOG, MemoryMode.OFF_HEAP));
    Future<Boolean> served = Sparks.start(() -> grow(ledger, jobEnded));
    Throwable failure = null;
    try {
      job.execute();
    } catch (Throwable e) {
      failure = e;
    }
    jobEnded.set(true);
    tasks.awaitIdleExecutors();
    Sparks.await("the rival's end", served::isDone);
    return failure;
  }

  private static boolean grow(MemoryManager ledger, AtomicBoolean jobEnded) {
    try {
      Sparks.await(
          "the job to wait",
          () -> jobEnded.get() || !ledger.waiters(MemoryMode.OFF_HEAP).isEmpty());
      return ledger.acquireRequiredMemory(3 * MIB, HOG, MemoryMode.OFF_HEAP);
    } finally {
      ledger.releaseAllExecutionMemoryForTask(HOG);
    }
  }
}
