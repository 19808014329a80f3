package dev.memledger;

import java.lang.ref.Cleaner;

/**
 * Frees a wrapper's handle once: when the wrapper is closed, or else after it is collected.
 *
 * <p>So every native call of a wrapper ends in a reachability fence. Without one, the handle could
 * be freed in the middle of the call.
 */
final class Lifetime {
  private static final Cleaner CLEANER = Cleaner.create();

  private final Object wrapper;
  private final long handle;
  private final Cleaner.Cleanable cleanable;
  private Cleaner.Cleanable shared;
  private boolean ended;

  Lifetime(Object wrapper, long handle) {
    this.wrapper = wrapper;
    this.handle = handle;
    this.cleanable = CLEANER.register(wrapper, NativeLibrary.freeing(handle));
  }

  /** Runs {@code action} on the Cleaner's thread. Until then, it keeps its class's loader alive. */
  static void afterNextCollection(Runnable action) {
    CLEANER.register(new Object(), action);
  }

  /** Returns the handle, and keeps the wrapper alive from now until {@link #end}. */
  synchronized long share() {
    if (ended) {
      throw new ClosedException("this " + wrapper.getClass().getSimpleName() + " is closed");
    }
    if (shared == null) {
      Native.watchExit();
      // The collector cannot see native code's hold. A static field would not replace it, because
      // it goes with this class's loader. The Cleaner's thread keeps every action until it runs.
      shared = CLEANER.register(wrapper, new Keep(wrapper));
    }
    return handle;
  }

  void end() {
    synchronized (this) {
      ended = true;
      if (shared != null) {
        shared.clean();
      }
    }
    cleanable.clean();
  }

  private record Keep(Object wrapper) implements Runnable {
    @Override
    public void run() {}
  }
}
