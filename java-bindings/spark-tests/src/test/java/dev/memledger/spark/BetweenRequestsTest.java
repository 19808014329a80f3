package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dev.memledger.spark.StepAsideTest.CountingCommitter;
import java.io.IOException;
import java.util.List;
import org.apache.hadoop.mapred.FileOutputCommitter;
import org.apache.hadoop.mapred.TaskAttemptContext;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.Test;

/** A task that sleeps on memory which an older one requires steps aside, without a request. */
class BetweenRequestsTest extends RivalledJobs {
  @Override
  SparkConf conf() {
    return super.conf().set(RESTARTS, "all").set("spark.memledger.requiredWaitTimeout", "500ms");
  }

  @Test
  void aSleepingTaskIsWokenAndRunsAgain() {
    JavaRDD<Long> keys = spark.parallelize(List.of(0), 1).flatMap(x -> keys(false).iterator());

    Sleeper.assertRestarts(spark, () -> assertAllKeysOnce(keys.collect()));
  }

  @Test
  void oneThatSwallowsTheInterruptDoesNotSucceed() {
    JavaRDD<Long> keys = spark.parallelize(List.of(0), 1).flatMap(x -> keys(true).iterator());

    Sleeper.assertRestarts(spark, () -> assertAllKeysOnce(keys.collect()));
  }

  @Test
  void norDoesItCommit() {
    JavaRDD<Long> keys = spark.parallelize(List.of(0), 1).flatMap(x -> keys(true).iterator());

    Sleeper.assertRestarts(spark, () -> StepAsideTest.save(keys, CountingCommitter.class, output));

    assertEquals(1, CountingCommitter.COMMITS.getAndSet(0));
    assertAllKeysOnce(spark.textFile(output).map(Long::valueOf).collect());
  }

  @Test
  void aTaskThatIsNotSafeSleepsOn() {
    spark.setLocalProperty(RESTARTS, "safe");
    JavaRDD<Long> keys = spark.parallelize(List.of(0), 1).flatMap(x -> keys(false).iterator());

    Sleeper.assertSleepsOn(spark, () -> assertAllKeysOnce(keys.collect()));
  }

  @Test
  void soDoesOneThatHasBegunToCommit() {
    JavaRDD<Long> keys = spark.parallelize(ALL_KEYS, 1);

    Sleeper.assertSleepsOn(spark, () -> StepAsideTest.save(keys, SleepyCommitter.class, output));
  }

  static final class SleepyCommitter extends FileOutputCommitter {
    @Override
    public void commitTask(TaskAttemptContext attempt) throws IOException {
      super.commitTask(attempt);
      keys(false);
    }
  }

  private static List<Long> keys(boolean swallow) {
    try {
      Sleeper.sleep();
      return ALL_KEYS;
    } catch (InterruptedException e) {
      if (swallow) {
        return ALL_KEYS.subList(0, 100);
      }
      throw new IllegalStateException("woken");
    }
  }
}
