package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Collections;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

class LocalJobsTest {
  @BeforeAll
  static void runStockSpark() {
    TightMemory.recordStockResults();
  }

  @Test
  void jobsThatEvictAndSpillInBothModesGiveStockResults() {
    try (JavaSparkContext spark = new JavaSparkContext(Sparks.withPlugin())) {
      TightMemory jobs = new TightMemory(spark, 1);
      jobs.checkRddJoin();
      jobs.checkSql(StorageLevel.OFF_HEAP());
    }
  }

  @Test
  void sqlWithOnHeapPagesGivesStockResults() {
    SparkConf conf = Sparks.withPlugin().set("spark.memory.offHeap.enabled", "false");
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      new TightMemory(spark, 1).checkSql(StorageLevel.MEMORY_AND_DISK());
    }
  }

  @Test
  void tasksUnrollWhileOthersTakeExecutionMemory() throws Exception {
    SparkConf conf = Sparks.withPlugin().setMaster("local[12]").set("spark.scheduler.mode", "FAIR");
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      Engine.load(System.getProperty("test.engine"));
      JavaFutureAction<Long> onHeap = unroll(spark, StorageLevel.MEMORY_AND_DISK()).countAsync();
      JavaFutureAction<Long> offHeap = unroll(spark, StorageLevel.OFF_HEAP()).countAsync();
      for (int round = 0; round < 2; round++) {
        unroll(spark, StorageLevel.MEMORY_ONLY()).count();
      }

      assertEquals(40 * 64, onHeap.get());
      assertEquals(40 * 64, offHeap.get());
      assertTrue(Sparks.gauges().get("evictions") > 0);
      assertEquals(0, SparkEnv.get().memoryManager().executionMemoryUsed());
      assertEquals(0, SparkEnv.get().blockManager().memoryStore().currentUnrollMemory());
    }
  }

  /** Odd partitions also take execution memory between rows: in Java, in C and by force. */
  private static JavaRDD<byte[]> unroll(JavaSparkContext spark, StorageLevel level) {
    return spark
        .parallelize(Collections.nCopies(40, 0), 40)
        .flatMap(x -> IntStream.range(0, 64).iterator())
        .map(
            row -> {
              TaskContext task = TaskContext.get();
              if (task.partitionId() % 2 == 1) {
                borrow(task, new Random(64L * task.partitionId() + row));
              }
              return new byte[48 << 10];
            })
        .persist(level);
  }

  private static void borrow(TaskContext task, Random random) {
    long bytes = 1 + random.nextLong(12 * MIB);
    MemoryMode mode = MemoryMode.values()[random.nextInt(2)];
    long id = task.taskAttemptId();
    dev.memledger.MemoryManager ledger = MemledgerPlugin.ledger();
    switch (random.nextInt(3)) {
      case 0 -> {
        JvmConsumer consumer = new JvmConsumer(task.taskMemoryManager(), mode);
        consumer.acquireMemory(bytes);
        Thread.yield();
        consumer.freeAll();
      }
      case 1 -> {
        long granted = Engine.acquire(MemledgerPlugin.handle(), id, bytes);
        Thread.yield();
        ledger.releaseExecutionMemory(granted, id, dev.memledger.MemoryMode.OFF_HEAP);
      }
      default -> {
        try (var consumer = ledger.newConsumer(id, Modes.ofLedger(mode), "forced")) {
          consumer.acquireMemory(4 * bytes, dev.memledger.Grant.FORCE);
          Thread.yield();
        }
      }
    }
  }
}
