package dev.memledger.arrow;

import static dev.memledger.MemoryMode.OFF_HEAP;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryConsumer;
import dev.memledger.MemoryManager;
import dev.memledger.MemoryPool;
import dev.memledger.TaskCancelledException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.arrow.memory.AllocationListener;
import org.apache.arrow.memory.AllocationOutcome;
import org.apache.arrow.memory.AllocationReservation;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.ForeignAllocation;
import org.apache.arrow.memory.OutOfMemoryException;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VarCharVector;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class MemledgerAllocatorTest {
  private static final long POOL = 1 << 20;
  private static final long TASK = 7;

  private final MemoryManager manager = offHeap(POOL);
  private final MemoryConsumer consumer = manager.newConsumer(TASK, OFF_HEAP, "arrow");
  private final BufferAllocator root = new MemledgerAllocator(consumer);

  @AfterEach
  void nothingIsLeft() {
    try (manager) {
      root.close();
      assertBooked(0);
    }
  }

  @Test
  void aGrowingVectorIsBookedAtEveryStep() {
    try (VarCharVector names = new VarCharVector("names", root)) {
      for (int row = 0; row < 10_000; row++) {
        names.setSafe(row, ("name " + row).getBytes(StandardCharsets.UTF_8));
        assertBooked(root.getAllocatedMemory());
      }
      assertTrue(consumer.getUsed() > 90_000);
    }
  }

  @Test
  void aBufferIsBookedAtItsRoundedSize() {
    ArrowBuf buffer = root.buffer(1000);
    assertBooked(1024);
    root.buffer(0).close();
    assertThrows(IllegalArgumentException.class, () -> root.buffer(-1));
    assertBooked(1024);
    buffer.close();
  }

  @Test
  void aRefusalIsArrowsExceptionWithTheLedgersExplanation() {
    try (MemoryConsumer join = manager.newConsumer(TASK, OFF_HEAP, "hash join");
        BufferAllocator child = child(root, 0);
        BigIntVector ids = new BigIntVector("ids", child)) {
      join.acquireMemory(POOL - 1024);
      String message =
          assertThrows(OutOfMemoryException.class, () -> ids.allocateNew(1000)).getMessage();
      assertTrue(message.contains("hash join"), message);
      assertFalse(ids.allocateNewSafe());
      join.freeMemory(POOL - 1024);
      assertBooked(0);
    }
  }

  @Test
  void aVectorThatCannotGrowKeepsItsValuesAndItsBooking() {
    try (BigIntVector ids = new BigIntVector("ids", root)) {
      assertThrows(
          OutOfMemoryException.class,
          () -> {
            for (int row = 0; row < POOL; row++) {
              ids.setSafe(row, row);
            }
          });
      assertBooked(POOL / 2);
      assertEquals(60_000, ids.get(60_000));
    }
  }

  @Test
  void aRefusalByArrowsOwnLimitBooksNothingEvenAfterARetry() {
    AllocationListener retries =
        new AllocationListener() {
          @Override
          public boolean onFailedAllocation(long size, AllocationOutcome outcome) {
            return true;
          }
        };
    try (BufferAllocator small = root.newChildAllocator("small", retries, 0, 1024)) {
      assertThrows(OutOfMemoryException.class, () -> small.buffer(2048));
      assertBooked(0);
    }
  }

  @Test
  void whatArrowsOwnLimitRefusesIsNeverAskedOfTheLedger() {
    try (BufferAllocator small = root.newChildAllocator("small", 0, 1024)) {
      assertThrows(OutOfMemoryException.class, () -> small.buffer(2048));
      assertEquals(0, consumer.getPeak());
    }
  }

  @Test
  void aTransferDoesNotBookItsBytesTwice() {
    try (BufferAllocator from = child(root, 0);
        BufferAllocator to = child(root, 0);
        ArrowBuf moved = transfer(transfer(from.buffer(4096), to), root)) {
      assertBooked(moved.capacity());
      assertEquals(4096, consumer.getPeak());
    }
  }

  @Test
  void aFailedPhysicalAllocationBooksNothing() {
    try (MemoryManager vast = offHeap(1L << 61);
        MemoryConsumer owner = vast.newOwner(OFF_HEAP, "arrow");
        BufferAllocator allocator = new MemledgerAllocator(owner)) {
      assertThrows(OutOfMemoryError.class, () -> allocator.buffer(1L << 60));
      assertEquals(1L << 60, owner.getPeak());
      assertEquals(0, owner.getUsed());
    }
  }

  @Test
  void childrenWithTheirOwnListenersAreBookedAndLimited() {
    try (BufferAllocator child =
            root.newChildAllocator("own", AllocationListener.NOOP, 0, 4 * POOL);
        BufferAllocator grandchild = child(child, 0);
        ArrowBuf buffer = grandchild.buffer(4096)) {
      assertBooked(buffer.capacity());
      assertThrows(OutOfMemoryException.class, () -> grandchild.buffer(POOL));
      assertSame(child, grandchild.getParentAllocator());
      assertEquals(List.of(child), root.getChildAllocators());
      assertEquals(List.of(grandchild), child.getChildAllocators());
    }
  }

  @Test
  void anInitialReservationIsBookedOnceAndServesAFullPool() {
    try (BufferAllocator child = child(root, POOL);
        BufferAllocator grandchild = child(child, POOL / 2)) {
      assertBooked(POOL);
      grandchild.buffer(POOL).close();
      assertThrows(OutOfMemoryException.class, () -> child(root, 1));
      assertEquals(1, root.getChildAllocators().size());
      assertBooked(POOL);
    }
  }

  @Test
  void aTransferredVectorIsBookedOnceAndOutlivesItsFirstAllocator() {
    try (BufferAllocator to = child(root, 0);
        BigIntVector target = new BigIntVector("target", to)) {
      try (BufferAllocator from = child(root, 0);
          BigIntVector source = new BigIntVector("source", from)) {
        source.allocateNew(100_000);
        source.set(99_999, 42);
        assertBooked(POOL);
        source.makeTransferPair(target).transfer();
        assertBooked(POOL);
      }
      assertEquals(POOL, to.getAllocatedMemory());
      assertEquals(42, target.get(99_999));
      assertBooked(POOL);
    }
  }

  @Test
  void aTransferOutOfAnInitialReservationRaisesTheTotal() {
    try (BufferAllocator from = child(root, 4096);
        BufferAllocator to = child(root, 0)) {
      ArrowBuf moved = transfer(from.buffer(1024), to);
      assertBooked(4096 + 1024);
      moved = transfer(moved, from);
      assertBooked(4096);
      moved.close();
    }
  }

  @Test
  void aSharedBufferIsBookedUntilItsLastHolderLetsGo() {
    try (BufferAllocator first = child(root, 0);
        BufferAllocator second = child(root, 0)) {
      ArrowBuf original = first.buffer(1024);
      ArrowBuf shared = original.getReferenceManager().retain(original, second);
      original.close();
      assertBooked(1024);
      shared.close();
    }
  }

  @Test
  void aReservationIsBookedAsItGrowsAndItsBufferCostsNothingMore() {
    try (BufferAllocator child = child(root, 0)) {
      for (BufferAllocator allocator : List.of(root, child)) {
        try (AllocationReservation reservation = allocator.newReservation()) {
          assertTrue(reservation.add(POOL - 5));
          assertFalse(reservation.add(8L));
          assertBooked(POOL);
          try (ArrowBuf buffer = reservation.allocateBuffer()) {
            assertBooked(buffer.capacity());
          }
        }
        try (AllocationReservation unused = allocator.newReservation()) {
          assertTrue(unused.add(100L));
          assertBooked(128);
        }
        assertBooked(0);
      }
    }
  }

  @Test
  void memoryThatExistsAlreadyIsBookedOverTheLimit() {
    try (BufferAllocator child =
        root.newChildAllocator("own", AllocationListener.NOOP, 0, 4 * POOL)) {
      for (BufferAllocator allocator : List.of(root, child)) {
        ArrowBuf imported = allocator.wrapForeignAllocation(foreign(2 * POOL, () -> {}));
        assertEquals(2 * POOL, consumer.getUsed());
        assertEquals(POOL, manager.metrics().overdraft(OFF_HEAP));
        imported.close();
        allocator.forceAllocate(100);
        assertBooked(100);
        allocator.releaseBytes(100);
        assertBooked(0);
      }
    }
  }

  @Test
  void theAllocatorThatABufferNamesIsBookedToo() {
    try (BufferAllocator child = child(root, 0);
        ArrowBuf first = child.buffer(64);
        ArrowBuf second = first.getReferenceManager().getAllocator().buffer(128)) {
      assertBooked(first.capacity() + second.capacity());
    }
  }

  @Test
  void aSpillCallbackMayFreeBuffersToMakeRoomForTheNextOne() {
    Deque<ArrowBuf> held = new ArrayDeque<>();
    try (MemoryConsumer spilling =
            manager.newConsumer(TASK, OFF_HEAP, "batches", (self, n, by) -> held.pop().close());
        BufferAllocator allocator = new MemledgerAllocator(spilling)) {
      for (int batch = 0; batch < 10; batch++) {
        held.add(allocator.buffer(POOL / 4));
        assertEquals(allocator.getAllocatedMemory(), spilling.getUsed());
      }
      assertEquals(4, held.size());
      held.forEach(ArrowBuf::close);
    }
  }

  @Test
  void buffersAreStillFreedAfterTheirTaskAndConsumerHaveEnded() {
    AtomicBoolean freed = new AtomicBoolean();
    ArrowBuf first = root.buffer(64);
    ArrowBuf second = root.wrapForeignAllocation(foreign(64, () -> freed.set(true)));
    assertEquals(128, manager.releaseAllExecutionMemoryForTask(TASK));
    assertThrows(TaskCancelledException.class, () -> root.buffer(64));
    first.close();
    consumer.close();
    second.close();
    assertTrue(freed.get());
  }

  @Test
  void theCountsAgreeWheneverRacingThreadsPause() throws Exception {
    ExecutorService threads = Executors.newFixedThreadPool(4);
    List<BufferAllocator> allocators =
        List.of(child(root, 0), child(root, 1 << 16), root.newChildAllocator("small", 0, 1 << 15));
    List<Deque<ArrowBuf>> holdings = new ArrayList<>();
    List<Callable<Integer>> workers = new ArrayList<>();
    for (int seed = 0; seed < 4; seed++) {
      Random random = new Random(seed);
      Deque<ArrowBuf> held = new ArrayDeque<>();
      holdings.add(held);
      workers.add(() -> churn(random, allocators, held));
    }
    int refusals = 0;
    for (int round = 0; round < 100; round++) {
      for (Future<Integer> worker : threads.invokeAll(workers)) {
        refusals += worker.get();
      }
      assertEquals(root.getAllocatedMemory(), consumer.getUsed());
    }
    threads.shutdown();
    assertTrue(refusals > 0);
    holdings.forEach(held -> held.forEach(ArrowBuf::close));
    allocators.forEach(BufferAllocator::close);
  }

  /** Allocates, transfers and frees at random, and returns the number of refusals. */
  private static int churn(Random random, List<BufferAllocator> allocators, Deque<ArrowBuf> held) {
    int refusals = 0;
    for (int step = 0; step < 200; step++) {
      BufferAllocator allocator = allocators.get(random.nextInt(allocators.size()));
      try {
        switch (held.isEmpty() ? 0 : random.nextInt(4)) {
          case 0, 1 -> held.add(allocator.buffer(1 + random.nextInt(1 << 16)));
          case 2 -> held.add(transfer(held.pop(), allocator));
          default -> held.pop().close();
        }
      } catch (OutOfMemoryException refusal) {
        refusals++;
      }
    }
    return refusals;
  }

  private void assertBooked(long bytes) {
    assertEquals(bytes, root.getAllocatedMemory(), "Arrow's count");
    assertEquals(bytes, manager.poolInfo(OFF_HEAP, MemoryPool.EXECUTION).used(), "the ledger's");
  }

  private static MemoryManager offHeap(long bytes) {
    return MemoryManager.create(
        Map.of("spark.memory.offHeap.enabled", "true", "spark.memory.offHeap.size", "" + bytes),
        0,
        1);
  }

  private static BufferAllocator child(BufferAllocator parent, long initialReservation) {
    return parent.newChildAllocator("child", initialReservation, Long.MAX_VALUE);
  }

  private static ArrowBuf transfer(ArrowBuf buffer, BufferAllocator to) {
    try (buffer) {
      return buffer.getReferenceManager().transferOwnership(buffer, to).getTransferredBuffer();
    }
  }

  /** Memory that is never read, so it needs no address. */
  private static ForeignAllocation foreign(long size, Runnable release) {
    return new ForeignAllocation(size, 0) {
      @Override
      protected void release0() {
        release.run();
      }
    };
  }
}
