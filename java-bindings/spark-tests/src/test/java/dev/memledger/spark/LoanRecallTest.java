package dev.memledger.spark;

import static dev.memledger.spark.Sparks.HOG;
import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import dev.memledger.spark.Borrower.Kind;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.apache.logging.log4j.Level;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInfo;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * A {@link Borrower} holds 19 MiB of 32, and another task asks for its share of 16. Each test has a
 * Spark of its own, since a ledger lends less after tasks have needed much.
 */
class LoanRecallTest {
  private static final long SHARE = 16 * MIB;
  private static final String TINY_PAGES = "tiny-pages";

  private JavaSparkContext spark;
  private MemoryManager ledger;
  private TaskEnds tasks;

  @BeforeEach
  void startSpark(TestInfo test) {
    SparkConf conf = Borrower.withPlugin().set("spark.memledger.requiredWaitTimeout", "1s");
    if (test.getTags().contains(TINY_PAGES)) {
      conf.set("spark.buffer.pageSize", "64k");
    }
    spark = new JavaSparkContext(conf);
    ledger = MemledgerPlugin.ledger();
    tasks = TaskEnds.from(spark);
  }

  @AfterEach
  void stopSpark() {
    spark.close();
  }

  @ParameterizedTest
  @EnumSource(names = {"SORT", "AGGREGATION"})
  void anOperatorThatIsBeingReadSpillsAndStillGivesEveryRow(Kind kind) throws Exception {
    Borrower borrower = Borrower.start(kind);
    long held = heldBy(borrower);

    assertEquals(SHARE, askForShare());

    long freed = held - heldBy(borrower);
    assertTrue(freed > SHARE, "freed " + freed);
    borrower.assertRightResult();
    assertEquals(0, tasks.restarts());
    TaskMetrics metrics = endOf(borrower).taskMetrics();
    assertEquals(freed, metrics.memoryBytesSpilled());
    assertTrue(metrics.diskBytesSpilled() > 0);
    assertEquals(freed, Sparks.gauges().get("spilledBytes"));
  }

  @Test
  void aJoinsTableKeepsItsRows() throws Exception {
    Borrower borrower = Borrower.start(Kind.JOIN);
    long held = heldBy(borrower);

    try (PluginLog log = new PluginLog(Level.WARN)) {
      assertEquals(32 * MIB - held, askForShare());
      assertEquals("", log.text());
    }

    assertEquals(held, heldBy(borrower));
    borrower.assertRightResult();
    assertEquals(0, tasks.restarts() + tasks.spilledBytes());
  }

  @Test
  void aWindowsRowBufferBorrowsNothing() throws Exception {
    assertBorrowsNothing(Borrower.start(Kind.WINDOW));
  }

  @Test
  @Tag(TINY_PAGES)
  void norDoesAnAggregationWhoseFilesWouldCrowdTheHeap() throws Exception {
    // It would have 300 pages, and the heap has 1,024 MiB.
    assertBorrowsNothing(Borrower.start(Kind.AGGREGATION));
  }

  private void assertBorrowsNothing(Borrower borrower) throws Exception {
    long held = heldBy(borrower);

    borrower.assertRightResult();
    assertTrue(held <= 8 * MIB, "held " + held);
    assertEquals(0, tasks.restarts());
  }

  @Test
  void aBorrowerThatCannotGiveBackIsRestartedForAnUnknownConsumersShare() throws Exception {
    Borrower borrower = Borrower.start(Kind.JOIN);

    assertEquals(16, UnknownConsumer.book(spark, 16, 1));

    borrower.assertRightResult();
    assertEquals(1, tasks.restarts());
    assertEquals(0, tasks.failures());
  }

  @Test
  void aFailedRecallRestartsTheBorrowerAndSparesTheAsker() throws Exception {
    Borrower borrower = Borrower.start(Kind.SORT);
    Path disk = spark.env().blockManager().diskBlockManager().localDirs()[0].toPath();
    Path elsewhere = disk.resolveSibling(disk.getFileName() + ".moved");

    try (PluginLog log = new PluginLog(Level.WARN)) {
      Files.move(disk, elsewhere);
      Files.createFile(disk);
      try {
        assertEquals(SHARE, ledger.acquireDue(SHARE, HOG, MemoryMode.OFF_HEAP));
      } finally {
        ledger.releaseAllExecutionMemoryForTask(HOG);
        Files.delete(disk);
        Files.move(elsewhere, disk);
      }
      borrower.assertRightResult();

      assertTrue(log.text().contains("could not spill what it had borrowed"), log.text());
    }
    assertEquals(1, tasks.restarts());
    assertEquals(0, tasks.failures());
  }

  @Test
  void theAskerDoesNotWaitForABorrowerThatIsInsideARequest() throws Exception {
    Borrower borrower = Borrower.start(Kind.SORT);
    long held = heldBy(borrower);

    // Spark holds this for the whole of a request.
    synchronized (borrower.context().taskMemoryManager()) {
      assertEquals(32 * MIB - held, Sparks.onOtherThread(this::askForShare));
    }

    borrower.assertRightResult();
    assertEquals(0, tasks.spilledBytes());
  }

  @ParameterizedTest
  @EnumSource(names = {"SORT", "AGGREGATION"})
  void aTaskMayMeetItsLimitAndEndInTheMiddleOfARecall(Kind kind) throws Exception {
    Borrower borrower = Borrower.start(kind, 100, rows -> rows.limit(101));
    long filesBefore = files();

    Future<Long> granted = Sparks.start(this::askForShare);
    while (files() == filesBefore && !granted.isDone()) {
      Thread.onSpinWait();
    }

    assertEquals(101, borrower.finish());
    assertEquals(SHARE, granted.get());
    assertEquals(0, tasks.restarts() + tasks.failures());
    assertEquals(0, files());
  }

  /** As an operator that survives a short grant. */
  private long askForShare() {
    long granted = ledger.acquireExecutionMemory(SHARE, HOG, MemoryMode.OFF_HEAP);
    ledger.releaseAllExecutionMemoryForTask(HOG);
    return granted;
  }

  private long heldBy(Borrower borrower) {
    return ledger.getExecutionMemoryUsageForTask(borrower.context().taskAttemptId());
  }

  private SparkListenerTaskEnd endOf(Borrower borrower) {
    return tasks.all().stream()
        .filter(end -> end.taskInfo().taskId() == borrower.context().taskAttemptId())
        .findFirst()
        .orElseThrow();
  }

  private long files() throws IOException {
    Path disk = spark.env().blockManager().diskBlockManager().localDirs()[0].toPath();
    try (Stream<Path> all = Files.walk(disk)) {
      return all.filter(it -> it.getFileName().toString().startsWith("temp_local")).count();
    }
  }
}
