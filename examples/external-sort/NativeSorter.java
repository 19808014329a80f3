import dev.memledger.spark.MemledgerPlugin;
import java.util.Iterator;
import java.util.NoSuchElementException;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

/** Sorts one task's keys with sorter.hpp, whose memory counts in the task's share. */
final class NativeSorter implements Iterator<Long> {
  private final long sorter;
  private final long[] batch = new long[32 * 1024];
  private int position;
  private int count;
  private long sparkBytesSpilledForIt;

  NativeSorter(TaskContext task, Iterator<Long> keys) {
    sorter = open(MemledgerPlugin.handle(), task.taskAttemptId());
    task.addTaskCompletionListener((TaskCompletionListener) done -> close(sorter));
    while (keys.hasNext()) {
      int filled = 0;
      while (filled < batch.length && keys.hasNext()) {
        batch[filled++] = keys.next();
      }
      long before = task.taskMetrics().memoryBytesSpilled();
      add(sorter, batch, filled);
      sparkBytesSpilledForIt += task.taskMetrics().memoryBytesSpilled() - before;
    }
  }

  @Override
  public boolean hasNext() {
    if (position == count) {
      count = take(sorter, batch);
      position = 0;
    }
    return position < count;
  }

  @Override
  public Long next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    return batch[position++];
  }

  long sparkBytesSpilledForIt() {
    return sparkBytesSpilledForIt;
  }

  long spillsForItself() {
    return spills(sorter, false);
  }

  long spillsForSpark() {
    return spills(sorter, true);
  }

  private static native long open(long ledger, long task);

  private static native void add(long sorter, long[] keys, int count);

  private static native int take(long sorter, long[] keys);

  private static native long spills(long sorter, boolean forOthers);

  private static native void close(long sorter);
}
