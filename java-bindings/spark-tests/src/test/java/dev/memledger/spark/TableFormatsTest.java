package dev.memledger.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** A table's rows take effect through a commit, so a task that writes them may step aside. */
@EnabledIfSystemProperty(named = "test.tableFormats", matches = ".+")
class TableFormatsTest extends RivalledJobs {
  /** Those that have a release which runs on this Spark. */
  static List<String> formats() {
    return List.of(System.getProperty("test.tableFormats").split(","));
  }

  @Override
  SparkConf conf() {
    SparkConf conf = super.conf();
    if (formats().contains("delta")) {
      // Checking these would read the table.
      conf.set("spark.databricks.delta.allFilesInCrc.enabled", "false");
      conf.set("spark.databricks.delta.writeChecksumFile.enabled", "false");
      conf.set("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension");
      conf.set(
          "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog");
    }
    return conf;
  }

  @ParameterizedTest
  @MethodSource("formats")
  void aTaskThatHasWrittenSomeRowsStepsAsideAndTheTableHasEachOnce(String format) {
    boolean iceberg = format.equals("iceberg");
    if (iceberg) {
      session.conf().set("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog");
      session.conf().set("spark.sql.catalog.lake.type", "hadoop");
      session.conf().set("spark.sql.catalog.lake.warehouse", output);
    }
    String table = iceberg ? "lake.keys" : "delta.`" + output + "`";
    session.sql("CREATE TABLE " + table + " (k long, text string) USING " + format);
    earlyRowsThenJoin().createOrReplaceTempView("keys");

    Rival.assertRestarts(
        spark, () -> session.sql("INSERT INTO " + table + " SELECT k, string(k) FROM keys"));

    Dataset<Row> written = iceberg ? session.table(table) : filesInDeltasLog();
    assertAllKeysOnce(written.where("k >= 0"));
    assertEquals(100, written.where("k < 0").count());
  }

  /** Delta's own reader does not run on Spark 4.3. */
  private Dataset<Row> filesInDeltasLog() {
    Dataset<Row> added = session.read().json(output + "/_delta_log/*.json").select("add.path");
    return session
        .read()
        .parquet(
            added.na().drop().collectAsList().stream()
                .map(file -> output + "/" + file.getString(0))
                .toArray(String[]::new));
  }
}
