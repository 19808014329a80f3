package dev.memledger.spark;

import java.io.IOException;
import java.net.Socket;
import java.net.StandardSocketOptions;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Optional;
import java.util.Stack;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContextImpl;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Lets the Python workers of a task see that it is about to fail or be killed.
 *
 * <p>Spark only closes a worker's connection, which the worker takes for the end of its rows. Code
 * that commits at their end would commit a part, and the next attempt would write them all. A
 * connection that is reset raises an error in that code instead.
 *
 * <p>Spark keeps no list of a task's workers. But for each one it adds a completion listener, whose
 * function has captured the connection.
 */
final class PythonWorkers {
  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);
  private static final String RUNNER = "org.apache.spark.api.python.BasePythonRunner";
  private static final String SPARK_4_WORKER = "org.apache.spark.api.python.PythonWorker";

  private PythonWorkers() {}

  /**
   * Returns whether the task has been cut off from a worker, and so must now fail with {@code
   * cause}. That is so only in Spark 3.
   */
  static boolean abandon(TaskContext task, Throwable cause) {
    boolean isCutOff = false;
    try {
      for (List<Object> captured : capturesOfListeners(task)) {
        isCutOff |= abandon(captured, cause);
      }
    } catch (IOException | NoSuchFieldException e) {
      LOG.warn("Could not tell the Python workers of task {}", task.taskAttemptId(), e);
    }
    return isCutOff;
  }

  private static boolean abandon(List<Object> captured, Throwable cause)
      throws IOException, NoSuchFieldException {
    // A worker that has finished may be serving another task by now.
    if (first(captured, AtomicBoolean.class).map(AtomicBoolean::get).orElse(true)) {
      return false;
    }
    for (Object each : captured) {
      if (each.getClass().getName().equals(SPARK_4_WORKER)) {
        // This turns the close at the task's end into a reset.
        SparkField.named(each.getClass(), "channel", SocketChannel.class)
            .get(each)
            .setOption(StandardSocketOptions.SO_LINGER, 0);
      }
    }
    Optional<Socket> socket = first(captured, Socket.class).filter(it -> !it.isClosed());
    Optional<Thread> writer = first(captured, Thread.class);
    if (socket.isEmpty() || writer.isEmpty()) {
      return false;
    }
    reset(socket.get(), writer.get(), cause);
    return true;
  }

  /**
   * Spark 3 cannot be left to do it. Its writer thread ends the rows in order after an exception,
   * and after an operator's {@code OutOfMemoryError} leaves the task and the worker to hang.
   */
  private static void reset(Socket socket, Thread writer, Throwable cause)
      throws IOException, NoSuchFieldException {
    Class<?> type = writer.getClass();
    while (!type.getName().equals(RUNNER + "$WriterThread")) {
      type = type.getSuperclass();
    }
    // The task throws this in place of the broken connection's exception.
    SparkField.named(type, "_exception", Throwable.class).set(writer, cause);
    socket.setSoLinger(true, 0);
    socket.close();
  }

  private static List<List<Object>> capturesOfListeners(TaskContext task)
      throws NoSuchFieldException {
    Object[] listeners =
        SparkField.named(TaskContextImpl.class, "onCompleteCallbacks", Stack.class)
            .get(task)
            .toArray();
    return Stream.of(listeners)
        .filter(listener -> listener.getClass().getName().startsWith(TaskContext.class.getName()))
        .flatMap(listener -> SparkField.valuesIn(listener).stream())
        .filter(function -> function.getClass().getName().startsWith(RUNNER))
        .map(SparkField::valuesIn)
        .toList();
  }

  private static <T> Optional<T> first(List<Object> values, Class<T> type) {
    return values.stream().filter(type::isInstance).map(type::cast).findFirst();
  }
}
