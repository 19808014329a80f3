package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.memledger.spark.operators.Operator;
import java.util.List;
import org.apache.logging.log4j.Level;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Test;

/** Start-up checks the names by which the plugin recognises Spark's operators. */
class OperatorTableTest {
  private static final ClassLoader SPARKS = SparkConf.class.getClassLoader();
  private static final String LONG_MAP = "org.apache.spark.sql.execution.joins.LongToUnsafeRowMap";

  @Test
  void thisSparkHasThemAll() {
    assertEquals(List.of(), Operator.missingFrom(SPARKS, new SparkConf()));
  }

  @Test
  void anEnginesNamesAreExpectedOnlyWithItsPlugin() {
    SparkConf conf = new SparkConf().set("spark.plugins", "org.apache.gluten.GlutenPlugin");

    assertEquals(
        List.of("org.apache.gluten.memory.memtarget.spark.TreeMemoryConsumer (Gluten operators)"),
        Operator.missingFrom(SPARKS, conf));
  }

  @Test
  void startUpLogsThoseThatAVendorHasRenamed() {
    Thread thread = Thread.currentThread();
    ClassLoader usual = thread.getContextClassLoader();
    try (PluginLog log = new PluginLog(Level.WARN)) {
      thread.setContextClassLoader(without(LONG_MAP));
      new JavaSparkContext(Sparks.withPlugin()).close();

      assertTrue(log.text().contains("cannot find " + LONG_MAP + " (hash join)"), log.text());
      assertTrue(log.text().contains("cannot find " + LONG_MAP + ".optimize"), log.text());
      assertFalse(log.text().contains("Sorter"), log.text());
    } finally {
      thread.setContextClassLoader(usual);
    }
  }

  private static ClassLoader without(String renamed) {
    return new ClassLoader(SPARKS) {
      @Override
      protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        if (name.equals(renamed)) {
          throw new ClassNotFoundException(name);
        }
        return super.loadClass(name, resolve);
      }
    };
  }
}
