package dev.memledger.spark;

import org.apache.spark.deploy.PythonRunner;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Which of PySpark's tasks are restarted. It needs Python, so `make test-pyspark` runs it. */
class PySparkJobs extends RivalledJobs {
  @BeforeEach
  void offerRows() {
    session = SparkSession.builder().getOrCreate();
    session.conf().unset(RESTARTS);
    earlyRowsThenJoin().createOrReplaceTempView("rows");
  }

  @ParameterizedTest
  @ValueSource(strings = {"collect", "to_pandas"})
  void sqlIntoRowsForTheDriverIsRestarted(String job) {
    Rival.assertRestarts(spark, () -> run(job));
  }

  /** A worker never sees a kill. Its socket closes, which looks like the end of its rows. */
  @ParameterizedTest
  @CsvSource({"udf, Python", "foreach_partition, an RDD job", "rdd, an RDD job"})
  void pythonCodeIsNot(String job, String reason) {
    Rival.assertFails(spark, reason, () -> run(job));
  }

  @Test
  void unlessTheJobAllowsAll() {
    session.conf().set(RESTARTS, "all");

    Rival.assertRestarts(spark, () -> run("udf"));
  }

  private void run(String job) {
    PythonRunner.main(new String[] {System.getProperty("test.pythonJobs"), "", job, output});
  }
}
