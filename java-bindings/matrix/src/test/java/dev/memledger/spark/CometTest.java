package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryMode;
import dev.memledger.MemoryPool;
import dev.memledger.Metrics;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.apache.logging.log4j.Level;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** An unmodified Comet books its native memory through Spark, and so in the ledger. */
class CometTest {
  private static final String COMET = "org.apache.spark.CometPlugin";
  private static final String MEMLEDGER = "dev.memledger.spark.MemledgerPlugin";

  /** Its sorts need more than execution has left beside a full cache. */
  private static final String QUERY =
      """
      SELECT a.k % 10 AS bucket, count(*), sum(b.k), max(a.k), sum(length(b.text))
      FROM rows a JOIN rows b ON a.text = b.text
      GROUP BY bucket
      """;

  @TempDir static Path directory;

  private static List<String> stock;

  @BeforeAll
  static void runStockSpark() throws IOException {
    try (SparkSession session = start(settings())) {
      session
          .range(0, 800_000, 1, 2)
          .selectExpr("id AS k", "repeat(md5(string(id)), 3) AS text")
          .write()
          .parquet(directory.resolve("rows").toString());
      stock = rows(query(session));
    }
  }

  private static SparkConf settings() {
    return Sparks.stock()
        // Comet divides this among a task's operators, and each sort reserves 10 MiB at once.
        .set("spark.memory.offHeap.size", "192m")
        .set("spark.sql.shuffle.partitions", "2")
        .set("spark.sql.autoBroadcastJoinThreshold", "-1")
        .set("spark.sql.adaptive.enabled", "false");
  }

  private static SparkSession start(SparkConf conf) {
    return SparkSession.builder().config(conf).getOrCreate();
  }

  private static Dataset<Row> query(SparkSession session) {
    session.read().parquet(directory.resolve("rows").toString()).createOrReplaceTempView("rows");
    return session.sql(QUERY);
  }

  private static List<String> rows(Dataset<Row> query) {
    return query.collectAsList().stream().map(Row::toString).sorted().toList();
  }

  @ParameterizedTest
  @ValueSource(strings = {COMET + "," + MEMLEDGER, MEMLEDGER + "," + COMET})
  void nativeOperatorsEvictTheCacheSpillAndGiveStockResults(String plugins) throws IOException {
    SparkConf conf =
        settings()
            .set("spark.plugins", plugins)
            .set(
                "spark.shuffle.manager",
                "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager");
    try (SparkSession session = start(conf)) {
      JavaSparkContext spark = JavaSparkContext.fromSparkContext(session.sparkContext());
      JavaRDD<byte[]> cache = spark.emptyRDD();
      for (int third = 0; third < 3; third++) {
        cache = cache.union(TightJobs.fillCache(spark, StorageLevel.OFF_HEAP()));
      }
      long digest = TightJobs.digest(cache);
      Metrics before = MemledgerPlugin.ledger().metrics();
      Dataset<Row> query = query(session);
      TaskEnds tasks = TaskEnds.from(spark);

      try (PluginLog log = new PluginLog(Level.DEBUG)) {
        assertEquals(stock, rows(query));
        // Comet is known code, so its tasks borrow and may step aside.
        assertFalse(log.text().contains("its stage runs"), log.text());
        assertFalse(log.text().contains("could not be read"), log.text());
      }

      // With none of Spark's own operators in the plan, all that was booked was Comet's.
      String plan = query.queryExecution().executedPlan().toString();
      assertTrue(plan.lines().allMatch(line -> line.contains("Comet")), plan);
      assertTrue(plan.contains("CometSortMergeJoin"), plan);
      Metrics after = MemledgerPlugin.ledger().metrics();
      long peak = after.pool(MemoryMode.OFF_HEAP, MemoryPool.EXECUTION).peak();
      assertTrue(peak > 16 * MIB, "Comet booked only " + peak + " bytes");
      assertTrue(after.evictedBytes() > before.evictedBytes(), "nothing was evicted");
      assertTrue(tasks.spilledBytes() > 0, "nothing was spilled");
      assertEquals(0, SparkEnv.get().memoryManager().executionMemoryUsed());
      assertEquals(digest, TightJobs.digest(cache));
      assertThatAUdfIsNotSafe(session);
    }
  }

  /** Comet may put a UDF inside its native plan, which is only bytes. */
  private static void assertThatAUdfIsNotSafe(SparkSession session) {
    UDF1<Long, Long> waitsForTheVerdict = key -> MemledgerPlugin.handle() != 0 ? key : null;
    session.udf().register("own", waitsForTheVerdict, DataTypes.LongType);
    try (PluginLog log = new PluginLog(Level.DEBUG)) {
      session.sql("SELECT sum(own(k)) FROM rows WHERE k < 9").collect();
      assertTrue(log.text().contains("its stage runs " + CometTest.class.getName()), log.text());
    }
  }
}
