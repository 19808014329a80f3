package dev.memledger.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.udf;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF0;
import org.apache.spark.sql.types.DataTypes;

/**
 * A hash join each of whose tasks needs about 25 MiB, for executors with two slots and 32 MiB. The
 * first two tasks in a JVM wait for each other halfway, so that neither can finish beside the
 * other.
 */
final class CrowdedJoin {
  static final int ROWS_PER_TASK = 6_000;

  private static volatile CountDownLatch halfway = new CountDownLatch(2);

  private CrowdedJoin() {}

  /** The tasks meet in a UDF, so they are not known to be safe. */
  static SparkConf allowRestarts(SparkConf conf) {
    return conf.set("spark.memledger.restarts", "all");
  }

  /** Returns the join's column {@code k}: the numbers below {@code tasks * ROWS_PER_TASK}. */
  static Dataset<Row> keys(SparkSession session, int tasks) {
    halfway = new CountDownLatch(2);
    Queries.usePartitions(session, tasks);
    Dataset<Row> table =
        session
            .range(0, tasks * ROWS_PER_TASK, 1, 1)
            .selectExpr("string(id) AS k", Queries.WIDE_TEXT)
            .repartition(col("k"))
            .filter(
                udf((UDF0<Boolean>) CrowdedJoin::meetHalfway, DataTypes.BooleanType)
                    .asNondeterministic()
                    .apply());
    return session
        .range(0, tasks * ROWS_PER_TASK, 1, 1)
        .selectExpr("string(id) AS k")
        .join(table.hint("shuffle_hash"), "k")
        .selectExpr("bigint(substring_index(text, '.', 1)) AS k");
  }

  private static boolean meetHalfway() throws InterruptedException {
    long held = TaskContext.get().taskMemoryManager().getMemoryConsumptionForThisTask();
    if (held < 12 * Sparks.MIB) {
      return true;
    }
    halfway.countDown();
    return halfway.await(2, TimeUnit.MINUTES);
  }
}
