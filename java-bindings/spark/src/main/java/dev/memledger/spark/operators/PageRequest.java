package dev.memledger.spark.operators;

import java.lang.StackWalker.StackFrame;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Optional;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.TaskMemoryManager;

/**
 * Finds how much of a page its asker can do without.
 *
 * <p>An operator that needs 100 bytes for its next record asks for a whole page of 8 MiB, and makes
 * do with any page that holds the record. Spark tells its manager only of the 8 MiB. The 100 are an
 * argument further up the stack, where the JDK's {@code LiveStackFrame} can read them.
 */
public final class PageRequest {
  private static final Place REQUEST =
      new Place(TaskMemoryManager.class.getName(), "acquireExecutionMemory");
  private static final Place PAGE = new Place(MemoryConsumer.class.getName(), "allocatePage");

  /** Empty on a JVM that does not show its frames' arguments. */
  private static final Optional<Arguments> ARGUMENTS = Arguments.open();

  private PageRequest() {}

  /** Returns a line for each thing that this needs and cannot find. */
  static List<String> missing() {
    ClassLoader spark = MemoryConsumer.class.getClassLoader();
    String what = ARGUMENTS.isEmpty() ? "java.lang.LiveStackFrame" : PAGE.toString();
    boolean works = ARGUMENTS.isPresent() && PAGE.existsIn(spark);
    return works ? List.of() : List.of(what + " (short pages)");
  }

  /**
   * Returns by how many bytes the request that this thread is making of Spark may fall short. That
   * is 0 unless it is for a page.
   */
  public static long slack() {
    return ARGUMENTS.map(PageRequest::slack).orElse(0L);
  }

  private static long slack(Arguments arguments) {
    return arguments.walker.walk(
        frames -> {
          var outward = frames.dropWhile(frame -> !REQUEST.is(frame)).iterator();
          StackFrame request = outward.next();
          StackFrame caller = request;
          while (caller.getClassName().equals(REQUEST.className())) {
            caller = outward.next();
          }
          long record = PAGE.is(caller) ? arguments.first(caller) : 0;
          return record > 0 ? Math.max(0, arguments.first(request) - record) : 0;
        });
  }

  /** Reads the first argument of an instance method, which is a {@code long}. */
  private record Arguments(StackWalker walker, Method locals, Method longValue) {
    /** Slot 0 is {@code this}. A long takes two slots, and a 64-bit JVM fills the second. */
    private static final int SLOT = 2;

    /** Spark's launcher opens {@code java.lang}. The class is no API, so it is tried out first. */
    static Optional<Arguments> open() {
      try {
        Arguments arguments =
            new Arguments(
                (StackWalker) method("", "getStackWalker").invoke(null),
                method("", "getLocals"),
                method("$PrimitiveSlot", "longValue"));
        return Optional.of(arguments).filter(it -> it.readsOwn(0x1234_5678_9abcL));
      } catch (ReflectiveOperationException | RuntimeException e) {
        return Optional.empty();
      }
    }

    private static Method method(String nested, String name) throws ReflectiveOperationException {
      Method method = Class.forName("java.lang.LiveStackFrame" + nested).getDeclaredMethod(name);
      method.setAccessible(true);
      return method;
    }

    private boolean readsOwn(long argument) {
      return first(walker.walk(frames -> frames.findFirst().orElseThrow())) == argument;
    }

    long first(StackFrame frame) {
      try {
        Object slot = ((Object[]) locals.invoke(frame))[SLOT];
        return slot == null ? 0 : (long) longValue.invoke(slot);
      } catch (ReflectiveOperationException e) {
        throw new IllegalStateException(e);
      }
    }
  }
}
