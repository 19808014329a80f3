package dev.memledger;

import static dev.memledger.Fixtures.assertContains;
import static dev.memledger.Fixtures.failureOf;
import static dev.memledger.Fixtures.holding;
import static dev.memledger.Fixtures.newManager;
import static dev.memledger.Fixtures.startWaiting;
import static dev.memledger.Fixtures.used;
import static dev.memledger.MemoryMode.OFF_HEAP;
import static dev.memledger.MemoryMode.ON_HEAP;
import static dev.memledger.MemoryPool.EXECUTION;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Required grants, a task's life and figures, traits, and guests. */
class TaskTest {
  private static final Spiller AS_ASKED = (self, bytes, trigger) -> self.freeMemory(bytes);

  private final MemoryManager manager = newManager();

  @AfterEach
  void close() {
    manager.close();
  }

  /** Task 1 is the older, and each holds half of the pool. */
  private void fillWithTwoTasks(boolean restartable) {
    for (long task = 1; task <= 2; task++) {
      manager.openTask(task, restartable);
      assertEquals(600, manager.acquireExecutionMemory(600, task, OFF_HEAP));
    }
  }

  @Test
  void aRequiredGrantPassesTheShareButNotThePool() {
    manager.acquireExecutionMemory(100, 1, OFF_HEAP);
    assertTrue(manager.acquireRequiredMemory(900, 2, OFF_HEAP));
    assertEquals(1, manager.metrics().counter("required_grants"));
    assertFalse(manager.acquireRequiredMemory(400, 2, OFF_HEAP));
    assertContains(manager.explainTask(2, OFF_HEAP), "task 2");
    assertThrows(
        MemoryTimeoutException.class,
        () -> manager.acquireRequiredMemory(300, 2, OFF_HEAP, Duration.ofMillis(1)));
    assertEquals(1000, used(manager, EXECUTION));
  }

  @Test
  void theYoungestTaskStepsAsideForAnOlderOne() throws Exception {
    fillWithTwoTasks(true);
    var older = startWaiting(() -> manager.acquireRequiredMemory(100, 1, OFF_HEAP));
    MemoryConsumer join = manager.newConsumer(2, OFF_HEAP, "join");
    assertThrows(StepAsideException.class, () -> join.acquireMemory(100, Grant.REQUIRED));
    assertTrue(manager.endTask(2).figures(OFF_HEAP).steppedAside());
    assertTrue(older.result().get());
    assertEquals(1, manager.metrics().counter("step_asides"));
  }

  @Test
  void aWaitingTaskThatCannotRestartIsRefusedInstead() throws Exception {
    fillWithTwoTasks(false);
    var younger = startWaiting(() -> manager.acquireRequiredMemory(100, 2, OFF_HEAP));
    var older = startWaiting(() -> manager.acquireRequiredMemory(100, 1, OFF_HEAP));
    assertFalse(younger.result().get());
    manager.endTask(2);
    assertTrue(older.result().get());
  }

  @Test
  void anInterruptEndsATasksWaitsAndLetsItCleanUp() {
    manager.acquireExecutionMemory(1100, 1, OFF_HEAP);
    var waiting = startWaiting(() -> manager.acquireExecutionMemory(400, 2, OFF_HEAP));
    Waiter waiter = manager.waiters(OFF_HEAP).get(0);
    assertEquals(OptionalLong.of(2), waiter.taskId());
    assertContains(waiter.text(), "task 2");

    manager.interruptTask(2);
    assertInstanceOf(TaskCancelledException.class, failureOf(waiting));
    assertEquals(List.of(), manager.waiters(OFF_HEAP));
    assertEquals(50, manager.acquireExecutionMemory(50, 2, OFF_HEAP));
  }

  @Test
  void aRetiredTaskReportsItsFiguresAndGetsNoMore() {
    manager.openTask(1, true);
    manager.setTaskLimit(1, OFF_HEAP, 500);
    holding(manager, "sort", 400, AS_ASKED);
    holding(manager, "join", 250, null).freeMemory(50);
    assertEquals(50, manager.acquireExecutionMemory(300, 1, OFF_HEAP));
    TaskFigures figures = manager.taskFigures(1, OFF_HEAP);
    assertEquals(
        new TaskFigures(500, 500, 750, 0, 150, 0, 1, 0, 650, false, "task_limit"), figures);

    TaskReport report = manager.retireTask(1);
    assertEquals(500, report.freedBytes());
    assertContains(report.text(), "task 1 ended", "\"join\"");
    assertEquals(figures, report.figures(OFF_HEAP));
    assertEquals(new TaskFigures(0, 0, 0, 0, 0, 0, 0, 0, 0, false, ""), report.figures(ON_HEAP));
    assertThrows(
        TaskCancelledException.class, () -> manager.acquireExecutionMemory(1, 1, OFF_HEAP));
  }

  @Test
  void aTasksLimitCanBeTakenBack() {
    assertThrows(IllegalArgumentException.class, () -> manager.setTaskLimit(1, OFF_HEAP, -1));
    manager.setTaskLimit(1, OFF_HEAP, 100);
    assertEquals(100, manager.acquireExecutionMemory(300, 1, OFF_HEAP));
    manager.clearTaskLimit(1, OFF_HEAP);
    assertEquals(300, manager.acquireExecutionMemory(300, 1, OFF_HEAP));
  }

  @Test
  void whatTheHostNotesIsCounted() {
    manager.noteSpill(1, OFF_HEAP, "sorter", 700);
    manager.noteFailure(1, OFF_HEAP);
    Metrics metrics = manager.metrics();
    assertEquals(
        List.of(1L, 700L, 1L),
        List.of(metrics.spills(), metrics.spilledBytes(), metrics.refusals()));
    assertEquals(700, metrics.counters().toMap().get("spilled_bytes"));
    assertEquals(metrics, manager.metrics());
    var unknown = assertThrows(IllegalArgumentException.class, () -> metrics.counter("spils"));
    assertContains(unknown.getMessage(), "spills");
  }

  @Test
  void aTaskSpillerLearnsWhatIsLeftOfTheDeadline() throws InterruptedException {
    List<Duration> seen = new ArrayList<>();
    manager.setTaskSpiller(
        new TaskSpiller() {
          @Override
          public void spill(long taskId, MemoryMode mode, long bytes) {
            manager.releaseExecutionMemory(bytes, taskId, mode);
          }

          @Override
          public void spill(long taskId, MemoryMode mode, long bytes, Duration timeLeft) {
            seen.add(timeLeft);
            spill(taskId, mode, bytes);
          }
        });
    manager.acquireExecutionMemory(1200, 1, OFF_HEAP);
    holding(manager, "sort", 100, null).acquireMemory(100, Grant.WHOLE, Duration.ofHours(1));
    assertNull(seen.get(0));
    assertEquals(1, seen.get(1).plusMinutes(30).toHours());
  }

  @Test
  void anOwnerShrinksForATask() {
    MemoryConsumer cache = manager.newOwner(OFF_HEAP, "cache", AS_ASKED);
    cache.acquireMemory(1000);
    holding(manager, "sort", 500, null);
    assertEquals(700, cache.getUsed());
  }

  @Test
  void aConsumerThatSaysSoSpillsForAnotherTask() {
    MemoryConsumer sort = holding(manager, "sort", 1200, AS_ASKED);
    sort.declare(Trait.SPILLS_FOR_OTHERS);
    assertTrue(manager.acquireRequiredMemory(500, 2, OFF_HEAP));
    assertEquals(700, sort.getUsed());
  }

  @Test
  void aConsumerThatOutlivesItsTaskStaysBooked() {
    MemoryConsumer result = holding(manager, "result", 300, null);
    result.declare(Trait.OUTLIVES_TASK);
    assertEquals(0, manager.endTask(1).freedBytes());
    assertContains(manager.holders(OFF_HEAP), "result (left by task 1)");
    result.close();
    assertEquals(0, used(manager, EXECUTION));
  }

  @Test
  void aGuestBooksButEndsOnlyItsOwnTasks() {
    MemoryManager guest = manager.guest();
    manager.openTask(1, true);
    holding(guest, "engine", 300, null);
    guest.close();
    assertThrows(IllegalStateException.class, () -> guest.endTask(1));
    assertThrows(IllegalStateException.class, guest::releaseAllStorageMemory);
    var fromC = assertThrows(Engine.Failure.class, () -> Engine.freeManager(guest.handle()));
    assertContains(fromC.getMessage(), "only the ledger's host");
    assertThrows(Engine.Failure.class, () -> Engine.releaseTask(guest.handle(), 1));

    guest.openTask(-1, true);
    guest.acquireExecutionMemory(100, -1, OFF_HEAP);
    assertThrows(IllegalStateException.class, () -> guest.retireTask(-1));
    assertEquals(100, guest.releaseAllExecutionMemoryForTask(-1));
    Engine.releaseTask(guest.handle(), -1);

    assertContains(manager.endTask(1).text(), "\"engine\"");
    manager.close();
    assertThrows(ClosedException.class, guest::metrics);
  }
}
