package dev.memledger.bench;

import static dev.memledger.bench.Workload.require;
import static dev.memledger.bench.Workload.size;

import dev.memledger.bench.Host.Consumer;
import dev.memledger.bench.Host.Holder;
import dev.memledger.bench.Host.Spill;
import dev.memledger.bench.Host.Task;
import java.util.function.Function;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;

/** Workloads whose requests fit. A thread's task has that thread's number. */
final class Calls {
  static final long POOL = 4L << 30;
  static final int RESIDENTS = 15;
  static final long RESIDENT_BYTES = 1 << 20;

  static final Function<Task, Holder> EXECUTION = Task::execution;
  static final Function<Task, Holder> CONSUMER = task -> task.consumer(Spill.NEVER);

  private static final long FIRST_RESIDENT = 1000;
  private static final long FIRST_SHORT_TASK = 1_000_000;
  private static final long GROWTH_STEP = 64 << 10;
  private static final int CHURNED_BEFORE = 1_000_000;

  private Calls() {}

  /** Adds idle tasks that each hold {@code bytes}, half of them through a consumer. */
  static <H extends Host> H withResidents(H host, int tasks, long bytes) {
    for (int i = 0; i < tasks; i++) {
      Task task = host.task(FIRST_RESIDENT + i);
      long granted = task.consumer(Spill.NEVER).acquire(bytes / 2);
      require(granted + task.execution().acquire(bytes - granted) == bytes, "room for residents");
    }
    return host;
  }

  static <H extends Host> H withResidents(H host) {
    return withResidents(host, RESIDENTS, RESIDENT_BYTES);
  }

  /** Acquires one of the mixed sizes in full, and releases it. */
  static void cycle(Holder holder, long step) {
    long bytes = size(step);
    require(holder.acquire(bytes) == bytes, "a whole grant");
    holder.release(bytes);
  }

  static LongConsumer cycling(Holder holder) {
    return step -> cycle(holder, step);
  }

  static Workload ownTasks(Host host, Function<Task, Holder> holder) {
    return thread -> cycling(holder.apply(host.task(thread)));
  }

  static Workload storage(Host host) {
    return thread -> cycling(host.storage());
  }

  static Workload pages(Host host) {
    return thread -> {
      Consumer consumer = host.task(thread).consumer(Spill.NEVER);
      return step -> consumer.cyclePage(size(step));
    };
  }

  static Workload oneTask(Host host, Function<Task, Holder> holder) {
    Task task = host.task(0);
    return thread -> cycling(holder.apply(task));
  }

  static Workload alternating(Host host, int tasks) {
    Holder[] holders =
        IntStream.range(0, tasks).mapToObj(id -> host.task(id).execution()).toArray(Holder[]::new);
    return thread -> step -> cycle(holders[(int) step % tasks], step);
  }

  /** A step is one acquire. A task that has reached its cap ends, and a new one begins. */
  static Workload growth(Host host, Function<Task, Holder> holderOf) {
    long cap = POOL / (RESIDENTS + 1);
    return thread ->
        new LongConsumer() {
          private Task task = host.task(thread);
          private Holder holder = holderOf.apply(task);

          @Override
          public void accept(long step) {
            if (holder.acquire(GROWTH_STEP) < GROWTH_STEP) {
              require(task.end() == cap, "growth up to the cap");
              task = host.task(FIRST_SHORT_TASK + step);
              holder = holderOf.apply(task);
            }
          }
        };
  }

  /** A step is one task's life. A million have lived and ended before the clock starts. */
  static Workload churn(Host host, long idStride) {
    LongConsumer live = number -> live(host.task((FIRST_SHORT_TASK + number) * idStride), number);
    for (int number = 0; number < CHURNED_BEFORE; number++) {
      live.accept(number);
    }
    return thread -> step -> live.accept(CHURNED_BEFORE + step);
  }

  private static void live(Task task, long number) {
    Consumer[] consumers = {
      task.consumer(Spill.NEVER), task.consumer(Spill.NEVER), task.consumer(Spill.NEVER)
    };
    for (int call = 0; call < 2 * consumers.length; call++) {
      cycle(consumers[call % consumers.length], number + call);
    }
    for (Consumer consumer : consumers) {
      consumer.close();
    }
    require(task.end() == 0, "a task that ends empty");
  }
}
