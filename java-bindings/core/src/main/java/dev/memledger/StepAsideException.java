package dev.memledger;

/**
 * The task holds memory that an older one cannot do without. It must free everything and start
 * again, so that the older one can finish.
 */
public final class StepAsideException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates the exception with the ledger's account of what happened. */
  public StepAsideException(String message) {
    super(message);
  }
}
