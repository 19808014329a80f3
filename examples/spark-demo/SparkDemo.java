import dev.memledger.spark.MemledgerPlugin;
import org.apache.spark.SparkEnv;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.storage.StorageLevel;

/** An ordinary Spark job with too little memory. It uses memledger only to show what happens. */
public final class SparkDemo {
  private SparkDemo() {}

  public static void main(String[] args) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    System.out.printf(
        "Spark %s runs on %s%n",
        spark.version(), SparkEnv.get().memoryManager().getClass().getName());

    Dataset<Row> rows =
        spark.range(0, 500_000, 1, 25).selectExpr("id", "sha2(string(id), 512) AS hash");
    rows.persist(StorageLevel.OFF_HEAP()).count();
    show("The cached table has borrowed the execution pool's memory");

    rows.repartition(2).sortWithinPartitions("hash").write().format("noop").mode("append").save();
    show("Two sorting tasks took it back, evicting blocks down to the protected region");

    spark.stop();
  }

  private static void show(String title) {
    System.out.printf("%n%s:%n%s", title, MemledgerPlugin.ledger().snapshotText());
  }
}
