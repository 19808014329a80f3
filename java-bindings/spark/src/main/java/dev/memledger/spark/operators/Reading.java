package dev.memledger.spark.operators;

import dev.memledger.spark.operators.Operator.Fields;
import java.io.IOException;
import java.util.List;
import java.util.Optional;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.unsafe.map.BytesToBytesMap;
import org.apache.spark.util.collection.unsafe.sort.UnsafeSorterSpillWriter;

/**
 * A sorter or an aggregation's map whose result is being read. Any thread can move the unread rows
 * to disk, and the page of the row in hand stays until the next is read.
 *
 * <p>A join's table and the row buffers of windows and merge joins are the same classes. They are
 * read without a lock, never set the reader's field, and so are never one of these.
 *
 * @param consumer the sorter or the map
 * @param readerLock whoever holds it keeps the task from its next row or page
 */
public record Reading(MemoryConsumer consumer, Object readerLock) {
  /** Empty for any other consumer, and for one that is still filling. Takes no lock. */
  public static Optional<Reading> of(MemoryConsumer consumer) {
    return Operator.of(consumer)
        .flatMap(
            operator ->
                switch (operator) {
                  case SQL_SORTER -> Fields.SQL_SORTER_READER.of(consumer);
                  case BYTES_MAP -> Fields.BYTES_MAP_READER.of(consumer);
                  default -> Optional.empty();
                })
        .map(reader -> new Reading(consumer, reader));
  }

  /** Whether the heap can bear its spill. */
  public boolean isAffordable() {
    return !(consumer instanceof BytesToBytesMap map) || map.getNumDataPages() <= Loans.MOST_PAGES;
  }

  /**
   * Spills all the unread rows, and adds them to {@code metrics}. Call it under the task's monitor
   * and then {@link #readerLock}. If it throws, rows may be lost.
   *
   * <p>A map could spill a part. But a task that has met its {@code LIMIT} frees its map without a
   * lock, and would trip over the pages that were left.
   */
  public void spill(MemoryConsumer trigger, TaskMetrics metrics) throws IOException {
    long released;
    // A sorter takes this to free its pages, which its task may do at any row.
    synchronized (consumer) {
      released = consumer.spill(Long.MAX_VALUE, trigger);
    }
    // A sorter counts its spills itself.
    if (consumer instanceof BytesToBytesMap && released > 0) {
      metrics.incMemoryBytesSpilled(released);
      metrics.incDiskBytesSpilled(bytesInFilesOfMap());
    }
  }

  private long bytesInFilesOfMap() {
    long bytes = 0;
    for (Object file :
        ((List<?>) Fields.BYTES_MAP_FILES.of(consumer).orElse(List.of())).toArray()) {
      bytes += file instanceof UnsafeSorterSpillWriter it ? it.getFile().length() : 0;
    }
    return bytes;
  }
}
