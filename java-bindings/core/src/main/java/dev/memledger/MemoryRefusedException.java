package dev.memledger;

/**
 * An all-or-nothing request was refused. The message says which limit bound and who holds the
 * memory.
 */
public final class MemoryRefusedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates the exception with the ledger's account of what happened. */
  public MemoryRefusedException(String message) {
    super(message);
  }
}
