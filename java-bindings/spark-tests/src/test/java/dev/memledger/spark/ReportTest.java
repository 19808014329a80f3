package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static dev.memledger.spark.Sparks.inTask;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.MemoryMode;
import java.io.StringWriter;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.Appender;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.WriterAppender;
import org.apache.spark.SparkException;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What the plugin adds to Spark's log, whose own reports cannot name the ledger's consumers. */
class ReportTest {
  private final Logger logger = (Logger) LogManager.getLogger(MemledgerPlugin.class);
  private final StringWriter log = new StringWriter();
  private final Appender appender =
      WriterAppender.createAppender(null, null, log, "test", false, false);
  private JavaSparkContext spark;

  @BeforeEach
  void startSpark() {
    spark = new JavaSparkContext(Sparks.withPlugin());
    appender.start();
    logger.addAppender(appender);
    logger.setLevel(Level.WARN);
  }

  @AfterEach
  void stopSpark() {
    logger.removeAppender(appender);
    spark.close();
  }

  @Test
  void aConsumerThatLeaksIsNamed() {
    inTask(spark, task -> holdAsHashTable(task, MIB));

    assertTrue(log.toString().contains("\"hash table\""), log.toString());
    assertEquals(0, spark.env().memoryManager().executionMemoryUsed());
  }

  @Test
  void sparksOutOfMemoryErrorIsExplained() {
    assertThrows(
        SparkException.class,
        () ->
            inTask(
                spark,
                task -> {
                  holdAsHashTable(task, 30 * MIB);
                  return new JvmConsumer(task.taskMemoryManager()).allocateArray(MIB).size();
                }));

    assertTrue(log.toString().matches("(?s).*8 MiB.*Limit:.*\"hash table\".*"), log.toString());
  }

  private static long holdAsHashTable(TaskContext task, long bytes) {
    return MemledgerPlugin.ledger()
        .newConsumer(task.taskAttemptId(), MemoryMode.OFF_HEAP, "hash table")
        .acquireMemory(bytes);
  }
}
