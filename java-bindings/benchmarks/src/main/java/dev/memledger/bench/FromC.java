package dev.memledger.bench;

import static dev.memledger.MemoryMode.OFF_HEAP;
import static dev.memledger.bench.Workload.SIZES;
import static dev.memledger.bench.Workload.require;

import dev.memledger.bench.Host.Spill;

/** C code inside the JVM that books memory. A step is one pass over all the sizes. */
@SuppressWarnings("restricted") // The command line enables native access.
final class FromC {
  static {
    System.loadLibrary("jvm_callers");
  }

  private FromC() {}

  /** Calls up into a consumer of Spark's {@code TaskMemoryManager}. */
  static Workload upcalls(SparkHost host) {
    return thread -> {
      Object consumer = host.task(thread).consumer(Spill.NEVER);
      return step -> require(cycleThroughJni(consumer, SIZES), "whole grants");
    };
  }

  /** Calls the C ABI, on a manager that Java created. */
  static Workload direct(LedgerHost host) {
    return thread -> {
      long consumer = host.manager().newConsumer(thread, OFF_HEAP, "operator").handle();
      return step -> require(cycleInLedger(consumer, SIZES), "whole grants");
    };
  }

  private static native boolean cycleThroughJni(Object consumer, long[] sizes);

  private static native boolean cycleInLedger(long consumer, long[] sizes);
}
