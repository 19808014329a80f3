package dev.memledger;

/**
 * The task holds memory that another cannot do without. It must free everything and start again, so
 * that the other can finish.
 */
public final class StepAsideException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates the exception with the ledger's account of what happened. */
  public StepAsideException(String message) {
    super(message);
  }
}
