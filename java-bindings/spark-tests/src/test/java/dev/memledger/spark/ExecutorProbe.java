package dev.memledger.spark;

import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Code that runs on separate executors, which do not have JUnit. */
final class ExecutorProbe {
  private ExecutorProbe() {}

  /** Returns the sums of the plugin's gauges, once that many executors have answered. */
  static Map<String, Long> gauges(JavaSparkContext spark, int executors) {
    Map<String, Map<String, Long>> byExecutor = new HashMap<>();
    Sparks.await(
        "every executor's gauges",
        () -> {
          spark
              .parallelize(Collections.nCopies(4, 0), 4)
              .map(x -> new Tuple2<>(SparkEnv.get().executorId(), Sparks.gauges()))
              .collect()
              .forEach(answer -> byExecutor.put(answer._1(), answer._2()));
          return byExecutor.size() == executors;
        });
    Map<String, Long> sums = new HashMap<>();
    byExecutor.values().forEach(one -> one.forEach((name, n) -> sums.merge(name, n, Long::sum)));
    return sums;
  }

  /** Has C code acquire {@code bytes} in a task, and returns what Spark says the task holds. */
  static long acquireNatively(JavaSparkContext spark, String engine, long bytes) {
    return Sparks.inTask(
        spark,
        task -> {
          Engine.load(engine);
          Engine.acquire(MemledgerPlugin.handle(), task.taskAttemptId(), bytes);
          return task.taskMemoryManager().getMemoryConsumptionForThisTask();
        });
  }
}
