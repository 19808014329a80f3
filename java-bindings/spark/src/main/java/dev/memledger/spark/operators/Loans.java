package dev.memledger.spark.operators;

import dev.memledger.spark.operators.Operator.Places;
import java.util.List;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.unsafe.map.BytesToBytesMap;

/**
 * Which requests are lent nothing. Their operators could have spilled, but could not give a loan
 * back, so other tasks would spill or wait in their place.
 */
public final class Loans {
  /**
   * A map spills each page to a file of its own, whose reader keeps 1 MiB of the heap until the
   * task ends. An eighth of the heap may go to that.
   */
  static final long MOST_PAGES = (Runtime.getRuntime().maxMemory() / 8) >> 20;

  /** Enough to get from the plugin, through a sorter that spills itself, to the sorter's owner. */
  private static final int FRAMES = 40;

  private Loans() {}

  /** Call this from inside a request of the task that has these consumers. */
  public static boolean couldBeRecalled(List<MemoryConsumer> consumers) {
    return consumers.stream().noneMatch(Loans::hasMostPages)
        && StackWalker.getInstance()
            .walk(frames -> frames.limit(FRAMES).noneMatch(Places.ROW_BUFFER_GROWS::is));
  }

  private static boolean hasMostPages(MemoryConsumer consumer) {
    return consumer instanceof BytesToBytesMap map && map.getNumDataPages() >= MOST_PAGES;
  }
}
