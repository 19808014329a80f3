import static org.apache.spark.sql.functions.col;

import java.util.Iterator;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;

/**
 * One task with three sorts in a row: Spark's, one in C++, and Spark's again. The keys are ten
 * times the size of the pool that they share, so each sort takes memory from the one before it.
 */
public final class ExternalSort {
  private static final long PRIME = 2_147_483_647;

  private ExternalSort() {}

  /** Takes the path of the sorter's library, and fails unless all went as described. */
  public static void main(String[] args) {
    String library = args[0];
    SparkSession spark = SparkSession.builder().getOrCreate();
    long pool = spark.sparkContext().getConf().getSizeAsBytes("spark.memory.offHeap.size");
    long keys = 10 * pool / Long.BYTES;
    try {
      spark
          .range(0, keys, 1, 1)
          .sortWithinPartitions(col("id").desc())
          // Every key from 0 to keys - 1, scrambled.
          .select(col("id").multiply(PRIME).mod(keys))
          .as(Encoders.LONG())
          .mapPartitions(
              (MapPartitionsFunction<Long, Long>) scrambled -> sort(library, scrambled, keys),
              Encoders.LONG())
          .sortWithinPartitions(col("value").desc())
          .foreachPartition(
              (ForeachPartitionFunction<Long>) sorted -> requireCountdown(sorted, keys));

      long booked = SparkEnv.get().memoryManager().executionMemoryUsed();
      System.out.printf("Sorted %d keys in %d bytes; %d are still booked%n", keys, pool, booked);
      require(booked == 0, "memory is still booked");
    } finally {
      spark.stop();
    }
  }

  @SuppressWarnings("restricted")
  private static Iterator<Long> sort(String library, Iterator<Long> scrambled, long keys) {
    System.load(library);
    NativeSorter sorter = new NativeSorter(TaskContext.get(), scrambled);
    return new Iterator<>() {
      private long expected;

      @Override
      public boolean hasNext() {
        return sorter.hasNext();
      }

      @Override
      public Long next() {
        require(sorter.next() == expected, "the C++ sorter's output is out of order");
        if (expected == keys - 1) {
          report(sorter);
        }
        return expected++;
      }
    };
  }

  private static void report(NativeSorter sorter) {
    System.out.printf(
        "Spark spilled %d bytes for the C++ sorter, which spilled %d runs for itself and %d for"
            + " Spark%n",
        sorter.sparkBytesSpilledForIt(), sorter.spillsForItself(), sorter.spillsForSpark());
    require(sorter.sparkBytesSpilledForIt() > 0, "Spark never spilled for the C++ sorter");
    require(sorter.spillsForSpark() > 0, "the C++ sorter never spilled for Spark");
  }

  private static void requireCountdown(Iterator<Long> sorted, long keys) {
    for (long expected = keys - 1; expected >= 0; expected--) {
      require(sorted.hasNext() && sorted.next() == expected, "a key is missing or out of order");
    }
    require(!sorted.hasNext(), "there are too many keys");
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException(otherwise);
    }
  }
}
