package dev.memledger.bench;

import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.LongConsumer;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.infra.ThreadParams;

/**
 * Times one case. Even iterations run the peer and odd ones memledger, so that both share one JVM
 * and whatever else the machine is doing.
 */
public class Duel {
  static final int PEER = 0;
  static final int LEDGER = 1;

  @Benchmark
  public void step(Worker worker) {
    worker.step.accept(worker.taken++);
  }

  /** Both sides, and whose turn it is. */
  @State(Scope.Benchmark)
  public static class Sides {
    /** An index into {@link Cases#all}. */
    @Param("0")
    public int row;

    private final Queue<Worker> workers = new ConcurrentLinkedQueue<>();
    private List<Workload> workloads;
    private int turn = LEDGER;

    @Setup(Level.Trial)
    public void create() {
      Case chosen = Cases.all().get(row);
      workloads = List.of(chosen.peerSide().get(), chosen.ledgerSide().get());
    }

    @Setup(Level.Iteration)
    public void changeSides() {
      turn = turn == PEER ? LEDGER : PEER;
      workloads.get(turn).resume();
    }

    @TearDown(Level.Iteration)
    public void check() {
      workloads.get(turn).pause(workers.stream().mapToLong(worker -> worker.taken).sum());
    }
  }

  /** One thread's step and count on the side that runs, and on the side that rests. */
  @State(Scope.Thread)
  public static class Worker {
    LongConsumer step;
    long taken;
    private LongConsumer restingStep;
    private long restingTaken;

    @Setup(Level.Trial)
    public void create(Sides sides, ThreadParams thread) {
      restingStep = sides.workloads.get(PEER).stepOf(thread.getThreadIndex());
      step = sides.workloads.get(LEDGER).stepOf(thread.getThreadIndex());
      sides.workers.add(this);
    }

    @Setup(Level.Iteration)
    public void changeSides() {
      LongConsumer nextStep = restingStep;
      long nextTaken = restingTaken;
      restingStep = step;
      restingTaken = taken;
      step = nextStep;
      taken = nextTaken;
    }
  }
}
