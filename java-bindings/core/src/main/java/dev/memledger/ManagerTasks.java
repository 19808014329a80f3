package dev.memledger;

import java.lang.ref.Reference;
import java.util.Objects;
import java.util.Set;

/** The methods of {@link MemoryManager} for a task's life, from its opening to its end. */
abstract sealed class ManagerTasks extends ManagerReadings permits MemoryManager {
  final OpenConsumers consumers;

  private final long handle;

  ManagerTasks(long handle, OpenConsumers consumers) {
    super(handle);
    this.handle = handle;
    this.consumers = consumers;
  }

  /**
   * Announces a task, which is optional. That fixes its age among the tasks, and keeps its {@link
   * #taskFigures} until its end.
   *
   * @param restartable whether it can start again; if not, it is refused instead of stepping aside
   */
  public void openTask(long taskId, boolean restartable) {
    try {
      Native.openTask(handle, taskId, restartable, !isGuest());
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Says that a task runs again the work of an earlier one, which may have the same id. A rerun
   * borrows nothing. If the earlier task stepped aside in this manager and has ended, the rerun
   * keeps its age and its known need.
   *
   * @throws IllegalArgumentException unless the task is open, and has not yet held or asked for
   *     anything
   */
  public void markRerun(long taskId, long earlierTaskId) {
    try {
      Native.markRerun(handle, taskId, earlierTaskId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Lets a task hear of a step aside between its requests. It is cheap enough to poll, and does
   * nothing for an unknown task.
   *
   * @throws StepAsideException as the task's next request would, if it was told to step aside while
   *     none of its requests waited. That is thrown once, and counts as the step aside.
   */
  public void checkStepAside(long taskId) {
    try {
      Native.checkStepAside(handle, taskId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Ends a task: cancels its waiters, and returns the bytes that it still held in both modes. Its
   * pages lose their bookings, and keep their memory until they or their consumers are closed.
   */
  public long releaseAllExecutionMemoryForTask(long taskId) {
    Set<MemoryConsumer> ending = letGoOfConsumers(taskId);
    try {
      return Native.releaseTask(handle, taskId);
    } finally {
      leave(ending);
      Reference.reachabilityFence(this);
    }
  }

  /** As {@link #releaseAllExecutionMemoryForTask}, and names the consumers that leaked. */
  public TaskReport endTask(long taskId) {
    return finishTask(taskId, /* retire= */ false);
  }

  /**
   * As {@link #endTask}, and later requests under this id throw {@link TaskCancelledException}. It
   * is for a host whose task ids rise, and that opens its tasks with {@link #openTask}.
   */
  public TaskReport retireTask(long taskId) {
    requireHost("retire a task");
    return finishTask(taskId, /* retire= */ true);
  }

  private TaskReport finishTask(long taskId, boolean retire) {
    Set<MemoryConsumer> ending = letGoOfConsumers(taskId);
    try {
      long[] numbers = new long[1 + 2 * TaskFigures.NUMBERS];
      String[] texts = Native.endTask(handle, taskId, retire, numbers).split("\n", 3);
      return new TaskReport(
          numbers[0],
          texts[2],
          TaskFigures.of(numbers, 1, texts[0]),
          TaskFigures.of(numbers, 1 + TaskFigures.NUMBERS, texts[1]));
    } finally {
      leave(ending);
      Reference.reachabilityFence(this);
    }
  }

  private static void leave(Set<MemoryConsumer> ended) {
    for (MemoryConsumer consumer : ended) {
      consumer.leave();
    }
  }

  /** Returns them, so that the caller can keep them alive for the task's report. */
  private Set<MemoryConsumer> letGoOfConsumers(long taskId) {
    if (isGuest() && Native.isHostsTask(handle, taskId)) {
      requireHost("end a task that it has opened");
    }
    return consumers.removeTask(taskId);
  }

  /**
   * Makes a task's requests, waiting or future, throw {@link TaskCancelledException} until it ends.
   */
  public void cancelTask(long taskId) {
    try {
      Native.cancelTask(handle, taskId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Makes a task's waits, present and future, throw {@link TaskCancelledException} until it ends.
   * Its requests that need no wait are still served, so that it can clean up.
   */
  public void interruptTask(long taskId) {
    try {
      Native.interruptTask(handle, taskId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Gives a task a limit of its own in one mode, until its end. */
  public void setTaskLimit(long taskId, MemoryMode mode, long bytes) {
    setLimit(taskId, mode, true, bytes);
  }

  /** Takes back {@link #setTaskLimit}. */
  public void clearTaskLimit(long taskId, MemoryMode mode) {
    setLimit(taskId, mode, false, 0);
  }

  private void setLimit(long taskId, MemoryMode mode, boolean limited, long bytes) {
    try {
      Native.setTaskLimit(handle, mode.ordinal(), taskId, limited, bytes);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Reports a spill that the host made by itself, for the counters and the recording. */
  public void noteSpill(long taskId, MemoryMode mode, String name, long bytes) {
    try {
      Native.noteSpill(handle, mode.ordinal(), taskId, Objects.requireNonNull(name, "name"), bytes);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Reports that a task failed for lack of memory. It counts as a refusal. */
  public void noteFailure(long taskId, MemoryMode mode) {
    try {
      Native.noteFailure(handle, mode.ordinal(), taskId);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Spills a task's consumers in Spark's order until {@code bytes} are freed, and returns how many
   * were.
   */
  public long spillTask(long taskId, MemoryMode mode, long bytes) {
    try {
      return Waiting.result(Native.spillTask(handle, mode.ordinal(), taskId, bytes));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  abstract boolean isGuest();

  void requireHost(String action) {
    if (isGuest()) {
      throw new IllegalStateException("only the ledger's host may " + action);
    }
  }

  void forget(long taskId, MemoryConsumer consumer) {
    consumers.remove(taskId, consumer);
  }
}
