package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryMode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;

/** Work that stock Spark does well is done as well beside a loan, and under a process's limit. */
class NoHarmTest {
  @Test
  void aHashJoinThatFitsItsShareIsBuiltWhileABorrowingSortIsReadSlowly() throws Exception {
    // A table of 15 MiB, for a share of 16.
    Job joins =
        session -> {
          Queries.usePartitions(session, 1);
          Dataset<Row> table =
              session.range(0, 3_700, 1, 2).selectExpr("string(id) AS k", Queries.WIDE_TEXT);
          Dataset<Row> keys = session.range(0, 3_700, 1, 2).selectExpr("string(id) AS k");
          return keys.join(table.hint("shuffle_hash"), "k")
              .selectExpr("count(nullif(text, ''))")
              .first()
              .getLong(0);
        };

    assertEquals(3_700, besideASlowSort(Borrower.withPlugin(), joins).digest());
  }

  @Test
  void anUnknownConsumerGetsItsShareWhileABorrowingSortIsReadSlowly() throws Exception {
    Job engine =
        session ->
            UnknownConsumer.book(JavaSparkContext.fromSparkContext(session.sparkContext()), 16, 1);

    assertEquals(16, besideASlowSort(Borrower.withPlugin(), engine).digest());
  }

  @Test
  void sortsThatFitTheirSharesSpillNoMoreForABorrowingSortThatIsReadSlowly() throws Exception {
    // Twelve tasks of 7 MiB each, for shares of 8.
    Job sorts =
        session ->
            Queries.digest(
                session
                    .range(0, 12 * 1_700, 1, 12)
                    .selectExpr(Queries.WIDE_TEXT)
                    .sortWithinPartitions("text")
                    .selectExpr("*", "monotonically_increasing_id()"));

    Outcome stock = besideASlowSort(Borrower.stock(), sorts);
    Outcome elastic = besideASlowSort(Borrower.withPlugin(), sorts);

    System.out.printf("stock: %s; with the plugin: %s%n", stock, elastic);
    assertEquals(stock.digest(), elastic.digest());
    assertTrue(elastic.spilledBytes() <= 1.1 * stock.spilledBytes(), elastic + " for " + stock);
  }

  @Test
  void aProcessLimitDoesNotFailAnUnknownConsumer() throws IOException {
    SparkConf conf =
        new Setup(1, 512, true)
            .withPlugin()
            .set("spark.memledger.processLimit", Long.toString(residentBytes() + 300 * MIB));

    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      assertEquals(448, UnknownConsumer.book(spark, 448, 7));

      // The limit does bind a request that survives a short grant.
      Sparks.inLocalTask(
          spark,
          task -> {
            long id = task.taskAttemptId();
            long granted =
                MemledgerPlugin.ledger().acquireExecutionMemory(448 * MIB, id, MemoryMode.OFF_HEAP);
            MemledgerPlugin.ledger().releaseExecutionMemory(granted, id, MemoryMode.OFF_HEAP);
            assertTrue(granted < 448 * MIB);
          });
    }
  }

  /** {@code spilledBytes} counts the slow sort's too. */
  private record Outcome(long digest, long spilledBytes) {}

  private static Outcome besideASlowSort(SparkConf conf, Job job) throws Exception {
    conf.set("spark.memledger.requiredWaitTimeout", "15s");
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      TaskEnds tasks = TaskEnds.from(spark);
      Borrower sort = Borrower.start(Borrower.Kind.SORT, Borrower.ROWS / 5, rows -> rows);
      long digest;
      try {
        digest = job.digest(SparkSession.builder().getOrCreate());
      } finally {
        sort.resume();
      }
      sort.assertRightResult();
      assertEquals(0, tasks.restarts());
      return new Outcome(digest, tasks.spilledBytes());
    }
  }

  private static long residentBytes() throws IOException {
    return 4096 * Long.parseLong(Files.readString(Path.of("/proc/self/statm")).split(" ")[1]);
  }
}
