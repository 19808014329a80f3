package dev.memledger;

/** A request reached its deadline. The message says which limit bound and who holds the memory. */
public final class MemoryTimeoutException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates the exception with the ledger's account of what happened. */
  public MemoryTimeoutException(String message) {
    super(message);
  }
}
