package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.deploy.master.Master;
import org.apache.spark.deploy.worker.Worker;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import scala.Option;

/**
 * Stepping aside on executor processes, while Spark runs second copies of slow tasks. It does that
 * only on another host, so the two workers go by two names for this machine.
 */
class SpeculationTest {
  private static final int TASKS = 5;

  private final List<RpcEnv> daemons = new ArrayList<>();

  @TempDir Path directory;

  @AfterEach
  void stopCluster() {
    daemons.forEach(RpcEnv::shutdown);
    daemons.forEach(RpcEnv::awaitTermination);
  }

  @Test
  void restartsAndSpeculativeCopiesWriteEachRowOnce() {
    SparkConf conf =
        CrowdedJoin.allowRestarts(Clusters.withPlugin(startCluster(), directory))
            .set("spark.speculation", "true")
            .set("spark.speculation.interval", "10ms")
            .set("spark.speculation.quantile", "0")
            .set("spark.speculation.multiplier", "0")
            .set("spark.speculation.minTaskRuntime", "0")
            .set("spark.speculation.efficiency.enabled", "false")
            .set("spark.locality.wait", "0");
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      ExecutorProbe.gauges(spark, 2);
      SparkSession session = SparkSession.builder().getOrCreate();
      TaskEnds tasks = TaskEnds.from(spark);
      String output = directory.resolve("output").toString();

      CrowdedJoin.keys(session, TASKS).write().parquet(output);

      tasks.awaitIdleExecutors();
      assertTrue(tasks.restarts() > 0, "no task stepped aside");
      assertTrue(tasks.all().stream().anyMatch(end -> end.taskInfo().speculative()), "no copy ran");
      assertEquals(0, tasks.failures());
      Row counts =
          session.read().parquet(output).selectExpr("count(k)", "count(DISTINCT k)").first();
      assertEquals(TASKS * CrowdedJoin.ROWS_PER_TASK, counts.getLong(0));
      assertEquals(counts.getLong(0), counts.getLong(1));
    }
  }

  /** Returns the master's address. */
  private String startCluster() {
    SparkConf conf = new SparkConf().set("spark.master.rest.enabled", "false");
    RpcEnv master = Master.startRpcEnvAndEndpoint("127.0.0.1", 0, 0, conf)._1();
    String[] address = {master.address().toSparkURL()};
    for (String host : List.of("127.0.0.1", "localhost")) {
      String work = directory.resolve(host).toString();
      daemons.add(
          Worker.startRpcEnvAndEndpoint(
              host, 0, 0, 2, 512, address, work, Option.empty(), conf, Option.empty()));
    }
    daemons.add(master);
    return address[0];
  }
}
