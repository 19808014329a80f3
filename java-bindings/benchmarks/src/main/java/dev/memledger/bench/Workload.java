package dev.memledger.bench;

import java.util.Random;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.LongConsumer;

/** What one side of a case does. A step that does not do what its case says throws. */
interface Workload {
  /** A seeded mix of sizes from 64 bytes to 1 MiB, evenly spread over the powers of two. */
  long[] SIZES = new Random(7).doubles(1024, 6, 20).mapToLong(x -> (long) Math.pow(2, x)).toArray();

  /** Called on each thread. Returns that thread's step, which is given 0, 1, 2 and so on. */
  LongConsumer stepOf(int thread);

  /** Called before each timed turn. */
  default void resume() {}

  /** Called after each timed turn, with the steps that all threads have taken so far. */
  default void pause(long steps) {}

  /** Returns this workload with a check that nearly every step adds {@code each} to a counter. */
  default Workload counting(LongAdder events, int each, String what) {
    Workload counted = this;
    return new Workload() {
      @Override
      public LongConsumer stepOf(int thread) {
        return counted.stepOf(thread);
      }

      @Override
      public void pause(long steps) {
        // With several threads, one may now and then find the room that another has made.
        require(
            events.sum() >= 0.9 * each * steps, events + " " + what + " in " + steps + " steps");
      }
    };
  }

  static long size(long step) {
    return SIZES[(int) step & (SIZES.length - 1)];
  }

  static void require(boolean holds, String what) {
    if (!holds) {
      throw new IllegalStateException("the benchmark's check failed: " + what);
    }
  }
}
