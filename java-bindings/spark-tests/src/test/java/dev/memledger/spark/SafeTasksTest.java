package dev.memledger.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.count;
import static org.apache.spark.sql.functions.udf;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** With default settings, a task of pure SQL steps aside and its job gives each row once. */
class SafeTasksTest extends RivalledJobs {
  private static final AtomicLong ROWS_SEEN = new AtomicLong();

  @ParameterizedTest(name = "adaptive: {0}")
  @ValueSource(booleans = {true, false})
  void sqlIntoAShuffle(boolean adaptive) {
    session.conf().set("spark.sql.adaptive.enabled", adaptive);

    Rival.assertRestarts(spark, () -> assertAllKeysOnce(Rival.join(session).repartition(3)));
  }

  @ParameterizedTest(name = "generated code: {0}")
  @ValueSource(booleans = {true, false})
  void sqlIntoCollect(boolean generated) {
    session.conf().set("spark.sql.codegen.wholeStage", generated);

    Rival.assertRestarts(spark, () -> assertAllKeysOnce(Rival.join(session)));
  }

  @Test
  void sqlIntoTheFirstRows() {
    Rival.assertRestarts(spark, () -> assertEquals(5, Rival.join(session).takeAsList(5).size()));
  }

  @Test
  void theSamplingJobOfAnOrderBy() {
    Rival.assertRestarts(
        spark, () -> assertAllKeysOnce(Rival.join(session).repartitionByRange(2, col("k"))));
  }

  @ParameterizedTest
  @ValueSource(strings = {"parquet", "orc", "json"})
  void sqlIntoFilesThatAreHalfWritten(String format) {
    Rival.assertRestarts(spark, () -> earlyRowsThenJoin().write().format(format).save(output));

    Dataset<Row> written = session.read().format(format).load(output);
    assertAllKeysOnce(written.where("k >= 0"));
    assertEquals(100, written.where("k < 0").count());
  }

  @Test
  void sqlIntoACache() {
    Dataset<Row> cached = Rival.join(session).cache();

    Rival.assertRestarts(spark, () -> assertEquals(Rival.ROWS, cached.count()));

    assertAllKeysOnce(cached);
    cached.unpersist(true);
  }

  @Test
  void theSamplingJobOfACachedOrderBy() {
    Dataset<Row> cached = Rival.join(session).repartitionByRange(2, col("k")).cache();

    Rival.assertRestarts(spark, () -> assertAllKeysOnce(cached));

    cached.unpersist(true);
  }

  /** Spark holds the monitor of the operator that waits for the inner subquery. */
  @Test
  void aSubqueryOfASubquery() {
    Rival.join(session).createOrReplaceTempView("keys");
    String query =
        "SELECT (SELECT count(*) FROM range(9999) WHERE id <= (SELECT max(k) FROM keys)) FROM"
            + " range(1)";

    Rival.assertRestarts(
        spark, () -> assertEquals(Rival.ROWS, session.sql(query).first().getLong(0)));
  }

  @Test
  void sqlThatIsObserved() {
    Rival.assertRestarts(
        spark, () -> assertAllKeysOnce(Rival.join(session).observe("rows", count("k"))));
  }

  @Test
  void aStageOfSqlBetweenStagesThatRunTheJobsCode() {
    ROWS_SEEN.set(0);
    UDF1<Long, Long> same = id -> id;
    Dataset<Row> ids =
        session
            .range(0, Rival.ROWS, 1, 2)
            .select(udf(same, DataTypes.LongType).apply(col("id")).as("id"));
    ForeachPartitionFunction<Row> count =
        rows -> rows.forEachRemaining(row -> ROWS_SEEN.incrementAndGet());

    Rival.assertRestarts(spark, () -> Rival.join(ids).repartition(2).foreachPartition(count));

    assertEquals(Rival.ROWS, ROWS_SEEN.get());
  }

  @ParameterizedTest
  @ValueSource(strings = {"none", " NONE ", "a slip"})
  void notIfTheJobSaysNoneOrSomethingUnknown(String setting) {
    spark.setLocalProperty(RESTARTS, setting);

    Rival.assertFails(spark, RESTARTS + " is", () -> Rival.join(session).collect());
  }
}
