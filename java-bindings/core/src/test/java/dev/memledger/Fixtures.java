package dev.memledger;

import static dev.memledger.MemoryMode.OFF_HEAP;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * What the tests share. Their ledger has 1200 off-heap bytes, 600 of them protected for storage.
 */
final class Fixtures {
  private Fixtures() {}

  static MemoryManager newManager() {
    return newManager("1200");
  }

  static MemoryManager newManager(String offHeapSize) {
    return MemoryManager.create(
        Map.of("spark.memory.offHeap.enabled", "true", "spark.memory.offHeap.size", offHeapSize),
        0,
        1);
  }

  static long used(MemoryManager manager, MemoryPool pool) {
    return manager.poolInfo(OFF_HEAP, pool).used();
  }

  static void fillStorage(MemoryManager manager) {
    assertTrue(manager.acquireStorageMemory(1, 1200, OFF_HEAP));
  }

  /** Returns a new consumer of task 1 that holds {@code bytes}. */
  static MemoryConsumer holding(MemoryManager manager, String name, long bytes, Spiller spiller) {
    MemoryConsumer consumer = manager.newConsumer(1, OFF_HEAP, name, spiller);
    assertEquals(bytes, consumer.acquireMemory(bytes));
    return consumer;
  }

  record Waiter<T>(Thread thread, Future<T> result) {}

  /** Starts a request on another thread, and returns once it is parked, waiting for memory. */
  static <T> Waiter<T> startWaiting(Callable<T> request) {
    FutureTask<T> result = new FutureTask<>(request);
    Thread thread = new Thread(result);
    thread.setDaemon(true);
    thread.start();
    await("the request waits", () -> LockSupport.getBlocker(thread) == Waiting.class);
    return new Waiter<>(thread, result);
  }

  static Throwable failureOf(Waiter<?> waiter) {
    return assertThrows(ExecutionException.class, waiter.result()::get).getCause();
  }

  static void await(String what, BooleanSupplier condition) {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
    while (!condition.getAsBoolean()) {
      assertTrue(System.nanoTime() < deadline, "gave up waiting until " + what);
      LockSupport.parkNanos(1_000_000);
    }
  }

  static void assertContains(String text, String... parts) {
    for (String part : parts) {
      assertTrue(text.contains(part), () -> "expected \"" + part + "\" in: " + text);
    }
  }
}
