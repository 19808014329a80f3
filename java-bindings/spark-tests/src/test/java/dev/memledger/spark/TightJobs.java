package dev.memledger.spark;

import static org.apache.spark.sql.functions.col;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.storage.StorageLevel;
import scala.Tuple2;

/** Jobs that need several times the memory of {@link Sparks#stock}. Each returns a digest. */
final class TightJobs {
  private static final int PARTITIONS = 4;
  private static final int RDD_ROWS = 60_000;
  private static final int SQL_ROWS = 500_000;

  private TightJobs() {}

  /** Caches 32 blocks of 2 MiB, more than either mode holds. Evicted ones go to disk. */
  static JavaRDD<byte[]> fillCache(JavaSparkContext spark, StorageLevel level) {
    JavaRDD<byte[]> blocks =
        spark
            .parallelize(IntStream.range(0, 32).boxed().toList(), 32)
            .map(block -> filled(2 << 20, block))
            .persist(level);
    blocks.count();
    return blocks;
  }

  static long digest(JavaRDD<byte[]> blocks) {
    return blocks.map(block -> (long) Arrays.hashCode(block)).reduce(Long::sum);
  }

  /** Needs on-heap execution memory. */
  static long rddJoin(JavaSparkContext spark) {
    return rows(spark, 1)
        .join(rows(spark, 7), 2)
        .map(row -> 31L * Arrays.hashCode(row._2()._1()) * row._1() + row._2()._2()[0])
        .reduce(Long::sum);
  }

  /** A join, an aggregation and a sort, which need execution memory in Tungsten's mode. */
  static List<Long> sql(JavaSparkContext spark) {
    SparkSession session = SparkSession.builder().getOrCreate();
    session.conf().set("spark.sql.shuffle.partitions", "2");
    session.conf().set("spark.sql.autoBroadcastJoinThreshold", "-1");
    session.conf().set("spark.sql.adaptive.enabled", "false");
    Dataset<Row> ids = session.range(0, SQL_ROWS, 1, PARTITIONS).toDF();
    Dataset<Row> left = ids.selectExpr("id * 7 % " + SQL_ROWS + " AS k", "repeat(id, 12) AS text");
    Dataset<Row> right = ids.selectExpr("id AS k", "id % 97 AS weight");
    List<Long> digests =
        left.join(right, "k")
            .groupBy("text")
            .sum("weight")
            .repartition(2, col("text"))
            .sortWithinPartitions(col("sum(weight)"), col("text"))
            .mapPartitions(
                (MapPartitionsFunction<Row, Long>) TightJobs::digestInOrder, Encoders.LONG())
            .collectAsList();
    return new ArrayList<>(digests);
  }

  private static Iterator<Long> digestInOrder(Iterator<Row> rows) {
    long digest = 0;
    while (rows.hasNext()) {
      Row row = rows.next();
      digest = 31 * digest + row.getString(0).hashCode() + row.getLong(1);
    }
    return List.of(digest).iterator();
  }

  private static JavaPairRDD<Integer, byte[]> rows(JavaSparkContext spark, int stride) {
    return spark
        .parallelize(IntStream.range(0, PARTITIONS).boxed().toList(), PARTITIONS)
        .flatMap(
            first -> IntStream.iterate(first, i -> i < RDD_ROWS, i -> i + PARTITIONS).iterator())
        .mapToPair(i -> new Tuple2<>(i * stride % RDD_ROWS, filled(600, i)));
  }

  private static byte[] filled(int length, int value) {
    byte[] bytes = new byte[length];
    Arrays.fill(bytes, (byte) value);
    return bytes;
  }
}
