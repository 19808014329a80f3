package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.storage.StorageLevel;

/** Runs {@link TightJobs} beside a full cache and compares their results with stock Spark's. */
final class TightMemory {
  private record Results(long cache, long rddJoin, List<Long> sql) {}

  private static Results stock;

  private final JavaSparkContext spark;
  private final int executors;

  /** Call {@link #recordStockResults} before starting {@code spark}. */
  TightMemory(JavaSparkContext spark, int executors) {
    this.spark = spark;
    this.executors = executors;
  }

  static void recordStockResults() {
    if (stock == null) {
      try (JavaSparkContext spark = new JavaSparkContext(Sparks.stock())) {
        long cache = TightJobs.digest(TightJobs.fillCache(spark, StorageLevel.NONE()));
        stock = new Results(cache, TightJobs.rddJoin(spark), TightJobs.sql(spark));
      }
    }
  }

  void checkRddJoin() {
    check(StorageLevel.MEMORY_AND_DISK(), TightJobs::rddJoin, stock.rddJoin());
  }

  void checkSql(StorageLevel cacheLevel) {
    check(cacheLevel, TightJobs::sql, stock.sql());
  }

  private <T> void check(StorageLevel cacheLevel, Function<JavaSparkContext, T> job, T expected) {
    String storage = cacheLevel.useOffHeap() ? "offHeap.storage.used" : "onHeap.storage.used";
    JavaRDD<byte[]> cache = TightJobs.fillCache(spark, cacheLevel);
    Map<String, Long> before = ExecutorProbe.gauges(spark, executors);
    TaskEnds tasks = TaskEnds.from(spark);

    assertEquals(expected, job.apply(spark));

    Map<String, Long> after = ExecutorProbe.gauges(spark, executors);
    assertTrue(tasks.spilledBytes() > 0, "nothing was spilled");
    assertTrue(after.get("shortGrants") > before.get("shortGrants"), "no grant fell short");
    assertTrue(after.get("evictedBytes") > before.get("evictedBytes"), "nothing was evicted");
    assertTrue(after.get(storage) < before.get(storage), storage + " did not fall");
    assertEquals(0, after.get("onHeap.execution.used"));
    assertEquals(0, after.get("offHeap.execution.used"));
    assertEquals(stock.cache(), TightJobs.digest(cache));
    cache.unpersist(true);
  }
}
