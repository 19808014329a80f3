package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import dev.memledger.spark.StepAsideTest.CountingCommitter;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.internal.plugin.PluginEndpoint;
import org.apache.spark.internal.plugin.PluginMessage;
import org.apache.spark.sql.Row;
import org.apache.spark.util.RpcUtils;
import org.apache.spark.util.TaskCompletionListener;
import org.junit.jupiter.api.Test;

/** The driver does not confirm a restart, because its one thread for plugins is busy. */
class SilentDriverTest extends RivalledJobs {
  @Override
  SparkConf conf() {
    return super.conf().set(RESTARTS, "all").setMaster("local[2,2]");
  }

  @Test
  void aTaskThatSwallowsItsKillStillCommitsNothingAndDoesNotSucceed() {
    JavaRDD<Row> rows =
        Rival.join(session).javaRDD().coalesce(1).mapPartitions(SilentDriverTest::silenceDriver);
    JavaRDD<Long> keys = rows.mapPartitions(all -> StepAsideTest.readCarelessly(all, true));

    Rival.Outcome outcome =
        Rival.beside(spark, () -> StepAsideTest.save(keys, CountingCommitter.class, output));

    assertNull(outcome.failure());
    assertEquals(1, CountingCommitter.COMMITS.getAndSet(0));
    assertAllKeysOnce(spark.textFile(output).map(Long::valueOf).collect());
  }

  /** From the stage's verdict until the first attempt has completed. */
  @SuppressWarnings("serial")
  private static Iterator<Row> silenceDriver(Iterator<Row> rows) {
    TaskContext task = TaskContext.get();
    if (task.attemptNumber() == 0) {
      MemledgerPlugin.ledger();
      CompletableFuture<Integer> size = new CompletableFuture<>();
      task.addTaskCompletionListener((TaskCompletionListener) done -> size.complete(0));
      Object slowToRead =
          new ArrayList<String>() {
            @Override
            public int size() {
              return size.completeOnTimeout(0, 30, TimeUnit.SECONDS).join();
            }
          };
      SparkEnv env = SparkEnv.get();
      RpcUtils.makeDriverRef(PluginEndpoint.class.getName(), env.conf(), env.rpcEnv())
          .send(new PluginMessage(MemledgerPlugin.class.getName(), slowToRead));
    }
    return rows;
  }
}
