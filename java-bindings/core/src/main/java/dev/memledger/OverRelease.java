package dev.memledger;

/** Logs a release of more than was held. A class of its own, so that logging starts only then. */
final class OverRelease {
  private static final System.Logger LOG = System.getLogger("dev.memledger");

  private OverRelease() {}

  static void log(String holder, long bytes, MemoryMode mode) {
    // A name must not be able to start a line of the log.
    String who = holder.replaceAll("\\R|\\p{Cc}", " ");
    LOG.log(
        System.Logger.Level.WARNING,
        who + " released " + bytes + " " + mode + " bytes, more than it held; it now holds 0");
  }
}
