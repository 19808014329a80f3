package dev.memledger.bench;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;

/** Runs each chosen case in a JVM of its own, and appends its row to a file. */
public final class Main {
  private static final int WARM_UP_TURNS = 5;
  private static final int TIMED_TURNS = 5;

  private Main() {}

  /** Takes the file, a pattern that chooses cases, and the milliseconds of one turn. */
  public static void main(String[] args) throws Exception {
    Path results = Path.of(args[0]);
    Predicate<String> pattern = Pattern.compile(args[1], Pattern.CASE_INSENSITIVE).asPredicate();
    Predicate<String> chosen = key -> pattern.test(key.replace('\t', '/'));
    long turn = Long.parseLong(args[2]);

    List<Case> cases = Cases.all();
    for (int row = 0; row < cases.size(); row++) {
      Case next = cases.get(row);
      if (chosen.test(next.key())) {
        double[] nanos = time(row, next, turn, results.resolveSibling("jmh.log"));
        append(results, next.key(), nanos, "ns", next.goal());
      }
    }
    for (StartUp next : StartUp.values()) {
      if (chosen.test(next.key())) {
        append(results, next.key(), next.millis(TIMED_TURNS), "ms", 1);
      }
    }
  }

  /** Returns the nanoseconds of wall time per operation, for the two sides by turns. */
  private static double[] time(int row, Case timed, long turnMillis, Path log)
      throws RunnerException {
    Options options =
        new OptionsBuilder()
            .include(Duel.class.getName())
            .param("row", Integer.toString(row))
            .threads(timed.threads())
            .operationsPerInvocation(timed.batch())
            .addProfiler(WallClock.class)
            .forks(1)
            .jvmArgsAppend(
                "-Xms" + timed.heapMegabytes() + "m",
                "-Xmx" + timed.heapMegabytes() + "m",
                // Spark allocates as it goes, and would pay for the first touch of each page.
                "-XX:+AlwaysPreTouch",
                // It does not collect one side's garbage in the background of the other's turn.
                "-XX:+UseParallelGC")
            .warmupIterations(2 * WARM_UP_TURNS)
            .warmupTime(TimeValue.milliseconds(turnMillis / 2))
            .measurementIterations(2 * TIMED_TURNS)
            .measurementTime(TimeValue.milliseconds(turnMillis))
            .shouldFailOnError(true)
            .output(log.toString())
            .build();
    return new Runner(options)
        .runSingle().getAggregatedResult().getIterationResults().stream()
            .mapToDouble(
                iteration -> iteration.getSecondaryResults().get(WallClock.RESULT).getScore())
            .toArray();
  }

  private static void append(Path results, String key, double[] turns, String unit, double goal)
      throws IOException {
    double peer = median(turns, Duel.PEER);
    double ledger = median(turns, Duel.LEDGER);
    String line =
        String.format(Locale.ROOT, "%s\t%.2f\t%.2f\t%s\t%.3f%n", key, peer, ledger, unit, goal);
    Files.writeString(results, line, CREATE, APPEND);
    System.out.print(line);
  }

  private static double median(double[] turns, int side) {
    double[] own =
        IntStream.range(0, turns.length / 2).mapToDouble(i -> turns[2 * i + side]).toArray();
    Arrays.sort(own);
    return own[own.length / 2];
  }
}
