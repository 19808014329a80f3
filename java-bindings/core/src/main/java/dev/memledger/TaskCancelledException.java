package dev.memledger;

/** A request belongs to a task that was cancelled or has ended. */
public final class TaskCancelledException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates the exception with the ledger's account of what happened. */
  public TaskCancelledException(String message) {
    super(message);
  }
}
