package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.spi.ToolProvider;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Two executor processes, which get the plugin only as the jar that users pass. */
class ClusterTest {
  private static JavaSparkContext spark;

  @BeforeAll
  static void startCluster(@TempDir Path directory) {
    TightMemory.recordStockResults();
    String jobs = directory.resolve("jobs.jar").toString();
    ToolProvider jar = ToolProvider.findFirst("jar").orElseThrow();
    assertEquals(0, jar.run(System.out, System.err, "cf", jobs, "-C", "test-classes", "."));
    SparkConf conf =
        Sparks.withPlugin()
            .setMaster("local-cluster[2,1,512]")
            .set("spark.executor.memory", "512m")
            .set("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1")
            .set("spark.jars", System.getProperty("test.pluginJar") + "," + jobs)
            // Each executor runs one task at a time, where local mode runs two.
            .set("spark.testing.memory", Long.toString(Sparks.ON_HEAP))
            .set("spark.memory.offHeap.size", Long.toString(Sparks.OFF_HEAP / 2));
    spark = new JavaSparkContext(conf);
    ExecutorProbe.gauges(spark, 2);
  }

  @AfterAll
  static void stopCluster() {
    spark.close();
  }

  @Test
  void jobsThatEvictAndSpillInBothModesGiveStockResults() {
    TightMemory jobs = new TightMemory(spark, 2);
    jobs.checkRddJoin();
    jobs.checkSql(StorageLevel.OFF_HEAP());
  }

  @Test
  void nativeCodeSharesItsExecutorsLedger() {
    assertEquals(500, ExecutorProbe.acquireNatively(spark, System.getProperty("test.engine"), 500));
    assertEquals(0, ExecutorProbe.gauges(spark, 2).get("offHeap.execution.used"));
  }

  @Test
  void theDriverHasALedgerWithNoOffHeapMemoryAsInStockSpark() {
    MemoryManager manager = spark.env().memoryManager();

    assertTrue(manager.getClass().getName().contains("Memledger"));
    assertEquals(0, manager.maxOffHeapStorageMemory());
    assertEquals(Sparks.ON_HEAP / 2, manager.maxOnHeapStorageMemory());
  }
}
