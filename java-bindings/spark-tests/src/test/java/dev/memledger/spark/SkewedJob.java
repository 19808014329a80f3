package dev.memledger.spark;

import static org.apache.spark.sql.functions.col;

import java.util.Arrays;
import java.util.Locale;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.StreamSupport;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/**
 * A job that can spill, in which one of 48 partitions gets a fifth of the rows.
 *
 * @param rows of about 100 bytes each
 */
record SkewedJob(Kind kind, int rows) implements Job {
  enum Kind {
    SORT,
    WINDOW,
    MERGE_JOIN,
    AGGREGATION,
    RDD_GROUPING,
    RDD_SORT
  }

  private static final int PARTITIONS = 48;
  private static final int MAP_TASKS = 4;

  @Override
  public long digest(SparkSession session) {
    Queries.usePartitions(session, PARTITIONS);
    Dataset<Row> table =
        session.range(0, rows, 1, MAP_TASKS).selectExpr("if(id % 5 = 0, 0, id) AS k", Queries.TEXT);
    // The RDD jobs' functions have no effects, so their tasks may be restarted as SQL's are.
    boolean isRdd = kind == Kind.RDD_GROUPING || kind == Kind.RDD_SORT;
    session.sparkContext().setLocalProperty("spark.memledger.restarts", isRdd ? "all" : null);
    Dataset<Row> byKey = table.repartition(col("k"));
    return switch (kind) {
      case SORT ->
          Queries.digest(
              byKey.sortWithinPartitions("text").selectExpr("*", "monotonically_increasing_id()"));
      case WINDOW ->
          Queries.digest(table.selectExpr("*", "rank() OVER (PARTITION BY k ORDER BY text)"));
      case MERGE_JOIN -> Queries.digest(table.join(session.range(0, rows, 3, 2).toDF("k"), "k"));
      case AGGREGATION -> Queries.digest(byKey.groupBy("k", "text").count());
      case RDD_GROUPING ->
          pairs(session)
              .groupByKey(PARTITIONS)
              .map(
                  group ->
                      group._1() + StreamSupport.stream(group._2().spliterator(), false).count())
              .reduce(Long::sum);
      case RDD_SORT ->
          pairs(session)
              .repartitionAndSortWithinPartitions(new HashPartitioner(PARTITIONS))
              .map(pair -> (long) pair._1() + pair._2().length)
              .reduce(Long::sum);
    };
  }

  /** Objects are slow to shuffle, so there are a tenth as many rows, each ten times the size. */
  private JavaPairRDD<Integer, byte[]> pairs(SparkSession session) {
    int count = rows / 10;
    return JavaSparkContext.fromSparkContext(session.sparkContext())
        .parallelize(IntStream.range(0, MAP_TASKS).boxed().toList(), MAP_TASKS)
        .flatMap(first -> IntStream.iterate(first, i -> i < count, i -> i + MAP_TASKS).iterator())
        .mapToPair(i -> new Tuple2<>(i % 5 == 0 ? 0 : i, payload(i)));
  }

  /** A sixth is random, so that it compresses about as well as the SQL jobs' rows. */
  private static byte[] payload(int seed) {
    byte[] random = new byte[160];
    new SplittableRandom(seed).nextBytes(random);
    return Arrays.copyOf(random, 950);
  }

  @Override
  public String toString() {
    return "skewed " + kind.name().toLowerCase(Locale.ROOT).replace('_', ' ').replace("rdd", "RDD");
  }
}
