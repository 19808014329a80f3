package dev.memledger.spark.safety;

/** A reason not to restart a stage's tasks. It is unchecked, so that serialization lets it out. */
final class Obstacle extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** {@code reason} completes the sentence "The task may not be restarted, because". */
  Obstacle(String reason) {
    super(reason, null, false, false);
  }

  static Obstacle unknownCode(String className) {
    return new Obstacle(
        "its stage runs " + className + ", which is not known to be safe to repeat");
  }
}
