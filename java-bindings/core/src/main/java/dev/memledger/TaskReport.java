package dev.memledger;

/**
 * What a task still held at its end, and how it had fared.
 *
 * @param freedBytes the execution memory returned, in both modes
 * @param text names each consumer that held some of it
 * @param onHeap its on-heap figures
 * @param offHeap its off-heap figures
 */
public record TaskReport(long freedBytes, String text, TaskFigures onHeap, TaskFigures offHeap) {
  /** Returns the task's figures in one mode. */
  public TaskFigures figures(MemoryMode mode) {
    return switch (mode) {
      case ON_HEAP -> onHeap;
      case OFF_HEAP -> offHeap;
    };
  }
}
