package dev.memledger.bench;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.UnifiedMemoryManager;

/** Times the first manager of a fresh JVM. JMH would load classes that either side needs. */
public final class StartUp {
  static final String KEY = "Start-up\tload and create the first manager\t1\t" + Cases.SPARK;

  private StartUp() {}

  /** Returns the milliseconds that Spark and memledger took, by turns. */
  static double[] millis(int turns) throws IOException, InterruptedException {
    double[] millis = new double[2 * turns];
    for (int i = 0; i < millis.length; i++) {
      Process jvm =
          new ProcessBuilder(
                  Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                  "--enable-native-access=ALL-UNNAMED",
                  "-cp",
                  System.getProperty("java.class.path"),
                  StartUp.class.getName(),
                  Integer.toString(i % 2))
              .redirectError(Redirect.INHERIT)
              .start();
      String nanos = new String(jvm.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
      Workload.require(jvm.waitFor() == 0, "a JVM that ends well");
      millis[i] = Long.parseLong(nanos) / 1e6;
    }
    return millis;
  }

  /** Prints the nanoseconds that one side takes. */
  public static void main(String[] args) {
    System.out.print(Integer.parseInt(args[0]) == Duel.PEER ? spark() : ledger());
  }

  private static long spark() {
    // An executor has its settings, and so Scala's classes, before it needs a manager.
    SparkConf conf = SparkHost.conf(Calls.POOL);
    long start = System.nanoTime();
    UnifiedMemoryManager.apply(conf, Host.CORES);
    return System.nanoTime() - start;
  }

  /** Includes copying the library out of its jar. */
  private static long ledger() {
    long start = System.nanoTime();
    new LedgerHost(Calls.POOL);
    return System.nanoTime() - start;
  }
}
