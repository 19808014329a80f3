package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.BlockStore;
import dev.memledger.MemoryManager;
import dev.memledger.MemoryPool;
import dev.memledger.Pin;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.UnifiedMemoryManager;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockInfo;
import org.apache.spark.storage.BlockInfoManager;
import org.apache.spark.storage.BroadcastBlockId;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.storage.memory.BlockEvictionHandler;
import org.apache.spark.storage.memory.MemoryStore;
import org.apache.spark.util.io.ChunkedByteBuffer;
import org.junit.jupiter.api.Test;
import scala.Function0;
import scala.Option;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;
import scala.util.Either;

/** Makes the same random calls of Spark's own MemoryStore and of a block store. */
class StoreComparisonTest {
  private static final int BLOCKS = 80;
  private static final int GROUPS = 4;
  private static final ClassTag<Object> ANY = ClassTag$.MODULE$.Any();
  private static final Map<String, String> SETTINGS =
      Map.of(
          "spark.testing.memory", "10000",
          "spark.testing.reservedMemory", "0",
          "spark.memory.offHeap.enabled", "true",
          "spark.memory.offHeap.size", "8000");

  @Test
  void theSameBlocksAreEvictedInTheSameOrder() {
    int evicted = 0;
    for (int seed = 0; seed < 40; seed++) {
      Pair pair = new Pair(seed);
      for (int step = 0; step < 2000; step++) {
        evicted += pair.step("seed " + seed + ", step " + step);
      }
      pair.close();
    }
    assertTrue(evicted > 5000, "only " + evicted + " blocks were evicted");
  }

  /** Group 0 is no group, as a broadcast block belongs to no RDD. */
  private static BlockId idInSpark(int block) {
    int group = block % GROUPS;
    return group == 0 ? new BroadcastBlockId(block, "") : new RDDBlockId(group, block);
  }

  private static final class Pair implements BlockEvictionHandler {
    private record Pinned(int block, Pin pin) {}

    final Random random;
    final BlockInfoManager locks = new BlockInfoManager(false);
    final UnifiedMemoryManager sparkManager;
    final MemoryStore sparkStore;
    final MemoryManager ledger = MemoryManager.create(SETTINGS, 10000, 1);
    final BlockStore store;
    final List<BlockId> evictedBySpark = new ArrayList<>();
    final List<BlockId> evictedByStore = new ArrayList<>();
    final List<Pinned> pins = new ArrayList<>();

    Pair(int seed) {
      random = new Random(seed * 7919L);
      SparkConf conf = new SparkConf(false);
      SETTINGS.forEach(conf::set);
      sparkManager = UnifiedMemoryManager.apply(conf, 1);
      sparkStore = new MemoryStore(conf, locks, null, sparkManager, this);
      sparkManager.setMemoryStore(sparkStore);
      store = ledger.newStore((block, contents) -> evictedByStore.add(idInSpark((int) block)));
    }

    @Override
    public <T> StorageLevel dropFromMemory(
        BlockId block, Function0<Either<Object, ChunkedByteBuffer>> data, ClassTag<T> type) {
      evictedBySpark.add(block);
      sparkStore.remove(block);
      return StorageLevel.NONE();
    }

    /** Makes one call and returns how many blocks it evicted. */
    int step(String where) {
      int block = 1 + random.nextInt(BLOCKS);
      MemoryMode mode = MemoryMode.values()[random.nextInt(2)];
      boolean present = sparkStore.contains(idInSpark(block));
      assertEquals(present, store.contains(block), where);
      int choice = random.nextInt(10);
      if (choice == 0) {
        borrowForATask(mode, where);
      } else if (choice == 1 && !pins.isEmpty()) {
        unpin(pins.remove(random.nextInt(pins.size())));
      } else if (!present) {
        put(block, mode, where);
      } else if (choice == 2 && pins.stream().noneMatch(pinned -> pinned.block() == block)) {
        remove(block, where);
      } else if (choice == 3) {
        pins.add(pin(block, where));
      } else {
        unpin(pin(block, where));
      }

      assertEquals(evictedBySpark, evictedByStore, where);
      assertEquals(sparkManager.onHeapStorageMemoryUsed(), used(MemoryMode.ON_HEAP), where);
      assertEquals(sparkManager.offHeapStorageMemoryUsed(), used(MemoryMode.OFF_HEAP), where);
      int evicted = evictedBySpark.size();
      evictedBySpark.clear();
      evictedByStore.clear();
      return evicted;
    }

    void put(int block, MemoryMode mode, String where) {
      byte[] bytes = new byte[1 + random.nextInt(random.nextInt(8) == 0 ? 5000 : 600)];
      BlockId id = idInSpark(block);
      locks.lockNewBlockForWriting(id, new BlockInfo(StorageLevel.MEMORY_ONLY(), ANY, false), true);
      boolean stored =
          sparkStore.putBytes(
              id, bytes.length, mode, () -> new ChunkedByteBuffer(ByteBuffer.wrap(bytes)), ANY);
      if (stored) {
        locks.unlock(id, Option.empty());
      } else {
        locks.removeBlock(id);
      }
      long group = block % GROUPS;
      assertEquals(
          stored,
          mode == MemoryMode.OFF_HEAP && random.nextBoolean()
              ? store.put(block, group, bytes)
              : store.putObject(block, group, bytes, bytes.length, Modes.ofLedger(mode)),
          where);
    }

    Pinned pin(int block, String where) {
      locks.lockForReading(idInSpark(block), true);
      Pin pin = store.pin(block);
      assertEquals(sparkStore.getBytes(idInSpark(block)).get().size(), pin.size(), where);
      return new Pinned(block, pin);
    }

    void unpin(Pinned pinned) {
      locks.unlock(idInSpark(pinned.block()), Option.empty());
      pinned.pin().close();
    }

    void remove(int block, String where) {
      locks.lockForWriting(idInSpark(block), true);
      assertEquals(sparkStore.remove(idInSpark(block)), store.remove(block), where);
      locks.removeBlock(idInSpark(block));
    }

    /** A lone task never waits. */
    void borrowForATask(MemoryMode mode, String where) {
      long bytes = 1 + random.nextInt(2500);
      assertEquals(
          sparkManager.acquireExecutionMemory(bytes, 1, mode),
          ledger.acquireExecutionMemory(bytes, 1, Modes.ofLedger(mode)),
          where);
      sparkManager.releaseAllExecutionMemoryForTask(1);
      ledger.releaseAllExecutionMemoryForTask(1);
    }

    long used(MemoryMode mode) {
      return ledger.poolInfo(Modes.ofLedger(mode), MemoryPool.STORAGE).used();
    }

    void close() {
      pins.forEach(this::unpin);
      store.close();
      ledger.close();
    }
  }
}
