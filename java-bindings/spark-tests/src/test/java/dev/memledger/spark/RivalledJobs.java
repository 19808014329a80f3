package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.List;
import java.util.stream.LongStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.io.TempDir;

/** One Spark for a class of tests whose jobs meet a {@link Rival}, and a session for each test. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class RivalledJobs {
  static final String RESTARTS = "spark.memledger.restarts";
  static final List<Long> ALL_KEYS = LongStream.range(0, Rival.ROWS).boxed().toList();

  JavaSparkContext spark;
  SparkSession session;
  String output;

  SparkConf conf() {
    return Rival.conf();
  }

  @BeforeAll
  void startSpark() {
    // As applications do. The builder also copies the settings into the session.
    spark =
        new JavaSparkContext(SparkSession.builder().config(conf()).getOrCreate().sparkContext());
  }

  @BeforeEach
  void startSession(@TempDir Path directory) {
    session = SparkSession.builder().getOrCreate().newSession();
    output = directory.resolve("output").toString();
    spark.setLocalProperty(RESTARTS, null);
  }

  @AfterAll
  void stopSpark() {
    spark.close();
  }

  /** One task, in which 100 rows are passed on before the join begins. */
  Dataset<Row> earlyRowsThenJoin() {
    return rowsThenJoin(100);
  }

  Dataset<Row> rowsThenJoin(int early) {
    return session.range(-early, 0, 1, 1).toDF("k").union(Rival.join(session)).coalesce(1);
  }

  static void assertAllKeysOnce(Dataset<Row> keys) {
    assertAllKeysOnce(keys.select("k").as(Encoders.LONG()).collectAsList());
  }

  static void assertAllKeysOnce(List<Long> keys) {
    assertEquals(ALL_KEYS, keys.stream().sorted().toList());
  }
}
