package dev.memledger;

import static dev.memledger.Fixtures.used;
import static dev.memledger.MemoryMode.OFF_HEAP;
import static dev.memledger.MemoryMode.ON_HEAP;
import static dev.memledger.MemoryPool.STORAGE;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class StoreTest {
  private final MemoryManager manager =
      MemoryManager.create(
          "spark.memory.offHeap.size 1200\nspark.storage.unrollMemoryThreshold 100", 1L << 30, 1);

  @AfterEach
  void close() {
    manager.close();
  }

  private static byte[] bytes(int length, long seed) {
    byte[] bytes = new byte[length];
    new Random(seed).nextBytes(bytes);
    return bytes;
  }

  @Test
  void aBlockIsACopyThatCanBeReadAndRemoved() {
    BlockStore store = manager.newStore();
    assertTrue(store.put(-1, 0, new byte[] {9, 1, 2, 3, 9}, 1, 3));
    assertTrue(store.put(2, 0, new byte[0]));
    assertArrayEquals(new byte[] {1, 2, 3}, store.get(-1));
    assertArrayEquals(new byte[0], store.get(2));
    assertThrows(IllegalArgumentException.class, () -> store.put(-1, 0, new byte[1]));
    assertThrows(IndexOutOfBoundsException.class, () -> store.put(3, 0, new byte[4], 2, 3));
    assertFalse(store.put(3, 0, new byte[1201]));
    assertTrue(store.contains(-1));
    assertTrue(store.remove(-1));
    assertFalse(store.remove(-1));
    assertNull(store.get(-1));
    assertNull(store.pin(-1));
    assertEquals(0, used(manager, STORAGE));
  }

  @Test
  void anObjectIsBookedInItsModeAndLetGoWhenRemoved() {
    BlockStore store = manager.newStore();
    assertTrue(store.putObject(1, 0, new StringBuilder("rows"), 5000, ON_HEAP));
    WeakReference<Object> value = new WeakReference<>(store.getObject(1));
    System.gc();
    try (Pin pin = store.pin(1)) {
      assertEquals("rows", pin.object().toString());
      assertEquals(5000, pin.size());
      assertThrows(IllegalArgumentException.class, () -> pin.getLong(0));
    }
    assertEquals(5000, manager.poolInfo(ON_HEAP, STORAGE).used());
    store.remove(1);
    System.gc();
    assertNull(value.get());
  }

  @Test
  void theListenerSeesEachEvictedBlockOnlyWhileItRuns() {
    Map<Long, byte[]> disk = new HashMap<>();
    List<Pin> kept = new ArrayList<>();
    BlockStore store =
        manager.newStore(
            (id, block) -> {
              disk.put(id, block.toByteArray());
              kept.add(block);
            });
    for (long id = 1; id <= 4; id++) {
      assertTrue(store.put(id, 0, bytes(300, id)));
    }
    store.get(1);
    assertEquals(300, Engine.acquireOnNewThread(manager.handle(), 1, 300));
    assertEquals(List.of(2L), List.copyOf(disk.keySet()));
    assertArrayEquals(bytes(300, 2), disk.get(2L));
    assertThrows(IllegalStateException.class, kept.get(0)::size);
  }

  @Test
  void aFailingListenerKeepsTheBlockAndReachesTheCaller() {
    IOException diskFull = new IOException();
    BlockStore store =
        manager.newStore(
            (id, block) -> {
              throw diskFull;
            });
    store.put(1, 0, new byte[1200]);
    assertSame(diskFull, assertThrows(IOException.class, () -> store.put(2, 0, new byte[1])));
    assertTrue(store.contains(1));
    assertFalse(store.contains(2));
  }

  @Test
  void aPinnedBlockStaysValidAndBookedWhateverIsClosed() {
    BlockStore store = manager.newStore();
    store.put(1, 0, bytes(1200, 1));
    Pin pin = store.pin(1);
    assertFalse(store.put(2, 0, new byte[1]));
    store.close();
    assertEquals(1200, used(manager, STORAGE));
    manager.close();
    assertArrayEquals(bytes(1200, 1), pin.toByteArray());
    assertEquals(ByteBuffer.wrap(bytes(1200, 1)), pin.uncheckedBuffer());
    assertThrows(ReadOnlyBufferException.class, () -> pin.uncheckedBuffer().put((byte) 0));
    assertThrows(IndexOutOfBoundsException.class, () -> pin.getLong(1193));
    pin.close();
    pin.close();
    assertThrows(IllegalStateException.class, () -> pin.getLong(0));
  }

  @Test
  void closingTheManagerClosesItsStore() {
    BlockStore store = manager.newStore();
    manager.close();
    assertThrows(IllegalStateException.class, () -> store.contains(1));
  }

  @Test
  void anUnrolledBlockEndsUpBookedAtItsExactSize() {
    BlockStore store = manager.newStore();
    byte[] all = bytes(500, 1);
    try (Unroll unroll = store.unroll(1, 0, OFF_HEAP)) {
      assertTrue(unroll.append(all, 0, 200));
      assertEquals(300, used(manager, STORAGE));
      assertTrue(unroll.append(all, 200, 300));
      assertTrue(unroll.finish());
    }
    assertEquals(500, used(manager, STORAGE));
    assertArrayEquals(all, store.get(1));
  }

  @Test
  void anUnrollThatRunsOutGivesItsBytesBackAndBooksNothing() {
    try (Unroll unroll = manager.newStore().unroll(1, 0, OFF_HEAP)) {
      assertTrue(unroll.append(bytes(600, 1)));
      assertFalse(unroll.append(bytes(600, 2)));
      assertEquals(0, used(manager, STORAGE));
      byte[] back = new byte[(int) unroll.size()];
      unroll.read(0, back, 0, back.length);
      assertArrayEquals(bytes(600, 1), back);
      assertThrows(IllegalStateException.class, unroll::finish);
    }
  }

  @Test
  void anObjectCanBeUnrolled() {
    BlockStore store = manager.newStore();
    try (Unroll unroll = store.unroll(1, 0, ON_HEAP)) {
      assertTrue(unroll.reserve(1000));
      assertEquals(1500, manager.poolInfo(ON_HEAP, STORAGE).used());
      assertTrue(unroll.finishObject("rows", 1100));
    }
    assertEquals("rows", store.getObject(1));
    assertEquals(1100, manager.poolInfo(ON_HEAP, STORAGE).used());
  }

  @Test
  void thereIsNoUnrollWithoutRoomForItsFirstStep() {
    BlockStore store = manager.newStore();
    manager.acquireExecutionMemory(1200, 1, OFF_HEAP);
    assertNull(store.unroll(1, 0, OFF_HEAP));
  }
}
