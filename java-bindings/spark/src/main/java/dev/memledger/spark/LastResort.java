package dev.memledger.spark;

import dev.memledger.spark.operators.PageRequest;
import dev.memledger.spark.operators.ShortGrants;
import java.io.IOException;
import java.util.function.LongSupplier;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.TaskMemoryManager;

/**
 * Asks the ledger again for a consumer that a short grant may kill: for a required grant if it is
 * known to die, and for what Spark would have granted if that is not known.
 *
 * <p>Spark's manager is not told who asks. A consumer is, when it is asked to spill. So after a
 * short answer this consumer claims to hold one byte. Spark spills the larger consumers first and
 * the asker last, so this one's turn comes when only the asker is left. Instead of spilling, it
 * books the missing bytes, and hands them over when Spark asks its manager again.
 *
 * <p>All of this happens within one request, under the task's monitor.
 */
final class LastResort extends PluginConsumer {
  /** The task's part, in this consumer's mode. Both grants return the bytes that were booked. */
  interface Task {
    long acquireRequired(long least, long most);

    long acquireDue(long bytes);

    long share();

    void beforeDeath();
  }

  private final Task task;
  private final ShortGrants shortGrants = new ShortGrants();
  private final WorkingSet workingSet = new WorkingSet();

  private boolean requestIsShort;
  private long bookedAhead;

  LastResort(TaskMemoryManager memory, MemoryMode mode, Task task) {
    super(memory, mode, "required grants");
    this.task = task;
  }

  /** Answers a request to Spark's manager. */
  long answer(long bytes, LongSupplier ordinary) {
    long granted = bookedAhead > 0 ? bookedAhead : ordinary.getAsLong();
    bookedAhead = 0;
    requestIsShort = granted < bytes;
    workingSet.acquired(granted);
    return granted;
  }

  /** Hears of a release to Spark's manager, on any thread. */
  void released(long bytes) {
    workingSet.released(bytes);
  }

  @Override
  public long getUsed() {
    return requestIsShort ? 1 : 0;
  }

  /** An answer above 0 makes Spark ask its manager again, and then this consumer if need be. */
  @Override
  public long spill(long missing, MemoryConsumer asker) throws IOException {
    requestIsShort = false;
    return switch (shortGrants.effectOn(asker)) {
      case SURVIVES -> 0;
      case UNKNOWN -> spillAskerOrBookDue(missing, asker);
      case DIES -> require(missing);
      case DIES_OF_LOSING_GROUND -> {
        boolean booked = workingSet.needs(missing, task.share()) && book(missing, missing) > 0;
        yield booked ? bookedAhead : spillAskerOrBookDue(missing, asker);
      }
      case DIES_UNLESS_IT_SPILLS -> spillAsker(missing, asker) > 0 ? 0 : require(missing);
      case SPILLS_THEN_DIES -> {
        long freed = spillAsker(missing, asker);
        yield freed > 0 ? freed : requireAfterSpill(missing);
      }
    };
  }

  /** This is what Spark would do next, but it would give this consumer no turn afterwards. */
  private static long spillAsker(long missing, MemoryConsumer asker) throws IOException {
    return asker.getUsed() > 0 ? asker.spill(missing, asker) : 0;
  }

  private long spillAskerOrBookDue(long missing, MemoryConsumer asker) throws IOException {
    long freed = spillAsker(missing, asker);
    if (freed > 0) {
      return freed;
    }
    bookedAhead = task.acquireDue(missing);
    return bookedAhead;
  }

  /** As in Spark, a short page is good enough if it holds the asker's next record. */
  private long require(long missing) {
    long least = missing - PageRequest.slack();
    return least > 0 ? bookOrDie(least, missing) : 0;
  }

  /**
   * With a scrap of a page, an operator would spill after every few records, and run out of heap as
   * it opens all those files. So it also takes as much of the page as it can have without waiting.
   */
  private long requireAfterSpill(long missing) {
    return bookOrDie(Math.max(0, missing - PageRequest.slack()), missing);
  }

  private long bookOrDie(long least, long most) {
    if (book(least, most) < least) {
      task.beforeDeath();
    }
    return bookedAhead;
  }

  private long book(long least, long most) {
    bookedAhead = task.acquireRequired(least, most);
    return bookedAhead;
  }
}
