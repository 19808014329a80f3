package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import dev.memledger.StepAsideException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Test;

/** What the ledger makes of a partition's later attempts. The pool has 8 MiB. */
class RerunTest {
  private static final long BETWEEN = -2;

  private static SparkConf conf() {
    return Rival.conf().setMaster("local[4,2]").set(RivalledJobs.RESTARTS, "all");
  }

  @Test
  void aLaterAttemptBorrowsNothing() {
    List<Long> mebibytes = new CopyOnWriteArrayList<>();
    try (JavaSparkContext spark = new JavaSparkContext(conf())) {
      IdleTasks.start(3, org.apache.spark.memory.MemoryMode.OFF_HEAP);

      Sparks.inLocalTask(
          spark,
          task -> {
            mebibytes.add(UnknownConsumer.book(task, 3, 1));
            if (task.attemptNumber() == 0) {
              throw new IllegalStateException("the first attempt fails");
            }
          });
    }

    assertEquals(List.of(3L, 2L), mebibytes);
  }

  @Test
  void theRerunOfATaskThatSteppedAsideIsOlderThanTasksThatBeganMeanwhile() {
    AtomicReference<Future<Boolean>> between = new AtomicReference<>();
    try (JavaSparkContext spark = new JavaSparkContext(conf())) {
      Rival.assertRestarts(spark, () -> Sparks.inLocalTask(spark, task -> grow(task, between)));

      ExecutionException end = assertThrows(ExecutionException.class, between.get()::get);
      assertInstanceOf(StepAsideException.class, end.getCause());
    }
  }

  /** The first attempt meets the rival, and the second a task that began during the first. */
  private static void grow(TaskContext task, AtomicReference<Future<Boolean>> between) {
    MemoryManager ledger = MemledgerPlugin.ledger();
    long id = task.taskAttemptId();
    try {
      assertTrue(require(ledger, 3, id));
      if (task.attemptNumber() == 0) {
        ledger.openTask(BETWEEN, true);
        require(ledger, 3, id);
      } else {
        assertTrue(require(ledger, 2, BETWEEN));
        between.set(Sparks.start(() -> growBetween(ledger)));
        Sparks.awaitWaiter();
        assertTrue(require(ledger, 4, id));
      }
    } finally {
      long held = ledger.getExecutionMemoryUsageForTask(id);
      ledger.releaseExecutionMemory(held, id, MemoryMode.OFF_HEAP);
    }
  }

  private static boolean growBetween(MemoryManager ledger) {
    try {
      return require(ledger, 4, BETWEEN);
    } finally {
      ledger.releaseAllExecutionMemoryForTask(BETWEEN);
    }
  }

  private static boolean require(MemoryManager ledger, long mebibytes, long task) {
    return ledger.acquireRequiredMemory(mebibytes * MIB, task, MemoryMode.OFF_HEAP);
  }
}
