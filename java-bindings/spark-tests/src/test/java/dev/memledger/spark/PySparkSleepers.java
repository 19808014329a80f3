package dev.memledger.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.udf;

import org.apache.spark.SparkConf;
import org.apache.spark.deploy.PythonRunner;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.Test;

/** A step aside between requests, in a task that feeds Python. `make test-pyspark` runs it. */
class PySparkSleepers extends RivalledJobs {
  @Override
  SparkConf conf() {
    return super.conf().set(RESTARTS, "all").set("spark.memledger.requiredWaitTimeout", "2s");
  }

  @Test
  void aWorkerCommitsNoPartOfTheRowsOfATaskThatIsWoken() {
    UDF1<Long, Boolean> sleepsOnce =
        key -> {
          if (key == 30_000) {
            Sleeper.sleep();
          }
          return true;
        };
    SparkSession shared = SparkSession.builder().getOrCreate();
    shared
        .range(0, 31_400, 1, 1)
        .toDF("k")
        .filter(udf(sleepsOnce, DataTypes.BooleanType).apply(col("k")))
        .createOrReplaceTempView("rows");
    String[] job = {System.getProperty("test.pythonJobs"), "", "foreach_partition", output};

    Sleeper.assertRestarts(spark, () -> PythonRunner.main(job));
  }
}
