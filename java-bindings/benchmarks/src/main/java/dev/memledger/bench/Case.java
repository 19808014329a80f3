package dev.memledger.bench;

import java.util.function.Supplier;

/**
 * One row of the table.
 *
 * @param goal the least that the peer's time over memledger's should be, or 0 for no goal
 * @param batch how many of the operations that the row names make one step
 */
record Case(
    String section,
    String name,
    int threads,
    String peer,
    double goal,
    int batch,
    int heapMegabytes,
    Supplier<Workload> peerSide,
    Supplier<Workload> ledgerSide) {
  /** Returns the row's first four columns, which tell it from all others. */
  String key() {
    return String.join("\t", section, name, Integer.toString(threads), peer);
  }
}
