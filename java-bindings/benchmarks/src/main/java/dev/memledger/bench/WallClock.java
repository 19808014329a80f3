package dev.memledger.bench;

import java.lang.management.ManagementFactory;
import java.util.List;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.infra.IterationParams;
import org.openjdk.jmh.profile.InternalProfiler;
import org.openjdk.jmh.results.AggregationPolicy;
import org.openjdk.jmh.results.IterationResult;
import org.openjdk.jmh.results.ScalarResult;
import org.openjdk.jmh.runner.IterationType;

/**
 * Divides an iteration's wall time by all threads' operations. JMH's own score adds up the rate
 * that each thread saw, which is far too high when threads outnumber cores and start late.
 */
public final class WallClock implements InternalProfiler {
  static final String RESULT = "wall";

  private long start;

  @Override
  public String getDescription() {
    return "wall time per operation";
  }

  @Override
  public void beforeIteration(BenchmarkParams benchmark, IterationParams iteration) {
    start = System.nanoTime();
  }

  @Override
  public List<ScalarResult> afterIteration(
      BenchmarkParams benchmark, IterationParams iteration, IterationResult result) {
    double each = (double) (System.nanoTime() - start) / result.getMetadata().getAllOps();
    if (iteration.getType() == IterationType.WARMUP) {
      awaitCompilers();
    }
    return List.of(new ScalarResult(RESULT, each, "ns/op", AggregationPolicy.AVG));
  }

  /** Busy threads starve the compilers, and the side with more Java code would be timed cold. */
  private static void awaitCompilers() {
    try {
      MBeanServer server = ManagementFactory.getPlatformMBeanServer();
      ObjectName commands = new ObjectName("com.sun.management:type=DiagnosticCommand");
      // Methods being compiled, or waiting to be, are listed as Class::method.
      while (server.invoke(commands, "compilerQueue", null, null).toString().contains("::")) {
        Thread.sleep(10);
      }
    } catch (JMException | InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }
}
