package dev.memledger.spark;

import java.util.stream.Stream;

/**
 * What an executor tells the driver. A message is an array of strings, because the two ends may
 * have loaded this jar in different class loaders.
 */
enum DriverRequest {
  /** The ledger is in place on an executor. The argument is the executor's id. */
  INSTALLED,
  /** An executor is about to exit for want of a ledger. The argument says why. */
  NOT_INSTALLED,
  /** The arguments are a stage attempt. The answer is why it may not be restarted, or empty. */
  JUDGE_STAGE,
  /** A task steps aside. The arguments are its id, and whether to interrupt its thread. */
  RESTART_TASK;

  String[] message(String... arguments) {
    return Stream.concat(Stream.of(name()), Stream.of(arguments)).toArray(String[]::new);
  }
}
