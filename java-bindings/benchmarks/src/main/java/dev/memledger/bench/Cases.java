package dev.memledger.bench;

import static dev.memledger.bench.Calls.CONSUMER;
import static dev.memledger.bench.Calls.EXECUTION;
import static dev.memledger.bench.Calls.POOL;
import static dev.memledger.bench.Calls.RESIDENT_BYTES;
import static dev.memledger.bench.Calls.ownTasks;
import static dev.memledger.bench.Calls.withResidents;

import dev.memledger.bench.Host.Holder;
import dev.memledger.bench.Host.Task;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import java.util.function.LongFunction;
import java.util.function.Supplier;

/** The table of everything that is timed in a JVM. */
final class Cases {
  static final String SPARK = "Spark 4.3.0";
  private static final String TASK_MANAGER = "TaskMemoryManager";
  private static final double NO_GOAL = 0;
  private static final double NO_SLOWER = 1;
  private static final int SMALL_HEAP = 384;
  private static final int LARGE_HEAP = 3072;
  private static final int[] ONE_AND_TWO = {1, 2};

  /** Large enough that every request fits the share of one task among ten thousand. */
  private static final long LARGE_POOL = 64L << 30;

  private final List<Case> cases = new ArrayList<>();
  private String section;
  private int heap = SMALL_HEAP;

  /** Builds a workload from a maker of hosts, which takes the bytes to manage. */
  private interface Plan extends Function<LongFunction<Host>, Workload> {}

  private Cases() {}

  static List<Case> all() {
    Cases table = new Cases();
    table.calls();
    table.arrow();
    table.pressure();
    table.shapes();
    table.scale();
    table.watching();
    table.store();
    table.plugin();
    return table.cases;
  }

  private void calls() {
    section = "Calls in a JVM";
    threads("execution from Java", SPARK, usual(host -> ownTasks(host, EXECUTION)), 10, 30, 30);
    elastic("execution from Java", 10, usual(host -> ownTasks(host, EXECUTION)));
    threads("storage from Java", SPARK, usual(Calls::storage), 4, 8, 8);
    threads(
        "consumer from Java", TASK_MANAGER, usual(host -> ownTasks(host, CONSUMER)), 10, 30, 30);
    for (int threads : ONE_AND_TWO) {
      cases.add(
          new Case(
              section,
              "consumer from C",
              threads,
              "JNI upcall to Spark",
              threads == 1 ? 25 : 100,
              Workload.SIZES.length,
              heap,
              () -> FromC.upcalls(withResidents(SparkHost.stock(POOL))),
              () -> FromC.direct(withResidents(new LedgerHost(POOL)))));
    }
  }

  private void arrow() {
    section = "Adapters";
    for (int threads : ONE_AND_TWO) {
      add(
          "Arrow buffer",
          threads,
          "child allocator",
          0.95,
          ArrowBuffers::childAllocators,
          ArrowBuffers::ledgerAllocators);
      add(
          "Arrow buffer",
          threads,
          "root, booked by hand",
          NO_GOAL,
          ArrowBuffers::bookedByHand,
          ArrowBuffers::ledgerAllocators);
    }
  }

  private void pressure() {
    section = "Pressure";
    for (int threads : ONE_AND_TWO) {
      slow("pool nearly full", threads, empty(host -> Pressure.nearlyFull(host, threads)));
      slow("tasks at their caps", threads, empty(host -> Pressure.atCaps(host, threads)));
      slow("every storage request evicts", threads, empty(Pressure::storageEvicts));
      slow("two consumers spill each other", threads, empty(h -> Pressure.spilling(h, threads)));
    }
    slow("every execution request evicts", 1, empty(Pressure::executionEvicts));
    slow("borrowing there and back", 1, empty(Pressure::borrowing));
    slow("two waiters wake each other", 1, empty(Pressure::waking));
  }

  private void shapes() {
    section = "Growth";
    hard("execution, one 64 KiB step", 1, usual(host -> Calls.growth(host, EXECUTION)));
    hard("consumer, one 64 KiB step", 1, usual(host -> Calls.growth(host, CONSUMER)));

    section = "Churn";
    slow("one short task, rising ids", 1, usual(host -> Calls.churn(host, 1)));
    slow("one short task, ids k * 2^32", 1, usual(host -> Calls.churn(host, 1L << 32)));

    section = "Sharing";
    hard("one task's execution", 2, usual(host -> Calls.oneTask(host, EXECUTION)));
    hard("one task, a consumer each", 2, usual(host -> Calls.oneTask(host, CONSUMER)));
    hard("alternating between 2 tasks", 1, usual(host -> Calls.alternating(host, 2)));
    hard("alternating among 64 tasks", 1, usual(host -> Calls.alternating(host, 64)));
  }

  private void scale() {
    section = "Scale";
    scale("execution among 10,000 tasks", EXECUTION);
    scale("consumer among 10,000 tasks", CONSUMER);
    hard("execution among 10,000 tasks", 1, among(10_000, EXECUTION));
  }

  private void scale(String name, Function<Task, Holder> holder) {
    add(
        name,
        1,
        "itself, 1 resident",
        1 / 1.5,
        ledger(among(1, holder)),
        ledger(among(10_000, holder)));
  }

  private void watching() {
    section = "Watching";
    String name = "execution, 1,000 reads a second";
    Plan unwatched = usual(host -> ownTasks(host, EXECUTION));
    Plan watched = usual(Watched::new);
    for (int threads : ONE_AND_TWO) {
      add(name, threads, "itself, unwatched", 1 / 1.1, ledger(unwatched), ledger(watched));
    }
    hard(name, 1, watched);
  }

  private void store() {
    section = "Block store";
    String peer = "MemoryStore";
    for (int blocks : new int[] {1000, 1_000_000}) {
      heap = blocks > 1000 ? LARGE_HEAP : SMALL_HEAP;
      String among = String.format(Locale.ROOT, ", %,d blocks", blocks);
      threads("put and remove" + among, peer, hosts -> Caching.puts(hosts, blocks), 3, 3);
      threads("get" + among, peer, hosts -> Caching.gets(hosts, blocks), 2, 3);
      for (int threads : ONE_AND_TWO) {
        Plan evicting = hosts -> Caching.evictingPuts(hosts, blocks, threads);
        add("put that evicts" + among, threads, peer, 3, spark(evicting), ledger(evicting));
      }
      threads("put refused by its group" + among, peer, h -> Caching.refusedPuts(h, blocks), 3);
    }
    heap = SMALL_HEAP;
    threads("get a copy, 1,000 blocks", peer, hosts -> Caching.copies(hosts, 1000), 1, 1);
    threads("get through a pin, 1,000 blocks", peer, hosts -> Caching.pins(hosts, 1000), 1, 1);
    Plan pastPins = hosts -> Caching.evictingPutsPastPins(hosts, 1000, 100_000);
    threads("put that evicts, 1,000 blocks and 100,000 pinned", peer, pastPins, 3);

    section = "Pages";
    threads("allocate and free", TASK_MANAGER, usual(Calls::pages), 2, 2);
  }

  private void plugin() {
    section = "Spark plugin";
    plugin("execution", usual(host -> ownTasks(host, EXECUTION)));
    plugin("storage", usual(Calls::storage));
    plugin("a consumer of Spark's", usual(host -> ownTasks(host, CONSUMER)));
  }

  private void plugin(String name, Plan plan) {
    for (int threads : ONE_AND_TWO) {
      add(name, threads, SPARK, NO_SLOWER, spark(plan), () -> plan.apply(SparkHost::withPlugin));
    }
  }

  /** Adds a row for each goal: on 1, 2 and 16 threads. */
  private void threads(String name, String peer, Plan plan, double... goals) {
    int[] threads = {1, 2, 16};
    for (int i = 0; i < goals.length; i++) {
      add(name, threads[i], peer, goals[i], spark(plan), ledger(plan));
    }
  }

  /** Adds a row for the slow path, and on one thread the same again under elastic sharing. */
  private void slow(String name, int threads, Plan plan) {
    hard(name, threads, plan);
    if (threads == 1) {
      elastic(name, NO_SLOWER, plan);
    }
  }

  private void elastic(String name, double goal, Plan plan) {
    add(name + ", elastic", 1, SPARK, goal, spark(plan), () -> plan.apply(LedgerHost::elastic));
  }

  private void hard(String name, int threads, Plan plan) {
    add(name, threads, SPARK, NO_SLOWER, spark(plan), ledger(plan));
  }

  private void add(
      String name,
      int threads,
      String peer,
      double goal,
      Supplier<Workload> peerSide,
      Supplier<Workload> ledgerSide) {
    cases.add(new Case(section, name, threads, peer, goal, 1, heap, peerSide, ledgerSide));
  }

  private static Supplier<Workload> spark(Plan plan) {
    return () -> plan.apply(SparkHost::stock);
  }

  private static Supplier<Workload> ledger(Plan plan) {
    return () -> plan.apply(LedgerHost::new);
  }

  private static Plan empty(Function<Host, Workload> workload) {
    return hosts -> workload.apply(hosts.apply(POOL));
  }

  private static Plan usual(Function<Host, Workload> workload) {
    return empty(host -> workload.apply(withResidents(host)));
  }

  private static Plan among(int tasks, Function<Task, Holder> holder) {
    return hosts -> ownTasks(withResidents(hosts.apply(LARGE_POOL), tasks, RESIDENT_BYTES), holder);
  }
}
