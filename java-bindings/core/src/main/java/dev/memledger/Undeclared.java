package dev.memledger;

/** Throws a checked exception from a method that does not declare it, as Spark's Scala does. */
final class Undeclared {
  private Undeclared() {}

  @SuppressWarnings("unchecked")
  static <T extends Throwable> RuntimeException rethrow(Throwable throwable) throws T {
    throw (T) throwable;
  }
}
