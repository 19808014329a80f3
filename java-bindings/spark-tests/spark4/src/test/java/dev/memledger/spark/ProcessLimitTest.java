package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * With 250 MiB of native memory that a task has booked nowhere and a pool of 256 MiB, Spark sorts a
 * gigabyte in a process that may grow by 400 MiB. The peak resident size needs a JVM of its own.
 */
class ProcessLimitTest {
  private static final int ROWS = 262_144;

  @Test
  void aLargeSortSpillsBeforeTheProcessPassesItsLimit(@TempDir Path directory) throws Exception {
    Path figures = directory.resolve("figures");
    // A heap of a fixed resident size, and no optimizing compiler with its own peaks.
    List<String> options =
        List.of("-Xms400m", "-Xmx400m", "-XX:+AlwaysPreTouch", "-XX:TieredStopAtLevel=1");

    ChildJvm.run(
        directory, options, Child.class, System.getProperty("test.engine"), figures.toString());

    List<Long> bytes = Files.readAllLines(figures).stream().map(Long::valueOf).toList();
    long limit = bytes.get(0);
    System.out.printf("limit, peak with it and peak without it: %s%n", bytes);
    assertTrue(bytes.get(1) <= limit, "the peak passed the limit: " + bytes);
    assertTrue(bytes.get(2) > limit, "the sort fits without a limit too: " + bytes);
  }

  /** Writes a limit, the peak resident size under it, and the peak without it. */
  static final class Child {
    private Child() {}

    public static void main(String[] args) throws IOException {
      String engine = args[0];
      SparkConf conf = new Setup(1, 256, true).withPlugin();
      sort(ROWS / 100).runAlone(conf);
      long limit = status("VmRSS:") + 400 * MIB;

      SparkConf limited = conf.clone().set("spark.memledger.processLimit", Long.toString(limit));
      Job.Run run;
      try (JavaSparkContext spark = new JavaSparkContext(limited)) {
        Sparks.inLocalTask(
            spark,
            task -> {
              Engine.load(engine);
              Engine.holdUnbooked(250 * MIB);
            });
        run = sort(ROWS).run(spark);
      }
      long peak = status("VmHWM:");

      assertEquals(sort(ROWS).runAlone(conf).digest(), run.digest(), run.failure());
      Files.write(
          Path.of(args[1]), Stream.of(limit, peak, status("VmHWM:")).map(String::valueOf).toList());
    }

    private static Job sort(int rows) {
      return (SparkSession session) ->
          Queries.digest(
              session
                  .range(0, rows, 1, 1)
                  .selectExpr("concat(hash(id), repeat('.', 4086)) AS text")
                  .sortWithinPartitions("text")
                  .selectExpr("length(text)", "monotonically_increasing_id()"));
    }

    private static long status(String figure) throws IOException {
      String line =
          Files.readAllLines(Path.of("/proc/self/status")).stream()
              .filter(candidate -> candidate.startsWith(figure))
              .findFirst()
              .orElseThrow();
      return 1024 * Long.parseLong(line.replaceAll("\\D", ""));
    }
  }
}
