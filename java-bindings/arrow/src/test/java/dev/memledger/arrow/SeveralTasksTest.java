package dev.memledger.arrow;

import static dev.memledger.MemoryMode.OFF_HEAP;
import static dev.memledger.arrow.Fixtures.child;
import static dev.memledger.arrow.Fixtures.offHeap;
import static dev.memledger.arrow.Fixtures.transfer;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryConsumer;
import dev.memledger.MemoryManager;
import dev.memledger.MemoryPool;
import dev.memledger.Trait;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.OutOfMemoryException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Children with consumers of their own, and threads that share allocators. */
class SeveralTasksTest {
  private static final long POOL = 1 << 20;

  private final ExecutorService threads = Executors.newFixedThreadPool(4);
  private final MemoryManager manager = offHeap(POOL);
  private final MemoryConsumer shared = manager.newOwner(OFF_HEAP, "shared");
  private final MemoryConsumer scan = manager.newConsumer(1, OFF_HEAP, "scan");
  private final MemoryConsumer join = manager.newConsumer(2, OFF_HEAP, "join");
  private final MemledgerAllocator root = new MemledgerAllocator(shared);
  private final MemledgerAllocator scans = root.newChildAllocator("scan", scan, 0, Long.MAX_VALUE);
  private final MemledgerAllocator joins = root.newChildAllocator("join", join, 0, Long.MAX_VALUE);

  @AfterEach
  void nothingIsLeft() {
    try (manager) {
      threads.shutdown();
      List.of(scans, joins, root).forEach(BufferAllocator::close);
      assertEquals(0, manager.poolInfo(OFF_HEAP, MemoryPool.EXECUTION).used());
    }
  }

  @Test
  void theBytesFollowABufferFromTaskToTaskAndNeverCountTwice() {
    ArrowBuf buffer = scans.buffer(POOL);
    assertHeld(0, POOL, 0);
    buffer = transfer(buffer, joins);
    assertHeld(0, 0, POOL);
    assertEquals(0, manager.releaseAllExecutionMemoryForTask(1));
    buffer = transfer(buffer, root);
    assertHeld(POOL, 0, 0);
    buffer.close();
    assertEquals(POOL, manager.poolInfo(OFF_HEAP, MemoryPool.EXECUTION).peak());
  }

  @Test
  void aSharedBufferGoesToTheOtherTaskWhenItsOwnerLetsGo() {
    ArrowBuf original = scans.buffer(1024);
    ArrowBuf retained = original.getReferenceManager().retain(original, joins);
    assertHeld(0, 1024, 0);
    original.close();
    assertHeld(0, 0, 1024);
    retained.close();
  }

  @Test
  void aBufferOfAnEndedTaskIsBookedAgainByTheTaskThatTakesIt() {
    ArrowBuf buffer = scans.buffer(1024);
    manager.releaseAllExecutionMemoryForTask(1);
    buffer = transfer(buffer, joins);
    assertHeld(0, 0, 1024);
    transfer(buffer, scans).close();
    assertHeld(0, 0, 0);
  }

  @Test
  void aResultThatOutlivesItsTaskStaysBookedUntilAnotherTakesIt() {
    scan.declare(Trait.OUTLIVES_TASK);
    ArrowBuf result = scans.buffer(1024);
    manager.releaseAllExecutionMemoryForTask(1);
    assertHeld(0, 1024, 0);
    result = transfer(result, joins);
    assertHeld(0, 0, 1024);
    result.close();
  }

  @Test
  void aTransferIsNotCountedTwiceBesideAnInitialReservation() {
    try (BufferAllocator reserved = child(scans, 1024);
        BufferAllocator plain = child(scans, 0);
        ArrowBuf moved = transfer(scans.buffer(4096), plain)) {
      assertEquals(reserved.getInitReservation() + moved.capacity(), scan.getPeak());
    }
  }

  @Test
  void aChildsOwnConsumerPaysForItsReservationAndObeysItsAncestorsLimits() {
    try (MemledgerAllocator query = root.newChildAllocator("query", 4096, 8192);
        BufferAllocator task = query.newChildAllocator("task", scan, 1024, Long.MAX_VALUE);
        BufferAllocator operator = child(task, 0);
        ArrowBuf buffer = operator.buffer(2048)) {
      assertHeld(4096, buffer.capacity(), 0);
      assertEquals(4096 + 2048, root.getAllocatedMemory());
      assertThrows(OutOfMemoryException.class, () -> operator.buffer(8192));
    }
  }

  @Test
  void forcedBytesAreBookedAtOnceAndMayBeReleasedByAnyThread() {
    try (ArrowBuf buffer = scans.buffer(1024)) {
      joins.forceAllocate(100);
      assertEquals(100, join.getUsed());
      CompletableFuture.runAsync(() -> joins.forceAllocate(50), threads).join();
      assertEquals(150, join.getUsed());
      assertHeld(0, buffer.capacity(), 150);
      CompletableFuture.runAsync(() -> joins.releaseBytes(150), threads).join();
      assertEquals(0, joins.getAllocatedMemory());
      assertHeld(0, buffer.capacity(), 0);
    }
  }

  @Test
  @Tag("many-buffers")
  void transfersOnSeveralThreadsNeverCountTwice() throws Exception {
    List<Callable<Integer>> movers = new ArrayList<>();
    try (BufferAllocator left = child(scans, 0);
        BufferAllocator right = child(scans, 0)) {
      for (int i = 0; i < 4; i++) {
        ArrowBuf first = left.buffer(1024);
        movers.add(
            () -> {
              ArrowBuf buffer = first;
              for (int step = 0; step < 20_000; step++) {
                buffer = transfer(buffer, step % 2 == 0 ? right : left);
              }
              buffer.close();
              return 1;
            });
      }
      assertEquals(4, sum(movers));
    }
    assertEquals(4096, scan.getPeak());
  }

  @Test
  @Tag("many-buffers")
  void threadsTogetherNeverPassALimit() throws Exception {
    try (BufferAllocator small = scans.newChildAllocator("small", 0, 1024)) {
      Callable<Integer> taker =
          () -> {
            int granted = 0;
            for (int step = 0; step < 5_000; step++) {
              try (ArrowBuf buffer = small.buffer(1024)) {
                assertEquals(buffer.capacity(), small.getAllocatedMemory());
                granted++;
              } catch (OutOfMemoryException refusal) {
                Thread.yield();
              }
            }
            return granted;
          };
      assertTrue(sum(Collections.nCopies(4, taker)) > 0);
    }
  }

  @Test
  @Tag("many-buffers")
  void theCountsAgreeWheneverRacingThreadsPause() throws Exception {
    // Owners never wait, so a thread cannot be left waiting for one that has paused.
    MemoryConsumer other = manager.newOwner(OFF_HEAP, "other");
    MemledgerAllocator others = root.newChildAllocator("other", other, 1 << 14, Long.MAX_VALUE);
    List<BufferAllocator> allocators =
        List.of(
            child(others, 1 << 15),
            child(root, 0),
            child(root, 1 << 16),
            root.newChildAllocator("small", 0, 1 << 15),
            others);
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
      refusals += sum(workers);
      assertEquals(others.getAllocatedMemory(), other.getUsed());
      assertEquals(root.getAllocatedMemory(), shared.getUsed() + other.getUsed());
    }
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

  private int sum(List<Callable<Integer>> workers) throws Exception {
    int sum = 0;
    for (Future<Integer> worker : threads.invokeAll(workers)) {
      sum += worker.get();
    }
    return sum;
  }

  private void assertHeld(long byShared, long byScan, long byJoin) {
    assertEquals(
        List.of(byShared, byScan, byJoin),
        List.of(shared.getUsed(), scan.getUsed(), join.getUsed()));
  }
}
