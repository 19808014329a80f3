package dev.memledger.spark;

import dev.memledger.MemoryMode;
import dev.memledger.StepAsideException;
import java.util.Arrays;
import java.util.Optional;
import java.util.OptionalLong;
import org.apache.spark.TaskContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Whether one task may be restarted, which is also whether it may borrow. It may from the driver's
 * verdict on its stage until it begins to commit, and the ledger is told of both moments.
 */
final class RestartPermit {
  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);

  private final TaskContext task;
  private final OpenLedger ledger;
  private final Restarts restarts;

  private volatile Optional<String> obstacle = Optional.of("the driver has not judged its stage");
  private volatile boolean worthWaiting = true;
  private volatile boolean committing;
  private volatile boolean hasLostRows;

  // Guarded by this. A verdict may come late, and must not open a task again that has ended.
  private boolean expired;

  private RestartPermit(TaskContext task, OpenLedger ledger, Restarts restarts) {
    this.task = task;
    this.ledger = ledger;
    this.restarts = restarts;
  }

  /** Opens the task in the ledger, at first as one that may not be restarted. */
  static RestartPermit open(
      TaskContext task, OpenLedger ledger, Restarts restarts, OptionalLong earlierAttempt) {
    RestartPermit permit = new RestartPermit(task, ledger, restarts);
    permit.tellLedger(false);
    earlierAttempt.ifPresent(permit::markRerun);
    restarts.obstacle(task).thenAccept(permit::hear);
    return permit;
  }

  private void markRerun(long earlier) {
    try {
      ledger.run(open -> open.markRerun(id(), earlier));
    } catch (IllegalArgumentException e) {
      // Another plugin's engine has booked memory for the task before this plugin heard of it.
      LOG.debug("Task {} counts as a first attempt", id(), e);
    }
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

  /** The same for a step aside that came between the task's requests. It does not wait. */
  void pollStepAside() {
    try {
      ledger.run(open -> open.checkStepAside(id()));
    } catch (StepAsideException e) {
      LOG.info("{}", e.getMessage());
      restarts.restartInBackground(task);
    }
  }

  /** Runs {@code action} if the task may be restarted. It cannot begin to commit meanwhile. */
  synchronized void runIfValid(Runnable action) {
    if (!expired && obstacle.isEmpty()) {
      action.run();
    }
  }

  /** Returns once the task has been killed. Call it inside {@link #runIfValid}. */
  void restartForLostRows() {
    hasLostRows = true;
    restarts.restartFromOutside(task);
  }

  /** Ends the permit, or throws if the task has stepped aside already. */
  void beginCommit() {
    expire();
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
    expire();
    restartIfAside();
  }

  /** This also withdraws a step aside that nobody has heard of. */
  private synchronized void expire() {
    expired = true;
    tellLedger(false);
  }

  boolean hasSteppedAside() {
    return hasLostRows
        || Arrays.stream(MemoryMode.values())
            .anyMatch(
                mode -> ledger.get(open -> open.taskFigures(id(), mode).steppedAside(), false));
  }

  private void tellLedger(boolean restartable) {
    ledger.run(open -> open.openTask(id(), restartable));
  }

  private long id() {
    return task.taskAttemptId();
  }
}
