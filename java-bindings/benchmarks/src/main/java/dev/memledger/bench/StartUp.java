package dev.memledger.bench;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.UnifiedMemoryManager;

/** Times the first manager of a fresh JVM. JMH would load classes that either side needs. */
public enum StartUp {
  FROM_NOTHING("first manager of a fresh JVM"),
  /** As in an executor, which has its settings, and so Scala's classes, before it needs one. */
  AFTER_SETTINGS("the same, once a SparkConf exists"),
  INSTALLED("the same, with the library installed");

  private static final String LIBRARY = "memledger.library.path";

  private final String description;

  StartUp(String description) {
    this.description = description;
  }

  String key() {
    return String.join("\t", "Start-up", description, "1", Cases.SPARK);
  }

  /** Returns the milliseconds that Spark and memledger took, by turns. */
  double[] millis(int turns) throws IOException, InterruptedException {
    double[] millis = new double[2 * turns];
    for (int i = 0; i < millis.length; i++) {
      Process jvm =
          new ProcessBuilder(
                  Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                  "--enable-native-access=ALL-UNNAMED",
                  "-D" + LIBRARY + "=" + System.getProperty(LIBRARY),
                  "-cp",
                  System.getProperty("java.class.path"),
                  StartUp.class.getName(),
                  name(),
                  Integer.toString(i % 2))
              .redirectError(Redirect.INHERIT)
              .start();
      String nanos = new String(jvm.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
      Workload.require(jvm.waitFor() == 0, "a JVM that ends well");
      millis[i] = Long.parseLong(nanos) / 1e6;
    }
    return millis;
  }

  /** Takes a case and a side, and prints the nanoseconds that it takes. */
  public static void main(String[] args) {
    StartUp chosen = valueOf(args[0]);
    if (chosen != INSTALLED) {
      System.clearProperty(LIBRARY);
    }
    SparkConf conf = chosen == FROM_NOTHING ? null : SparkHost.conf(Calls.POOL);
    long start = System.nanoTime();
    if (Integer.parseInt(args[1]) == Duel.LEDGER) {
      new LedgerHost(Calls.POOL);
    } else {
      UnifiedMemoryManager.apply(conf == null ? SparkHost.conf(Calls.POOL) : conf, Host.CORES);
    }
    System.out.print(System.nanoTime() - start);
  }
}
