package dev.memledger.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.count;
import static org.apache.spark.sql.functions.udf;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.hadoop.mapreduce.lib.output.PathOutputCommitter;
import org.apache.hadoop.mapreduce.lib.output.PathOutputCommitterFactory;
import org.apache.parquet.hadoop.ParquetOutputCommitter;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.execution.Impostor;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.util.LongAccumulator;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** With default settings, a task that may have effects of its own is never run twice. */
class UnsafeTasksTest extends RivalledJobs {
  private static final AtomicLong ROWS_SEEN = new AtomicLong();

  @BeforeEach
  void forgetRows() {
    ROWS_SEEN.set(0);
  }

  private static Column counted(String column) {
    UDF1<Long, Long> count = key -> key + 0 * ROWS_SEEN.incrementAndGet();
    return udf(count, DataTypes.LongType).apply(col(column));
  }

  @Test
  void aJavaUdf() {
    Rival.assertFails(
        spark, "UnsafeTasksTest", () -> earlyRowsThenJoin().select(counted("k")).collect());

    assertEquals(100, ROWS_SEEN.get());
  }

  @Test
  void aUdfThatChoosesTheShufflesPartition() {
    Rival.assertFails(
        spark, "UnsafeTasksTest", () -> earlyRowsThenJoin().repartition(2, counted("k")).collect());

    assertEquals(100, ROWS_SEEN.get());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          SELECT reflect('java.lang.Math', 'abs', k) FROM keys | CallMethodViaReflection
          SELECT TRANSFORM(k) USING 'cat' FROM keys            | ScriptTransformation
          SELECT own.same(k) FROM keys                         | StaticFunction
          """)
  void sqlThatCallsOtherCode(String query, String reason) {
    session.conf().set("spark.sql.catalog.own", StaticFunction.class.getName());
    Rival.join(session).createOrReplaceTempView("keys");

    Rival.assertFails(spark, reason, () -> session.sql(query).collect());
  }

  @Test
  void aFunctionOverADatasetsRows() {
    MapFunction<Row, Long> key = row -> row.getLong(0);

    Rival.assertFails(
        spark, "its stage runs", () -> Rival.join(session).map(key, Encoders.LONG()).collect());
  }

  @Test
  void aJobsClassInOneOfSparksPackages() {
    Rival.assertFails(
        spark, "Impostor", () -> Rival.join(session).foreachPartition(new Impostor()));
  }

  @Test
  void foreachPartition() {
    ForeachPartitionFunction<Row> count =
        rows -> rows.forEachRemaining(row -> ROWS_SEEN.incrementAndGet());

    Rival.assertFails(spark, "UnsafeTasksTest", () -> earlyRowsThenJoin().foreachPartition(count));

    assertEquals(100, ROWS_SEEN.get());
  }

  @Test
  void jdbcWithoutTransactions() {
    String database = "jdbc:h2:mem:rows;DB_CLOSE_DELAY=-1";

    Rival.assertFails(
        spark,
        "jdbc",
        () ->
            earlyRowsThenJoin()
                .write()
                .option("isolationLevel", "NONE")
                .option("batchsize", 10)
                .jdbc(database, "written", new Properties()));

    assertEquals(100, session.read().jdbc(database, "written", new Properties()).count());
  }

  @Test
  void anRddJobThatCountsIntoACache() {
    LongAccumulator rows = spark.sc().longAccumulator();
    JavaRDD<Long> cached =
        spark
            .parallelize(List.of(1L, 2L), 1)
            .map(
                key -> {
                  rows.add(1);
                  return key;
                })
            .cache();
    JavaRDD<Long> joined = Rival.join(session).javaRDD().map(row -> row.getLong(0));

    Rival.assertFails(spark, "a cache", () -> cached.union(joined).coalesce(1).count());

    cached.unpersist(true);
  }

  @Test
  void sqlThatObservesRowsOnTheirWayIntoACache() {
    session.conf().set("spark.sql.adaptive.enabled", false);
    Dataset<Row> cached = session.range(0, 9, 1, 1).toDF("k").observe("rows", count("k")).cache();

    Rival.assertFails(
        spark, "observes", () -> cached.union(Rival.join(session)).coalesce(1).collect());

    cached.unpersist(true);
  }

  @Test
  void anRddJobWithNoFunctionOfItsOwn() {
    Rival.assertFails(
        spark,
        "no SQL query. " + RESTARTS + "=all would allow it",
        () -> Rival.join(session).javaRDD().saveAsTextFile(output));
  }

  @Test
  void sqlOverTheRowsOfAnotherQuery() {
    Dataset<Row> join = Rival.join(session);

    Rival.assertFails(
        spark,
        "its stage runs",
        () -> session.createDataFrame(join.javaRDD(), join.schema()).collect());
  }

  @ParameterizedTest
  @ValueSource(strings = {"parquet", "noop"})
  void aStreamingSink(String format) {
    session.range(0, Rival.ROWS, 1, 2).write().parquet(output + "/input");

    Rival.assertFails(
        spark,
        "a streaming query",
        () ->
            Rival.join(session.readStream().schema("id long").parquet(output + "/input"))
                .writeStream()
                .option("checkpointLocation", output + "/checkpoint")
                .trigger(Trigger.AvailableNow())
                .format(format)
                .start(output + "/rows")
                .awaitTermination());
  }

  @Test
  void aFileWriteWithACommitterOfTheJobsOwn() {
    session.conf().set("spark.sql.parquet.output.committer.class", Direct.class.getName());

    Rival.assertFails(spark, "Direct", () -> Rival.join(session).write().parquet(output));
  }

  @ParameterizedTest
  @ValueSource(strings = {"factory.class", "factory.scheme.file"})
  void aFileWriteWithAFactoryOfSuchCommitters(String key) {
    session.conf().set("mapreduce.outputcommitter." + key, DirectFactory.class.getName());

    Rival.assertFails(spark, "DirectFactory", () -> Rival.join(session).write().json(output));
  }

  public static final class DirectFactory extends PathOutputCommitterFactory {
    @Override
    public PathOutputCommitter createOutputCommitter(Path destination, TaskAttemptContext attempt)
        throws IOException {
      return new Direct(destination, attempt);
    }
  }

  /** Writes straight to the destination. */
  public static final class Direct extends ParquetOutputCommitter {
    public Direct(Path destination, TaskAttemptContext attempt) throws IOException {
      super(destination, attempt);
    }

    @Override
    public Path getWorkPath() {
      return getOutputPath();
    }
  }
}
