package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.List;
import org.apache.logging.log4j.Level;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The list of known code is wide enough for every stage of ordinary SQL. */
class KnownSqlTest {
  private static SparkSession session;

  @BeforeAll
  static void startSpark(@TempDir Path directory) {
    session =
        SparkSession.builder()
            .config(Sparks.stock())
            .config(
                "spark.plugins", MemledgerPlugin.class.getName() + "," + Patient.class.getName())
            .config("spark.sql.shuffle.partitions", 2)
            .config("spark.sql.warehouse.dir", directory.toString())
            .getOrCreate();
    session.sql(
        """
        CREATE TABLE t USING parquet PARTITIONED BY (k) AS
        SELECT id, string(id) AS s, decimal(id) AS m, timestamp(id) AS at, id % 3 AS k FROM range(99)
        """);
  }

  @AfterAll
  static void stopSpark() {
    session.stop();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT * FROM t WHERE s LIKE '1%' ORDER BY s",
        "SELECT * FROM t ORDER BY s LIMIT 5",
        "SELECT k, count(DISTINCT s), percentile(id, 0.5), collect_set(s) FROM t GROUP BY"
            + " ROLLUP(k)",
        "SELECT * FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY s) AS r FROM t) WHERE r < 2",
        "SELECT * FROM t WHERE id IN (SELECT k FROM t) AND m < (SELECT avg(m) FROM t)",
        "SELECT /*+ MERGE(a) */ * FROM t a JOIN t b USING (s)",
        "SELECT * FROM t a FULL JOIN t b ON a.id < b.k",
        "SELECT explode(array(id, 1)) FROM t TABLESAMPLE (50 PERCENT) UNION SELECT k FROM t",
        "SELECT from_json(s, 'a int'), date_format(at, 'yyyy'), transform(array(id), x -> x) FROM"
            + " t",
        "CREATE TABLE bucketed USING orc CLUSTERED BY (k) INTO 2 BUCKETS AS SELECT * FROM t",
        "CREATE TABLE text USING csv AS SELECT * FROM t",
        "CACHE TABLE cached AS SELECT k, count(*) FROM t GROUP BY k"
      })
  void everyStageMayBeRestarted(String statement) {
    assertEquals(List.of(), obstacles(statement));
  }

  @Test
  void onlyTheStageWithOtherCodeMayNot() {
    String statement = "SELECT reflect('java.lang.Math', 'abs', id), count(*) FROM t GROUP BY 1";

    assertEquals(1, obstacles(statement).size());
  }

  private static List<String> obstacles(String statement) {
    try (PluginLog log = new PluginLog(Level.DEBUG)) {
      session.sql(statement).collect();
      return log.text().lines().filter(line -> line.startsWith("No task of stage")).toList();
    }
  }

  /** Makes each task wait for its stage's verdict, which a short one would outrun. */
  public static final class Patient implements SparkPlugin, ExecutorPlugin {
    public Patient() {}

    @Override
    public DriverPlugin driverPlugin() {
      return null;
    }

    @Override
    public ExecutorPlugin executorPlugin() {
      return this;
    }

    @Override
    public void onTaskStart() {
      MemledgerPlugin.ledger();
    }
  }
}
