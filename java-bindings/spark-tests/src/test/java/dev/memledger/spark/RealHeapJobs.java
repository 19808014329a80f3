package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import scala.Tuple2;

/**
 * Jobs that keep much of the heap outside the pools, and complete only because Spark holds their
 * heavy task to its share. Each needs a JVM of its own, so `make test-spark-heap` runs them.
 *
 * <p>The heap has 400 MiB and the pool 240. Beside seven idle tasks, the heavy one has a share of
 * 30 MiB, and could borrow 100 more.
 */
class RealHeapJobs {
  enum Kind {
    SORT_INTO_PARQUET(30_000),
    REDUCE_BESIDE_A_LOOKUP_TABLE(50_000);

    /** Of 4 KiB each. */
    final int rows;

    Kind(int rows) {
      this.rows = rows;
    }
  }

  @ParameterizedTest
  @EnumSource
  void aJobThatNeedsTheIdleHeapCompletesAsInSpark(Kind kind, @TempDir Path directory)
      throws Exception {
    List<String> options =
        List.of("-Xmx400m", "-XX:+ExitOnOutOfMemoryError", "-XX:TieredStopAtLevel=1");

    ChildJvm.run(directory, options, Child.class, kind.name(), directory + "/output");
  }

  static final class Child {
    private static byte[][] lookupTable;

    private Child() {}

    public static void main(String[] args) {
      Kind kind = Kind.valueOf(args[0]);
      Job job =
          switch (kind) {
            case SORT_INTO_PARQUET -> session -> sortIntoParquet(session, kind.rows, args[1]);
            case REDUCE_BESIDE_A_LOOKUP_TABLE ->
                session -> reduceBesideLookupTable(session, kind.rows);
          };
      SparkConf stock =
          new SparkConf()
              .setMaster("local[8]")
              .setAppName("test")
              .set("spark.testing.reservedMemory", "0");

      assertEquals(kind.rows, job.runAlone(stock).digest());
      System.out.println("Stock Spark has completed it.");
      SparkConf withPlugin = stock.set("spark.plugins", MemledgerPlugin.class.getName());
      assertEquals(kind.rows, job.runAlone(withPlugin).digest());
    }

    /** Parquet's writer keeps its row group of 215 MiB on the heap, and books none of it. */
    private static long sortIntoParquet(SparkSession session, int rows, String output) {
      IdleTasks.start(7, MemoryMode.ON_HEAP);
      session
          .range(0, rows, 1, 1)
          .selectExpr(Queries.WIDE_TEXT)
          .sortWithinPartitions("text")
          .selectExpr("rpad(text, 7500, '-') AS padded")
          .write()
          .mode("overwrite")
          .option("compression", "none")
          .option("parquet.block.size", 256 * MIB)
          .parquet(output);
      return session.read().parquet(output).count();
    }

    private static long reduceBesideLookupTable(SparkSession session, int rows) {
      if (lookupTable == null) {
        lookupTable = new byte[(int) (260 * MIB / 4096)][4096];
      }
      IdleTasks.start(7, MemoryMode.ON_HEAP);
      JavaSparkContext spark = JavaSparkContext.fromSparkContext(session.sparkContext());
      spark.setLocalProperty(RivalledJobs.RESTARTS, "all");
      return spark
          .parallelize(List.of(0), 1)
          .flatMap(zero -> IntStream.range(0, rows).iterator())
          .mapToPair(key -> new Tuple2<>(key, lookupTable[key].clone()))
          .reduceByKey((first, second) -> first)
          .count();
    }
  }
}
