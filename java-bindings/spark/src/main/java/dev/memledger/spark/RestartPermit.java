package dev.memledger.spark;

import dev.memledger.MemoryMode;
import java.util.Arrays;
import java.util.Optional;
import org.apache.spark.TaskContext;

/**
 * Whether one task may be restarted, which is also whether it may borrow. It may from the driver's
 * verdict on its stage until it begins to commit, and the ledger is told of both moments.
 */
final class RestartPermit {
  private final TaskContext task;
  private final OpenLedger ledger;
  private final Restarts restarts;

  private volatile Optional<String> obstacle = Optional.of("the driver has not judged its stage");
  private volatile boolean worthWaiting = true;
  private volatile boolean committing;

  // Guarded by this. A verdict may come late, and must not open a task again that has ended.
  private boolean expired;

  private RestartPermit(TaskContext task, OpenLedger ledger, Restarts restarts) {
    this.task = task;
    this.ledger = ledger;
    this.restarts = restarts;
  }

  /** Opens the task in the ledger, at first as one that may not be restarted. */
  static RestartPermit open(TaskContext task, OpenLedger ledger, Restarts restarts) {
    RestartPermit permit = new RestartPermit(task, ledger, restarts);
    permit.tellLedger(false);
    restarts.obstacle(task).thenAccept(permit::hear);
    return permit;
  }

  private synchronized void hear(Optional<String> verdict) {
    if (!expired && verdict.isEmpty()) {
      tellLedger(true);
    }
    obstacle = verdict;
    worthWaiting = false;
  }

  /** Why the task may not be restarted. Empty if it may. */
  Optional<String> obstacle() {
    return obstacle;
  }

  boolean isPending() {
    return worthWaiting;
  }

  /** Call this where the verdict would change an answer, so that no job depends on its speed. */
  void awaitVerdict() {
    Restarts.awaitDriver(() -> !worthWaiting || task.isInterrupted());
    worthWaiting = false;
  }

  /** Has the task killed and run again, if the ledger has told it or its engine to step aside. */
  void restartIfAside() {
    if (!committing && hasSteppedAside()) {
      restarts.restart(task);
    }
  }

  /** Ends the permit, or throws if the task has stepped aside already. */
  void beginCommit() {
    synchronized (this) {
      expired = true;
      tellLedger(false);
    }
    requireAllRows();
    committing = true;
  }

  /** Throws if the task has stepped aside. Its code may have taken that for the end of its rows. */
  void requireAllRows() {
    if (!committing && hasSteppedAside()) {
      restarts.restart(task);
      task.killTaskIfInterrupted();
    }
  }

  /** Call this before the ledger ends the task. Spark looks for a kill once more afterwards. */
  void end() {
    synchronized (this) {
      expired = true;
    }
    restartIfAside();
  }

  private boolean hasSteppedAside() {
    return Arrays.stream(MemoryMode.values())
        .anyMatch(mode -> ledger.get(open -> open.taskFigures(id(), mode).steppedAside(), false));
  }

  private void tellLedger(boolean restartable) {
    ledger.run(open -> open.openTask(id(), restartable));
  }

  private long id() {
    return task.taskAttemptId();
  }
}
