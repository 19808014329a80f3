package dev.memledger.spark;

/** A C library that books off-heap memory, as an engine inside a task would. */
final class Engine {
  private Engine() {}

  /** Call after the plugin has started: the library links the copy of memledger that it loaded. */
  @SuppressWarnings("restricted")
  static void load(String file) {
    System.load(file);
  }

  /** Acquires for a task and keeps the bytes. */
  static native long acquire(long ledger, long task, long bytes);

  /**
   * Has a consumer acquire all of {@code bytes} and free them, on a thread that the JVM has never
   * seen, and returns whether that thread entered the JVM.
   */
  static native boolean borrowOnNewThread(long ledger, long task, long bytes);
}
