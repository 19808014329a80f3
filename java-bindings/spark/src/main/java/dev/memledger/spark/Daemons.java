package dev.memledger.spark;

import java.util.concurrent.ThreadFactory;

/** The plugin's threads, none of which may keep the JVM from exiting. */
final class Daemons {
  private Daemons() {}

  static ThreadFactory named(String name) {
    return work -> {
      Thread thread = new Thread(work, name);
      thread.setDaemon(true);
      return thread;
    };
  }
}
