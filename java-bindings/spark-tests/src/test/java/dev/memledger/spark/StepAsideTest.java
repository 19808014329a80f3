package dev.memledger.spark;

import static dev.memledger.spark.Sparks.HOG;
import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dev.memledger.Grant;
import dev.memledger.MemoryConsumer;
import dev.memledger.MemoryMode;
import dev.memledger.StepAsideException;
import java.io.IOException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.mapred.FileOutputCommitter;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.TaskAttemptContext;
import org.apache.hadoop.mapred.TextOutputFormat;
import org.apache.spark.HashPartitioner;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.ForeachFunction;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Tuple2;
import scala.reflect.ClassTag$;
import scala.runtime.AbstractFunction1;

/** With {@code restarts=all}, tasks that run the job's code step aside too. */
class StepAsideTest extends RivalledJobs {
  @Override
  SparkConf conf() {
    return super.conf().set(RESTARTS, "all");
  }

  @ParameterizedTest(name = "swallowed: {0}")
  @ValueSource(booleans = {true, false})
  void aTaskRunsAgainEvenIfItsCodeWrapsOrSwallowsTheKill(boolean swallowed) {
    Rival.assertRestarts(spark, () -> assertAllKeysOnce(careless(swallowed).collect()));
  }

  @Test
  void aTaskThatSwallowsTheKillLeavesNoPartialShuffle() {
    Rival.assertRestarts(spark, () -> assertAllKeysOnce(careless(true).repartition(2).collect()));
  }

  @Test
  void aTaskThatSwallowsTheKillCommitsNoFile() {
    Rival.assertRestarts(spark, () -> save(careless(true), CountingCommitter.class, output));

    assertEquals(1, CountingCommitter.COMMITS.getAndSet(0));
    assertAllKeysOnce(spark.textFile(output).map(Long::valueOf).collect());
  }

  @Test
  void anEnginesTaskRunsAgainWhateverTheEngineThrows() {
    Rival.assertRestarts(spark, () -> assertAllKeysOnce(engine(false).collect()));
  }

  @Test
  void aTaskThatSwallowsItsEnginesStepAsideDoesNotSucceed() {
    Rival.assertRestarts(spark, () -> assertAllKeysOnce(engine(true).collect()));
  }

  @Test
  void aTaskThatSwallowsItsEnginesStepAsideCommitsNoFile() {
    Rival.assertRestarts(spark, () -> save(engine(true), CountingCommitter.class, output));

    assertEquals(1, CountingCommitter.COMMITS.getAndSet(0));
    assertAllKeysOnce(spark.textFile(output).map(Long::valueOf).collect());
  }

  @Test
  void aTaskThatHasBegunToCommitIsRefusedInstead() {
    JavaRDD<Long> keys = spark.parallelize(ALL_KEYS, 1);

    Rival.Outcome outcome = Rival.beside(spark, () -> save(keys, HungryCommitter.class, output));

    assertEquals(0, outcome.restarts());
    assertNotNull(outcome.failure());
  }

  @ParameterizedTest
  @ValueSource(strings = {"MEMORY_ONLY", "DISK_ONLY"})
  void codeThatFillsACacheIsNotRestarted(String level) {
    JavaRDD<Long> cached = careless(true).persist(StorageLevel.fromString(level));

    Rival.assertFails(spark, "a cache", cached::count);

    assertAllKeysOnce(cached.collect());
    cached.unpersist(true);
  }

  @ParameterizedTest(name = "evicted meanwhile: {0}")
  @ValueSource(booleans = {true, false})
  void codeThatReadsAFullCacheIsRestarted(boolean evicted) {
    JavaRDD<Long> cached = careless(true).cache();
    cached.count();
    RDDBlockId block = new RDDBlockId(cached.id(), 0);
    JavaRDD<Long> first = spark.parallelize(List.of(0L), 1);
    JavaRDD<Long> job =
        first
            .mapPartitions(zero -> evicted ? evictOnce(block) : runEngine(false).iterator())
            .zipPartitions(cached, (ignored, keys) -> keys);

    Rival.assertRestarts(spark, () -> assertAllKeysOnce(job.collect()));

    cached.unpersist(true);
  }

  private static Iterator<Long> evictOnce(RDDBlockId block) {
    if (TaskContext.get().attemptNumber() == 0) {
      // This waits for the stage's verdict.
      MemledgerPlugin.ledger();
      SparkEnv.get().blockManager().removeBlock(block, true);
    }
    return Collections.emptyIterator();
  }

  @Test
  void codeThatFillsACheckpointIsNotRestarted() {
    spark.setCheckpointDir(output);
    JavaRDD<Long> keys = careless(true);
    keys.checkpoint();

    Rival.assertFails(spark, "a checkpoint", keys.rdd()::doCheckpoint);
  }

  @Test
  void codeThatReadsACacheOfSqlIsRestarted() {
    Dataset<Row> cached = session.range(0, 9, 1, 1).toDF("k").cache();
    ForeachFunction<Row> nothing = row -> {};

    Rival.assertRestarts(
        spark, () -> cached.union(Rival.join(session)).coalesce(1).foreach(nothing));

    cached.unpersist(true);
  }

  @Test
  void codeWhoseShuffleIsPushedIsNotRestarted() throws ReflectiveOperationException {
    JavaPairRDD<Long, Long> shuffled =
        careless(true).mapToPair(key -> new Tuple2<>(key, key)).partitionBy(new HashPartitioner(2));
    // Spark allows pushing only on YARN. The method's signature depends on Scala's version.
    Object dependencies = RDD.class.getMethod("dependencies").invoke(shuffled.rdd());
    ((ShuffleDependency<?, ?, ?>) ((scala.collection.Iterable<?>) dependencies).iterator().next())
        .setShuffleMergeAllowed(true);

    Rival.assertFails(spark, "a killed attempt", shuffled::count);
  }

  @ParameterizedTest
  @ValueSource(strings = {"safe", "none"})
  void aJobsLocalPropertyOverridesTheApplicationsSetting(String setting) {
    ForeachFunction<Row> nothing = row -> {};
    spark.setLocalProperty(RESTARTS, setting);

    Rival.assertFails(
        spark,
        setting.equals("none") ? "is none" : "its stage runs",
        () -> Rival.join(session).foreach(nothing));
  }

  @Test
  void soDoesASessionsSetting() {
    session.sql("SET " + RESTARTS + " = none");

    Rival.assertFails(spark, "is none", () -> Rival.join(session).collect());
  }

  @Test
  void aBarrierTaskFailsAsInSpark() {
    Rival.assertFails(
        spark,
        "by itself",
        () ->
            Rival.join(session)
                .rdd()
                .barrier()
                .mapPartitions(new Unchanged<>(), false, ClassTag$.MODULE$.apply(Row.class))
                .count());
  }

  @ParameterizedTest
  @ValueSource(strings = {"__is_continuous_processing", "streaming.concurrent.stages.enabled"})
  void aTaskOfAContinuousQueryFailsAsInSpark(String property) {
    spark.setLocalProperty(property, "true");
    try {
      Rival.assertFails(spark, "by itself", () -> Rival.join(session).collect());
    } finally {
      spark.setLocalProperty(property, null);
    }
  }

  @Test
  void cancellingAJobEndsItsRequiredWaits() {
    TaskEnds tasks = TaskEnds.from(spark);
    MemledgerPlugin.ledger().acquireExecutionMemory(4 * MIB, HOG, MemoryMode.OFF_HEAP);
    Future<Object> job = Sparks.start(() -> Rival.join(session).collect());
    Sparks.awaitWaiter();

    spark.cancelAllJobs();

    assertThrows(ExecutionException.class, job::get);
    tasks.awaitIdleExecutors();
    assertEquals(0, tasks.failures());
    MemledgerPlugin.ledger().releaseExecutionMemory(4 * MIB, HOG, MemoryMode.OFF_HEAP);
  }

  static void save(
      JavaRDD<Long> keys, Class<? extends FileOutputCommitter> committer, String output) {
    JobConf settings = new JobConf(keys.context().hadoopConfiguration());
    settings.setOutputCommitter(committer);
    keys.mapToPair(key -> new Tuple2<>(key, null))
        .saveAsHadoopFile(output, Long.class, Object.class, TextOutputFormat.class, settings);
  }

  /** Counts, because here a second commit would hide the first by replacing its file. */
  static final class CountingCommitter extends FileOutputCommitter {
    static final AtomicInteger COMMITS = new AtomicInteger();

    @Override
    public void commitTask(TaskAttemptContext attempt) throws IOException {
      COMMITS.incrementAndGet();
      super.commitTask(attempt);
    }
  }

  static final class HungryCommitter extends FileOutputCommitter {
    @Override
    public void commitTask(TaskAttemptContext attempt) throws IOException {
      super.commitTask(attempt);
      runEngine(false);
    }
  }

  private JavaRDD<Long> careless(boolean swallow) {
    return careless(Rival.join(session), swallow);
  }

  /** The join's keys, through code that wraps a kill, or takes it for the end of the rows. */
  static JavaRDD<Long> careless(Dataset<Row> join, boolean swallow) {
    // After coalesce the join runs when its first row is read.
    return join.javaRDD().coalesce(1).mapPartitions(rows -> readCarelessly(rows, swallow));
  }

  static Iterator<Long> readCarelessly(Iterator<Row> rows, boolean swallow) {
    List<Long> keys = new ArrayList<>();
    try {
      rows.forEachRemaining(row -> keys.add(row.getLong(0)));
    } catch (TaskKilledException e) {
      if (!swallow) {
        throw new IllegalStateException("could not read the rows", e);
      }
    }
    return keys.iterator();
  }

  private JavaRDD<Long> engine(boolean swallow) {
    return spark.parallelize(List.of(0), 1).flatMap(x -> runEngine(swallow).iterator());
  }

  /** Needs 6 MiB for all the keys. */
  private static List<Long> runEngine(boolean swallow) {
    long task = TaskContext.get().taskAttemptId();
    try (MemoryConsumer engine =
        MemledgerPlugin.ledger().newConsumer(task, MemoryMode.OFF_HEAP, "engine")) {
      engine.acquireMemory(3 * MIB, Grant.REQUIRED);
      engine.acquireMemory(3 * MIB, Grant.REQUIRED);
      return ALL_KEYS;
    } catch (StepAsideException e) {
      if (swallow) {
        return ALL_KEYS.subList(0, 100);
      }
      throw new IllegalStateException("an engine's own error, which keeps no cause");
    }
  }

  private static final class Unchanged<T> extends AbstractFunction1<T, T> implements Serializable {
    private static final long serialVersionUID = 1;

    @Override
    public T apply(T value) {
      return value;
    }
  }
}
