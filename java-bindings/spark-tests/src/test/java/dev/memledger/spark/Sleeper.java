package dev.memledger.spark;

import static dev.memledger.spark.Sparks.HOG;
import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.util.TaskCompletionListener;
import org.junit.jupiter.api.function.Executable;

/**
 * A job's first attempt books 3 of the pool's 8 MiB, and sleeps outside the ledger until an older
 * task has been answered. That one requires 6.
 */
final class Sleeper {
  private static volatile CountDownLatch asleep;
  private static volatile CountDownLatch answered;

  private Sleeper() {}

  /** For the job to call. */
  static void sleep() throws InterruptedException {
    TaskContext task = TaskContext.get();
    if (task.attemptNumber() == 0) {
      // This waits for the stage's verdict.
      MemledgerPlugin.ledger();
      JvmConsumer held = new JvmConsumer(task.taskMemoryManager());
      task.addTaskCompletionListener((TaskCompletionListener) done -> held.freeAll());
      held.acquireMemory(3 * MIB);
      asleep.countDown();
      assertTrue(answered.await(2, TimeUnit.MINUTES));
    }
  }

  /** Checks that the job completes after one restart, and that the older task is served. */
  static void assertRestarts(JavaSparkContext spark, Executable job) {
    assertOutcome(spark, job, true);
  }

  /** Checks that the job completes undisturbed, and that the older task is refused. */
  static void assertSleepsOn(JavaSparkContext spark, Executable job) {
    assertOutcome(spark, job, false);
  }

  private static void assertOutcome(JavaSparkContext spark, Executable job, boolean restarts) {
    asleep = new CountDownLatch(1);
    answered = new CountDownLatch(1);
    TaskEnds tasks = TaskEnds.from(spark);
    MemoryManager ledger = MemledgerPlugin.ledger();
    ledger.openTask(HOG, false);
    Future<Boolean> served = Sparks.start(() -> require(ledger));

    assertDoesNotThrow(job);

    assertEquals(restarts, assertDoesNotThrow(() -> served.get()), "served");
    assertEquals(restarts ? 1 : 0, tasks.restarts(), "restarts");
    assertEquals(0, tasks.failures(), "failures");
    spark.sc().removeSparkListener(tasks);
  }

  private static boolean require(MemoryManager ledger) throws InterruptedException {
    try {
      assertTrue(asleep.await(2, TimeUnit.MINUTES));
      return ledger.acquireRequiredMemory(6 * MIB, HOG, MemoryMode.OFF_HEAP);
    } finally {
      ledger.releaseAllExecutionMemoryForTask(HOG);
      answered.countDown();
    }
  }
}
