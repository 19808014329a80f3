package dev.memledger.spark;

import dev.memledger.MemoryMode;
import dev.memledger.TaskSpiller;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.TaskContext;

/** Follows Spark's tasks from their start to their end. */
final class RunningTasks {
  private final OpenLedger ledger;
  private final RunningTask.Shared shared;
  private final Map<Long, RunningTask> running = new ConcurrentHashMap<>();

  RunningTasks(RunningTask.Shared shared) {
    this.ledger = shared.ledger();
    this.shared = shared;
  }

  /** Starts to follow this thread's task, if it has one that is new. */
  void startCurrent() {
    TaskContext context = TaskContext.get();
    if (context == null || running.containsKey(context.taskAttemptId())) {
      return;
    }
    // A thread that outlives its task may still have the task's context.
    if (!context.isCompleted()) {
      running.put(context.taskAttemptId(), RunningTask.start(context, shared));
    }
  }

  /** Returns null for an id that is not a running task's. */
  RunningTask find(long taskId) {
    RunningTask task = running.get(taskId);
    if (task == null) {
      startCurrent();
      return running.get(taskId);
    }
    return task;
  }

  /** Hears of a release to Spark's manager. */
  void released(long bytes, long taskId, org.apache.spark.memory.MemoryMode mode) {
    RunningTask task = running.get(taskId);
    if (task != null) {
      task.released(bytes, mode);
    }
  }

  /** Returns the permit of this thread's task, if it has one. */
  Optional<RestartPermit> currentPermit() {
    return Optional.ofNullable(TaskContext.get())
        .map(context -> find(context.taskAttemptId()))
        .map(RunningTask::permit);
  }

  /** Ends a task in the ledger and returns what it still held, which Spark reports as a leak. */
  long end(long taskId) {
    RunningTask task = running.remove(taskId);
    // Code that makes a TaskMemoryManager of its own may use its id again.
    return task == null
        ? ledger.get(open -> open.releaseAllExecutionMemoryForTask(taskId), 0L)
        : task.end();
  }

  /** Spark 3 has no hook for a kill, and interrupts the task only if its job asked for that. */
  void interruptKilled() {
    running.values().forEach(RunningTask::interruptIfKilled);
  }

  void pollStepAsides() {
    running.values().forEach(task -> task.permit().pollStepAside());
  }

  /** Spills a task's Spark consumers for one of its consumers in the ledger. */
  TaskSpiller spiller() {
    return callback(RunningTask::spillSparkConsumers);
  }

  /** Spills them for another task. */
  TaskSpiller loanRecaller() {
    return callback(RunningTask::recallLoan);
  }

  private interface Spill {
    void run(
        RunningTask task, org.apache.spark.memory.MemoryMode mode, long bytes, Duration timeout)
        throws InterruptedException;
  }

  private TaskSpiller callback(Spill spill) {
    return new TaskSpiller() {
      @Override
      public void spill(long taskId, MemoryMode mode, long bytes) throws InterruptedException {
        spill(taskId, mode, bytes, null);
      }

      @Override
      public void spill(long taskId, MemoryMode mode, long bytes, Duration timeLeft)
          throws InterruptedException {
        RunningTask task = running.get(taskId);
        if (task != null) {
          Duration timeout = timeLeft != null ? timeLeft : ChronoUnit.FOREVER.getDuration();
          spill.run(task, Modes.ofSpark(mode), bytes, timeout);
        }
      }
    };
  }
}
