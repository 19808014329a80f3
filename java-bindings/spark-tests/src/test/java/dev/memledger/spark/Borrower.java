package dev.memledger.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.udf;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;

/**
 * A job of one task that wants about 19 MiB of a pool of 32, while three idle tasks hold its share
 * to 8. It then stalls with one of its rows in hand, as behind a slow sink, and the idle tasks end.
 */
final class Borrower {
  static final int ROWS = 4_800;

  /** The operator that holds the memory. */
  enum Kind {
    SORT(rows -> rows.sortWithinPartitions("text")),
    AGGREGATION(rows -> rows.groupBy("text").count()),
    /** Its rows wait in a sorter that is read without a lock. */
    WINDOW(rows -> rows.selectExpr("text", "max(length(text)) OVER () AS longest")),
    JOIN(Kind::join);

    private final Function<Dataset<Row>, Dataset<Row>> operator;

    Kind(Function<Dataset<Row>, Dataset<Row>> operator) {
      this.operator = operator;
    }

    private static Dataset<Row> join(Dataset<Row> rows) {
      Dataset<Row> keys = rows.sparkSession().range(0, ROWS, 1, 1).selectExpr("string(id) AS k");
      Dataset<Row> table = rows.selectExpr("substring_index(text, '.', 1) AS k", "text");
      return keys.join(table.hint("shuffle_hash"), "k").select("text");
    }
  }

  private static volatile Borrower current;

  private final CountDownLatch stalled = new CountDownLatch(1);
  private final CountDownLatch resumed = new CountDownLatch(1);
  private final int stallsAt;
  private Future<Row> result;
  private volatile TaskContext context;

  // Used by the first attempt's thread.
  private int rowsRead;

  private Borrower(int stallsAt) {
    this.stallsAt = stallsAt;
  }

  static SparkConf stock() {
    return new Setup(4, 32, true)
        .stock()
        .set("spark.buffer.pageSize", "256k")
        .set("spark.sql.windowExec.buffer.in.memory.threshold", "1");
  }

  static SparkConf withPlugin() {
    return stock().set("spark.plugins", MemledgerPlugin.class.getName());
  }

  /** Returns once the task has stalled. */
  static Borrower start(Kind kind) {
    return start(kind, 100, Function.identity());
  }

  /** The same at another row, with {@code after} between the stall and the job's result. */
  static Borrower start(Kind kind, int stallsAt, Function<Dataset<Row>, Dataset<Row>> after) {
    SparkSession session = SparkSession.builder().getOrCreate().newSession();
    Queries.usePartitions(session, 1);
    // It stalls in a UDF, so it is not known to be safe.
    session.conf().set(RivalledJobs.RESTARTS, "all");
    Dataset<Row> input =
        session.range(0, ROWS, 1, 1).filter(passes(Borrower::holdRerun, "id")).toDF();
    Dataset<Row> output =
        kind.operator
            .apply(input.selectExpr(Queries.WIDE_TEXT))
            .filter(passes(Borrower::stall, "text"));
    Borrower borrower = new Borrower(stallsAt);
    current = borrower;
    IdleTasks idle = IdleTasks.start(3, MemoryMode.OFF_HEAP);
    borrower.result = Sparks.start(() -> summary(after.apply(output)));
    Sparks.await("the stall", () -> borrower.stalled.getCount() == 0 || borrower.result.isDone());
    idle.end();
    return borrower;
  }

  /** Counts the rows, and sums a hash of each. The row in hand is read again after the stall. */
  private static Row summary(Dataset<Row> rows) {
    return rows.selectExpr("count(*)", "sum(hash(text))", "sum(hash(*))").collectAsList().get(0);
  }

  private static Column passes(UDF1<Object, Boolean> gate, String column) {
    return udf(gate, DataTypes.BooleanType).asNondeterministic().apply(col(column));
  }

  private static boolean stall(Object row) throws InterruptedException {
    TaskContext task = TaskContext.get();
    if (task.attemptNumber() > 0 || ++current.rowsRead != current.stallsAt) {
      return true;
    }
    current.context = task;
    current.stalled.countDown();
    return current.resumed.await(2, TimeUnit.MINUTES);
  }

  /** A later attempt does nothing until the test is ready for it. */
  private static boolean holdRerun(Object row) throws InterruptedException {
    return TaskContext.get().attemptNumber() == 0 || current.resumed.await(2, TimeUnit.MINUTES);
  }

  /** Of its first attempt. */
  TaskContext context() {
    return context;
  }

  void resume() {
    resumed.countDown();
  }

  /** Lets it go on, and returns how many rows it gave. */
  long finish() throws Exception {
    resume();
    return result.get(2, TimeUnit.MINUTES).getLong(0);
  }

  /** Lets it go on, and checks that it gave each row once and unharmed. */
  void assertRightResult() throws Exception {
    Row expected =
        summary(SparkSession.builder().getOrCreate().range(ROWS).selectExpr(Queries.WIDE_TEXT));

    assertEquals(ROWS, finish());
    assertEquals(expected.getLong(1), result.get().getLong(1));
  }
}
