package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/**
 * Runs whole jobs with and without elastic sharing, and fails if any two results of a job differ.
 *
 * <p>The arguments are the file for the rows, a directory for the TPC-H tables, {@code short} or
 * {@code long}, and a pattern for the parts to run: joins, spills, tpch and failure.
 */
final class JobsBench {
  private static final int SLOTS = 8;
  private static final int JOIN_ROWS = 1_000_000;
  private static final int SKEWED_ROWS = 1_500_000;

  /** The pool sizes among which the least is sought: 16 to 512 MiB, in steps of 19%. */
  private static final long[] MEBIBYTES =
      IntStream.rangeClosed(0, 20)
          .mapToLong(step -> Math.round(16 * Math.pow(2, step / 4.0)))
          .toArray();

  /** The queries that need the most memory, in joins and in aggregations. */
  private static final List<Integer> SHORT_TPCH = List.of(3, 9, 13, 18, 21);

  /** Even jobs should cost nothing, and a tenth is within the noise of a few runs. */
  private static final double NO_WORSE = 0.9;

  /** 1 / 1.1, rounded up. */
  private static final double A_TENTH_MORE = 0.91;

  private final BenchRows rows;
  private final Path tables;
  private final boolean isLong;
  private final Map<Job, Long> digests = new HashMap<>();
  private boolean stockGoesFirst;

  private JobsBench(String[] args) {
    rows = new BenchRows(Path.of(args[0]), "Spark jobs", SLOTS);
    tables = Path.of(args[1]);
    isLong = args[2].equals("long");
  }

  public static void main(String[] args) throws IOException {
    JobsBench bench = new JobsBench(args);
    if ("joins".matches(args[3])) {
      bench.leastMemoryForJoins();
    }
    if ("spills".matches(args[3])) {
      bench.spillsOfSkewedJobs();
    }
    if ("tpch".matches(args[3])) {
      bench.tpch();
    }
    if ("failure".matches(args[3])) {
      bench.taskLargerThanTheExecutor();
    }
  }

  private void leastMemoryForJoins() throws IOException {
    for (boolean offHeap : isLong ? List.of(true, false) : List.of(true)) {
      for (HashJoin.Shape shape : HashJoin.Shape.values()) {
        for (boolean stringKeys : List.of(true, false)) {
          Job join = new HashJoin(shape, JOIN_ROWS, stringKeys);
          rows.add(
              join + ", " + mode(offHeap) + ": least memory that completes",
              leastMemory(join, offHeap, Setup::stock),
              leastMemory(join, offHeap, Setup::withPlugin),
              "MiB",
              shape == HashJoin.Shape.BESIDE_A_CACHE ? 1.1 : 3);
        }
      }
    }
  }

  /** Bisects. A job that fails at every size tried is given the largest. */
  private long leastMemory(Job job, boolean offHeap, Function<Setup, SparkConf> side) {
    int fails = -1;
    int completes = MEBIBYTES.length - 1;
    while (completes - fails > 1) {
      int middle = (fails + completes) / 2;
      if (run(List.of(job), side.apply(new Setup(SLOTS, MEBIBYTES[middle], offHeap)))
          .get(0)
          .completed()) {
        completes = middle;
      } else {
        fails = middle;
      }
    }
    return MEBIBYTES[completes];
  }

  private void spillsOfSkewedJobs() throws IOException {
    List<Job> jobs =
        Stream.of(SkewedJob.Kind.values())
            .<Job>map(kind -> new SkewedJob(kind, SKEWED_ROWS))
            .toList();
    List<Integer> sizes = isLong ? List.of(64, 80, 96, 128, 160) : List.of(96);
    for (boolean offHeap : List.of(true, false)) {
      List<Setup> setups = sizes.stream().map(size -> new Setup(SLOTS, size, offHeap)).toList();
      String name =
          "skewed sorts, windows, merge joins, aggregations and RDD jobs, " + mode(offHeap);
      // Nothing is lent on-heap.
      double goal = offHeap ? 2 : A_TENTH_MORE;
      runBothSides(jobs, setups)
          .report(rows, name + ": spilled to disk", JobsBench::spilled, "MiB", goal);
    }
  }

  private void tpch() throws IOException {
    List<Integer> numbers = isLong ? IntStream.rangeClosed(1, 22).boxed().toList() : SHORT_TPCH;
    List<Job> queries = numbers.stream().<Job>map(Tpch::new).toList();
    // This makes the tables if need be, and warms the JVM.
    run(queries, new Setup(SLOTS, 1024, true).stock());
    for (long mebibytes : List.of(192, 1024)) {
      Setup setup = new Setup(SLOTS, mebibytes, true);
      Sides sides = runBothSides(queries, isLong ? List.of(setup, setup) : List.of(setup));
      String name = queries.size() + " TPC-H queries, scale 1, " + mebibytes + " MiB off-heap: ";
      sides.report(rows, name + "spilled to disk", JobsBench::spilled, "MiB", NO_WORSE);
      sides.report(rows, name + "wall time", Job.Run::seconds, "s", NO_WORSE);
    }
  }

  /** The plugin lets the task fill the executor before it fails, so some more time is allowed. */
  private void taskLargerThanTheExecutor() throws IOException {
    List<Job> join = List.of(new HashJoin(HashJoin.Shape.SKEWED, JOIN_ROWS, true));
    Setup setup = new Setup(SLOTS, 16, true);
    Sides sides = runBothSides(join, List.of(setup, setup));
    if (sides.ours().stream().anyMatch(run -> run.failedAttempts() != 1)) {
      throw new IllegalStateException("the task did not fail exactly once: " + sides.ours());
    }
    String name = "a task larger than the executor: time until the job fails";
    sides.report(rows, name, run -> run.seconds() / 2, "s", 0.5);
  }

  /** The same jobs' runs on stock Spark and with the plugin. */
  private record Sides(List<Job.Run> stock, List<Job.Run> ours) {
    /** Sums a figure over each side. There is no row for a figure that is 0 on both. */
    void report(
        BenchRows rows, String name, ToDoubleFunction<Job.Run> figure, String unit, double goal)
        throws IOException {
      double theirs = stock.stream().mapToDouble(figure).sum();
      double mine = ours.stream().mapToDouble(figure).sum();
      if (theirs > 0 || mine > 0) {
        rows.add(name, theirs, mine, unit, goal);
      }
    }
  }

  private Sides runBothSides(List<Job> jobs, List<Setup> setups) {
    Sides sides = new Sides(new ArrayList<>(), new ArrayList<>());
    for (Setup setup : setups) {
      // The JVM keeps getting warmer, so the sides take turns to go first.
      stockGoesFirst = !stockGoesFirst;
      for (boolean stock : List.of(stockGoesFirst, !stockGoesFirst)) {
        SparkConf conf = stock ? setup.stock() : setup.withPlugin();
        (stock ? sides.stock() : sides.ours()).addAll(run(jobs, conf));
      }
    }
    for (int i = 0; i < sides.stock().size(); i++) {
      if (sides.stock().get(i).completed() && !sides.ours().get(i).completed()) {
        throw new IllegalStateException("only with the plugin: " + sides.ours().get(i).failure());
      }
    }
    return sides;
  }

  private List<Job.Run> run(List<Job> jobs, SparkConf conf) {
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      if (jobs.get(0) instanceof Tpch) {
        Tpch.useTables(spark, tables);
      }
      return jobs.stream().map(job -> checked(job, job.run(spark), conf)).toList();
    }
  }

  private Job.Run checked(Job job, Job.Run run, SparkConf conf) {
    System.out.printf(
        "%s, %s, %d MiB %s: %s, %.0f MiB spilled, %d restarts, %.1f s%n",
        job,
        conf.contains("spark.plugins") ? "plugin" : "stock",
        conf.getLong("spark.testing.memory", 0) / 2 / MIB,
        mode(conf.getBoolean("spark.memory.offHeap.enabled", false)),
        run.completed() ? "completed" : "failed",
        spilled(run),
        run.restarts(),
        run.seconds());
    if (run.completed()
        && !digests.computeIfAbsent(job, first -> run.digest()).equals(run.digest())) {
      throw new IllegalStateException(job + " gave two different results");
    }
    return run;
  }

  private static double spilled(Job.Run run) {
    return (double) run.spilledBytes() / MIB;
  }

  private static String mode(boolean offHeap) {
    return offHeap ? "off-heap" : "on-heap";
  }
}
