package dev.memledger;

import static dev.memledger.Fixtures.assertContains;
import static dev.memledger.Fixtures.await;
import static dev.memledger.Fixtures.failureOf;
import static dev.memledger.Fixtures.startWaiting;
import static dev.memledger.MemoryMode.OFF_HEAP;
import static dev.memledger.MemoryMode.ON_HEAP;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Elastic sharing: loans and their recall, due grants, reruns, and a polled step aside. */
class LendingTest {
  /** Tasks 1 and 2 are open, so each has a share of 600. The older holds 100. */
  private static MemoryManager twoTasks(String requiredWaitTimeout) {
    Map<String, String> settings =
        Map.of(
            "spark.memory.offHeap.size", "1200",
            "spark.memledger.sharing", "elastic",
            "spark.memledger.requiredWaitTimeout", requiredWaitTimeout);
    MemoryManager manager = MemoryManager.create(settings, 0, 2);
    manager.openTask(1, true);
    manager.openTask(2, true);
    assertEquals(100, manager.acquireExecutionMemory(100, 1, OFF_HEAP));
    return manager;
  }

  private static MemoryManager twoTasks() {
    return twoTasks("60s");
  }

  /** Task 2 has borrowed 200, and 300 are free. */
  private static MemoryManager withALoan() {
    MemoryManager manager = twoTasks();
    assertEquals(800, manager.acquireExecutionMemory(800, 2, OFF_HEAP));
    return manager;
  }

  @Test
  void lendingIsTurnedOffAndOnInOneMode() {
    try (MemoryManager manager = twoTasks()) {
      manager.setLending(OFF_HEAP, false);
      assertEquals(600, manager.acquireExecutionMemory(800, 2, OFF_HEAP));
      assertTrue(manager.acquireRequiredMemory(50, 2, OFF_HEAP));
      manager.setLending(OFF_HEAP, true);
      manager.setLending(ON_HEAP, false);
      assertEquals(100, manager.acquireExecutionMemory(100, 2, OFF_HEAP));
    }
  }

  @Test
  void aRerunIsMarkedBeforeItAsksAndBorrowsNothing() {
    try (MemoryManager manager = twoTasks()) {
      assertThrows(IllegalArgumentException.class, () -> manager.markRerun(1, 7));
      assertThrows(IllegalArgumentException.class, () -> manager.markRerun(3, 7));
      manager.markRerun(2, 7);
      assertEquals(600, manager.acquireExecutionMemory(800, 2, OFF_HEAP));
    }
  }

  @Test
  void aRequestWithinItsShareRecallsALoan() {
    try (MemoryManager manager = withALoan()) {
      manager.setLoanRecaller(
          (task, mode, bytes) -> manager.releaseExecutionMemory(200, task, mode));
      assertThrows(
          IllegalArgumentException.class, () -> manager.setLoanRecaller((task, mode, bytes) -> {}));
      System.gc(); // The library refers to the recaller only weakly.
      assertEquals(400, manager.acquireExecutionMemory(400, 1, OFF_HEAP));
      assertEquals(600, manager.getExecutionMemoryUsageForTask(2));
    }
  }

  @Test
  void aRecallersExceptionReachesTheRequestThatAsked() {
    try (MemoryManager manager = withALoan()) {
      IOException full = new IOException("disk full");
      manager.setLoanRecaller(
          (task, mode, bytes) -> {
            throw full;
          });
      assertSame(
          full,
          assertThrows(IOException.class, () -> manager.acquireExecutionMemory(400, 1, OFF_HEAP)));
      assertEquals(100, manager.getExecutionMemoryUsageForTask(1));
    }
  }

  @Test
  void aDueGrantWaitsForALoanAndEndsAtSparksShare() throws Exception {
    try (MemoryManager manager = withALoan()) {
      assertEquals(300, manager.acquireDue(400, 1, OFF_HEAP, Duration.ofMillis(1)));
      manager.releaseExecutionMemory(300, 1, OFF_HEAP);
      var waiter = startWaiting(() -> manager.acquireDue(900, 1, OFF_HEAP));
      manager.releaseExecutionMemory(200, 2, OFF_HEAP);
      assertEquals(500, waiter.result().get());
    }
  }

  @Test
  void anInterruptEndsTheWaitForADueGrant() {
    try (MemoryManager manager = withALoan()) {
      var waiter = startWaiting(() -> manager.acquireDue(400, 1, OFF_HEAP));
      waiter.thread().interrupt();
      assertInstanceOf(InterruptedException.class, failureOf(waiter));
      assertEquals(100, manager.getExecutionMemoryUsageForTask(1));
    }
  }

  @Test
  void aRunningTaskHearsOnceThatItMustStepAside() throws Exception {
    try (MemoryManager manager = twoTasks("1s")) {
      assertEquals(600, manager.acquireExecutionMemory(600, 2, OFF_HEAP));
      manager.checkStepAside(2);
      manager.checkStepAside(99);

      var older = startWaiting(() -> manager.acquireRequiredMemory(600, 1, OFF_HEAP));
      Runnable watchdog =
          () ->
              await(
                  "the older task is answered",
                  () -> {
                    manager.checkStepAside(2);
                    return older.result().isDone();
                  });
      assertContains(assertThrows(StepAsideException.class, watchdog::run).getMessage(), "task 2");
      manager.checkStepAside(2);
      assertTrue(manager.endTask(2).figures(OFF_HEAP).steppedAside());
      assertTrue(older.result().get());
    }
  }
}
