package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.apache.spark.memory.MemoryMode;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What elastic sharing does for whole jobs, beside stock Spark. */
class ElasticJobsTest {
  @ParameterizedTest(name = "off-heap: {0}")
  @ValueSource(booleans = {true, false})
  void aJoinWhoseTasksFitOnlyOneAtATimeCompletesWithFewRestarts(boolean offHeap) {
    Setup setup = new Setup(2, 32, offHeap);
    Job join = session -> CrowdedJoin.keys(session, 6).selectExpr("sum(k)").first().getLong(0);
    long keys = 6 * CrowdedJoin.ROWS_PER_TASK;

    Job.Run run = join.runAlone(CrowdedJoin.allowRestarts(setup.withPlugin()));

    assertFalse(join.runAlone(setup.stock()).completed());
    assertEquals(keys * (keys - 1) / 2, run.digest(), run.failure());
    assertTrue(run.restarts() >= 1 && run.restarts() < 6, "restarts: " + run.restarts());
  }

  @Test
  void aSortDoesNotSpillWhileOtherTasksSharesLieIdle() {
    Setup setup = new Setup(4, 64, true);
    Job sort =
        session -> {
          // Three other tasks hold a byte each, so Spark's share for the sort is 16 MiB.
          IdleTasks.start(3, MemoryMode.OFF_HEAP);
          return Queries.digest(
              session
                  .range(0, 6_000, 1, 1)
                  .selectExpr(Queries.WIDE_TEXT)
                  .sortWithinPartitions("text")
                  .selectExpr("*", "monotonically_increasing_id()"));
        };

    Job.Run stock = sort.runAlone(setup.stock());
    Job.Run elastic = sort.runAlone(setup.withPlugin());
    Job.Run asSpark = sort.runAlone(setup.withPlugin().set("spark.memledger.sharing", "spark"));

    assertEquals(stock.digest(), elastic.digest());
    assertTrue(stock.spilledBytes() > 0);
    assertEquals(0, elastic.spilledBytes());
    assertEquals(stock.spilledBytes(), asSpark.spilledBytes());
  }

  @Test
  void aTaskLargerThanTheExecutorFailsOnceForEachAttempt() {
    Job tooLarge =
        session -> {
          Queries.usePartitions(session, 1);
          Dataset<Row> wide =
              session.range(0, 12_000, 1, 2).selectExpr("string(id) AS k", Queries.WIDE_TEXT);
          return Queries.digest(wide.select("k").join(wide.hint("shuffle_hash"), "k"));
        };

    Job.Run run = tooLarge.runAlone(new Setup(2, 32, true).withPlugin().setMaster("local[2,3]"));

    assertFalse(run.completed());
    assertEquals(3, run.failedAttempts());
    assertEquals(0, run.restarts());
  }
}
