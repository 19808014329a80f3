package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryPool;
import dev.memledger.MemoryTimeoutException;
import dev.memledger.Metrics;
import dev.memledger.PoolInfo;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.UnifiedMemoryManager;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.memory.MemoryStore;
import org.apache.spark.unsafe.Platform;
import org.junit.jupiter.api.Test;
import scala.Option;

/** Makes the same random calls of Spark's own manager and of a ledger. */
class ManagerComparisonTest {
  private static final long WAITS = -1;

  private record Eviction(MemoryMode mode, long block, long bytes) {}

  @Test
  void everyAnswerEvictionAndPoolSizeIsSparks() throws InterruptedException {
    long evictions = 0;
    long shortGrants = 0;
    long waits = 0;
    for (int seed = 0; seed < 300; seed++) {
      Pair pair = new Pair(seed);
      try (MemoryManager ledger = pair.ledger) {
        pair.comparePageSize();
        for (int step = 0; step < 1000; step++) {
          pair.step("seed " + seed + ", step " + step);
        }
        Metrics metrics = ledger.metrics();
        evictions += metrics.evictions();
        shortGrants += metrics.shortGrants();
        waits += metrics.timeOuts();
      }
    }
    assertTrue(evictions > 1000 && shortGrants > 1000 && waits > 1000, "the calls were too easy");
  }

  private static final class Pair {
    final Random random;
    final int callsPerRead;
    final UnifiedMemoryManager spark;
    final MemoryManager ledger;
    final List<Eviction> sparkEvictions = new ArrayList<>();
    final List<Eviction> ledgerEvictions = new ArrayList<>();

    /** How much of what they are asked for both evictors free in this step. */
    double evictorYield;

    Pair(int seed) {
      random = new Random(seed * 7919L);
      callsPerRead = seed % 2 == 0 ? 1 : 20;
      long scale = 1L << (10 + random.nextInt(28));
      Map<String, String> settings = new HashMap<>();
      settings.put("spark.testing.memory", Long.toString(scale + random.nextLong(scale)));
      settings.put("spark.testing.reservedMemory", Long.toString(random.nextLong(scale / 2)));
      settings.put("spark.memory.fraction", Double.toString(random.nextDouble(0.1, 1)));
      settings.put("spark.memory.storageFraction", Double.toString(random.nextDouble(0.95)));
      settings.put("spark.memory.offHeap.enabled", Boolean.toString(random.nextBoolean()));
      settings.put("spark.memory.offHeap.size", Long.toString(100 + random.nextLong(scale)));
      int cores = 1 + random.nextInt(16);

      SparkConf conf = new SparkConf(false);
      settings.forEach(conf::set);
      spark = UnifiedMemoryManager.apply(conf, cores);
      spark.setMemoryStore(
          new MemoryStore(conf, null, null, spark, null) {
            @Override
            public long evictBlocksToFreeSpace(Option<BlockId> id, long bytes, MemoryMode mode) {
              long block = id.isEmpty() ? 0 : ((RDDBlockId) id.get()).splitIndex();
              sparkEvictions.add(new Eviction(mode, block, bytes));
              long freed = toFree(bytes, sparkPool(mode, MemoryPool.STORAGE).memoryUsed());
              spark.releaseStorageMemory(freed, mode);
              return freed;
            }
          });
      ledger = MemoryManager.create(settings, Runtime.getRuntime().maxMemory(), cores);
      ledger.setEvictor(
          (mode, block, bytes) -> {
            ledgerEvictions.add(new Eviction(Modes.ofSpark(mode), block, bytes));
            long held = ledger.poolInfo(mode, MemoryPool.STORAGE).used();
            ledger.releaseStorageMemory(toFree(bytes, held), mode);
          });
    }

    long toFree(long asked, long held) {
      return Math.min(held, (long) (asked * evictorYield));
    }

    void comparePageSize() {
      // Under G1 Spark leaves room for the array's header, which only the plugin copies.
      long header =
          spark.tungstenMemoryMode() == MemoryMode.ON_HEAP ? Platform.LONG_ARRAY_OFFSET : 0;
      assertEquals(spark.pageSizeBytes() + header, ledger.pageSizeBytes());
    }

    void step(String where) throws InterruptedException {
      evictorYield = new double[] {0, 0.5, 1, 1, 1.5}[random.nextInt(5)];
      call(where, MemoryMode.values()[random.nextInt(2)]);
      assertEquals(sparkEvictions, ledgerEvictions, where);
      sparkEvictions.clear();
      ledgerEvictions.clear();
      // Reading may disturb the fast path, so some runs read only now and then.
      if (random.nextInt(callsPerRead) == 0) {
        comparePools(where);
      }
    }

    void call(String where, MemoryMode mode) throws InterruptedException {
      dev.memledger.MemoryMode ours = Modes.ofLedger(mode);
      long total = mode == MemoryMode.ON_HEAP ? spark.maxHeapMemory() : spark.maxOffHeapMemory();
      long bytes = 1 + random.nextLong(1 + (total >> random.nextInt(10)));
      long task = random.nextInt(5);
      RDDBlockId block = new RDDBlockId(0, 1 + random.nextInt(100));
      long stored = Math.min(bytes, sparkPool(mode, MemoryPool.STORAGE).memoryUsed());
      switch (random.nextInt(16)) {
        case 0, 1 ->
            assertEquals(
                spark.acquireStorageMemory(block, bytes, mode),
                ledger.acquireStorageMemory(block.splitIndex(), bytes, ours),
                where);
        case 2 ->
            assertEquals(
                spark.acquireUnrollMemory(block, bytes, mode),
                ledger.acquireUnrollMemory(block.splitIndex(), bytes, ours),
                where);
        case 3 -> {
          spark.releaseStorageMemory(stored, mode);
          ledger.releaseStorageMemory(stored, ours);
        }
        case 4 -> {
          spark.releaseUnrollMemory(stored, mode);
          ledger.releaseUnrollMemory(stored, ours);
        }
        case 5, 6, 7, 8, 9 ->
            assertEquals(sparkGrant(bytes, task, mode), ledgerGrant(bytes, task, ours), where);
        case 10, 11, 12 -> {
          long held = Math.min(bytes, heldInSpark(task, mode));
          spark.releaseExecutionMemory(held, task, mode);
          ledger.releaseExecutionMemory(held, task, ours);
        }
        case 13 ->
            assertEquals(
                spark.releaseAllExecutionMemoryForTask(task),
                ledger.releaseAllExecutionMemoryForTask(task),
                where);
        case 14 -> {
          assertEquals(spark.maxOnHeapStorageMemory(), ledger.maxOnHeapStorageMemory(), where);
          assertEquals(spark.maxOffHeapStorageMemory(), ledger.maxOffHeapStorageMemory(), where);
          assertEquals(
              spark.getExecutionMemoryUsageForTask(task),
              ledger.getExecutionMemoryUsageForTask(task),
              where);
        }
        default -> {
          if (random.nextInt(10) == 0) {
            spark.releaseAllStorageMemory();
            ledger.releaseAllStorageMemory();
          }
        }
      }
    }

    /** A pending interrupt makes Spark give up at the point where it would wait. */
    long sparkGrant(long bytes, long task, MemoryMode mode) {
      Thread.currentThread().interrupt();
      try {
        return spark.acquireExecutionMemory(bytes, task, mode);
      } catch (Exception e) {
        assertEquals(InterruptedException.class, e.getClass());
        // In a ledger, a waiter that gives up holding nothing is no longer active.
        spark.releaseExecutionMemory(0, task, mode);
        return WAITS;
      } finally {
        Thread.interrupted();
      }
    }

    long ledgerGrant(long bytes, long task, dev.memledger.MemoryMode mode)
        throws InterruptedException {
      try {
        return ledger.acquireExecutionMemory(bytes, task, mode, Duration.ZERO);
      } catch (MemoryTimeoutException e) {
        return WAITS;
      }
    }

    void comparePools(String where) {
      for (MemoryMode mode : MemoryMode.values()) {
        for (MemoryPool pool : MemoryPool.values()) {
          PoolInfo ours = ledger.poolInfo(Modes.ofLedger(mode), pool);
          assertEquals(sparkPool(mode, pool).poolSize(), ours.size(), where);
          assertEquals(sparkPool(mode, pool).memoryUsed(), ours.used(), where);
        }
      }
    }

    long heldInSpark(long task, MemoryMode mode) {
      return mode == MemoryMode.ON_HEAP
          ? spark.onHeapExecutionMemoryPool().getMemoryUsageForTask(task)
          : spark.offHeapExecutionMemoryPool().getMemoryUsageForTask(task);
    }

    org.apache.spark.memory.MemoryPool sparkPool(MemoryMode mode, MemoryPool pool) {
      boolean onHeap = mode == MemoryMode.ON_HEAP;
      if (pool == MemoryPool.STORAGE) {
        return onHeap ? spark.onHeapStorageMemoryPool() : spark.offHeapStorageMemoryPool();
      }
      return onHeap ? spark.onHeapExecutionMemoryPool() : spark.offHeapExecutionMemoryPool();
    }
  }
}
