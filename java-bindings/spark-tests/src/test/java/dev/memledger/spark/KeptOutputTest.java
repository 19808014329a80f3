package dev.memledger.spark;

import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.Test;

/** Under these settings Spark would keep what a killed attempt has written. */
class KeptOutputTest extends RivalledJobs {
  @Override
  SparkConf conf() {
    return super.conf()
        .set(RESTARTS, "all")
        .set("spark.shuffle.useOldFetchProtocol", "true")
        .set("spark.hadoop.outputCommitCoordination.enabled", "false");
  }

  private JavaRDD<Long> swallowingTheKill() {
    return StepAsideTest.careless(Rival.join(session), true);
  }

  @Test
  void theJobsCodeIsNotRestartedBeforeAShuffle() {
    Rival.assertFails(spark, "a killed attempt", () -> swallowingTheKill().repartition(2).count());
  }

  @Test
  void theJobsCodeIsNotRestartedBeforeAWrite() {
    Rival.assertFails(spark, "a killed attempt", () -> swallowingTheKill().saveAsTextFile(output));
  }

  @Test
  void sqlIsRestartedSinceItLetsTheKillThrough() {
    Rival.assertRestarts(spark, () -> assertAllKeysOnce(Rival.join(session).repartition(2)));
  }
}
