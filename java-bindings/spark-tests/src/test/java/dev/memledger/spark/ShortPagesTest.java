package dev.memledger.spark;

import static dev.memledger.spark.Sparks.HOG;
import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import dev.memledger.MemoryManager;
import dev.memledger.MemoryMode;
import dev.memledger.spark.operators.PageRequest;
import java.util.HashSet;
import java.util.Set;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.SparkOutOfMemoryError;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A page is required only as far as its record needs. Here a page is 2 of the pool's 8 MiB. */
class ShortPagesTest extends RivalledJobs {
  @Override
  SparkConf conf() {
    return super.conf().set("spark.buffer.pageSize", "2m");
  }

  /** The rival leaves 5 MiB, which is two pages and a short one. */
  @ParameterizedTest
  @ValueSource(strings = {"safe", "none"})
  void aJoinThatFitsWithAShortLastPageNeitherWaitsNorStepsAside(String restarts) {
    spark.setLocalProperty(RESTARTS, restarts);
    int rows = 1_000;

    Rival.Outcome outcome =
        Rival.beside(spark, () -> assertEquals(rows, join(rows, 4_500).collectAsList().size()));

    assertNull(outcome.failure(), outcome.log());
    assertEquals(0, outcome.restarts());
  }

  @Test
  void aRecordThatDoesNotFitTheShortPageIsWaitedFor() throws Exception {
    MemoryManager ledger = MemledgerPlugin.ledger();
    ledger.acquireExecutionMemory(3 * MIB, HOG, MemoryMode.OFF_HEAP);
    var rows = Sparks.start(() -> join(3, 1_500_000).collectAsList().size());
    Sparks.awaitWaiter();

    ledger.releaseExecutionMemory(3 * MIB / 4, HOG, MemoryMode.OFF_HEAP);

    assertEquals(3, rows.get());
    ledger.releaseExecutionMemory(9 * MIB / 4, HOG, MemoryMode.OFF_HEAP);
  }

  /** So many requests that the JVM compiles and inlines the methods whose arguments are read. */
  @Test
  void theRecordsSizeIsFoundInInterpretedAndInCompiledCode() {
    Set<Long> slacks = new HashSet<>();
    Sparks.inLocalTask(
        spark,
        task -> {
          Pager pager = new Pager(task.taskMemoryManager(), slacks);
          pager.acquireMemory(1);
          for (int request = 1; request <= 30_000; request++) {
            pager.takePage(16);
          }
          pager.takePage(1_000);
          pager.takePage(50 * MIB);
          pager.freeMemory(1);
        });

    assertEquals(Set.of(Pager.PAGE - 16, Pager.PAGE - 1_000, 0L), slacks);
  }

  private Dataset<Row> join(int rows, int bytesEach) {
    Queries.usePartitions(session, 1);
    String text = "concat(id, repeat('.', " + bytesEach + ")) AS text";
    var table = session.range(0, rows, 1, 2).selectExpr("string(id) AS k", text);
    return session
        .range(0, rows, 1, 2)
        .selectExpr("string(id) AS k")
        .join(table.hint("shuffle_hash"), "k")
        .selectExpr("length(text)");
  }

  /** Its pages are larger than the pool, so each of its requests asks it to spill. */
  private static final class Pager extends MemoryConsumer {
    static final long PAGE = 32 * MIB;

    private final Set<Long> slacks;

    Pager(TaskMemoryManager memory, Set<Long> slacks) {
      super(memory, PAGE, org.apache.spark.memory.MemoryMode.OFF_HEAP);
      this.slacks = slacks;
    }

    void takePage(long record) {
      try {
        freePage(allocatePage(record));
      } catch (SparkOutOfMemoryError tooLarge) {
        // Its slack has been noted.
      }
    }

    @Override
    public long spill(long bytes, MemoryConsumer trigger) {
      slacks.add(PageRequest.slack());
      return 0;
    }
  }
}
