package dev.memledger.spark;

import java.io.IOException;
import java.net.Socket;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.spark.memory.SparkOutOfMemoryError;

/**
 * Makes a refusal fail its task on the thread with which Spark 3 feeds a Python worker. That thread
 * reports only exceptions. An operator that is refused throws an error, after which the task and
 * the worker would wait for each other for ever.
 */
final class PythonWriter {
  private static final String CLASS = "org.apache.spark.api.python.BasePythonRunner$WriterThread";

  private PythonWriter() {}

  /** Does nothing on any other thread. */
  static void expectRefusal() {
    Thread thread = Thread.currentThread();
    Stream.<Class<?>>iterate(thread.getClass(), Objects::nonNull, Class::getSuperclass)
        .filter(type -> type.getName().equals(CLASS))
        .forEach(type -> thread.setUncaughtExceptionHandler((it, error) -> end(type, it, error)));
  }

  /**
   * The task's read from the worker then fails, and Spark throws the writer's error in its place.
   */
  private static void end(Class<?> type, Thread writer, Throwable error) {
    if (error instanceof SparkOutOfMemoryError) {
      try {
        SparkField.named(type, "_exception", Throwable.class).set(writer, error);
        SparkField.named(type, "worker", Socket.class).get(writer).close();
        return;
      } catch (NoSuchFieldException | IOException e) {
        error.addSuppressed(e);
      }
    }
    writer.getThreadGroup().uncaughtException(writer, error);
  }
}
