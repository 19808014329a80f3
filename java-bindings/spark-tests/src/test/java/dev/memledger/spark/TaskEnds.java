package dev.memledger.spark;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeoutException;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** The tasks that have ended, as Spark's listeners, and so its UI, hear of them. */
final class TaskEnds extends SparkListener {
  private final JavaSparkContext spark;
  private final List<SparkListenerTaskEnd> ends = new CopyOnWriteArrayList<>();

  private TaskEnds(JavaSparkContext spark) {
    this.spark = spark;
  }

  static TaskEnds from(JavaSparkContext spark) {
    TaskEnds listener = new TaskEnds(spark);
    listener.all();
    spark.sc().addSparkListener(listener);
    return listener;
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    ends.add(end);
  }

  List<SparkListenerTaskEnd> all() {
    try {
      spark.sc().listenerBus().waitUntilEmpty(120_000);
    } catch (TimeoutException e) {
      throw new AssertionError(e);
    }
    return ends;
  }

  long spilledBytes() {
    return all().stream().mapToLong(end -> end.taskMetrics().diskBytesSpilled()).sum();
  }
}
