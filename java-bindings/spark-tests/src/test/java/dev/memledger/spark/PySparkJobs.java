package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.apache.spark.SparkConf;
import org.apache.spark.deploy.PythonRunner;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Which of PySpark's tasks are restarted. Each job checks that it has every row once. They need
 * Python, so `make test-pyspark` runs them.
 */
class PySparkJobs extends RivalledJobs {
  /** As on a cluster, Spark retries a task that fails. */
  @Override
  SparkConf conf() {
    return super.conf().setMaster("local[2,2]");
  }

  /** So many rows come before the join that the workers have some of them by then. */
  @BeforeEach
  void offerRows() {
    session = SparkSession.builder().getOrCreate();
    session.conf().unset(RESTARTS);
    rowsThenJoin(30_000).createOrReplaceTempView("rows");
  }

  @ParameterizedTest
  @ValueSource(strings = {"collect", "to_pandas"})
  void sqlIntoRowsForTheDriverIsRestarted(String job) {
    Rival.assertRestarts(spark, () -> run(job));
  }

  @ParameterizedTest
  @ValueSource(strings = {"udf", "rdd", "foreach_partition", "udf_then_foreach_partition"})
  void pythonCodeFailsInsteadAndCommitsNoPartOfItsRows(String job) {
    Rival.Outcome outcome = Rival.beside(spark, () -> run(job));

    assertEquals(0, outcome.restarts());
    assertTrue(outcome.log().contains("=all would allow it"), outcome.log());
    assertNull(outcome.failure(), "Spark's retry");
  }

  @ParameterizedTest
  @ValueSource(strings = {"udf", "foreach_partition"})
  void withAllItIsRestartedAndCommitsNoPartEither(String job) {
    session.conf().set(RESTARTS, "all");

    Rival.assertRestarts(spark, () -> run(job));
  }

  private void run(String job) {
    PythonRunner.main(new String[] {System.getProperty("test.pythonJobs"), "", job, output});
  }
}
