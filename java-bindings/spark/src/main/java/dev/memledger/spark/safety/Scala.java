package dev.memledger.spark.safety;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import scala.collection.Iterable;
import scala.collection.Iterator;

/**
 * Reaches Spark's Scala objects by name. The plugin is not linked against Spark SQL, and a method
 * that returns a {@code Seq} has another signature in Scala 2.13 than in 2.12.
 */
final class Scala {
  private Scala() {}

  /** Calls a method that has no parameters. */
  static Object get(Object target, String method) {
    try {
      return target.getClass().getMethod(method).invoke(target);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }

  /** Calls a method that has one parameter. */
  static <T> Object call(Object target, String method, Class<T> parameter, T argument) {
    try {
      return target.getClass().getMethod(method, parameter).invoke(target, argument);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }

  /** Returns the elements of a Scala collection. */
  static List<Object> list(Object collection) {
    List<Object> elements = new ArrayList<>();
    for (Iterator<?> each = ((Iterable<?>) collection).iterator(); each.hasNext(); ) {
      elements.add(each.next());
    }
    return elements;
  }

  /** Whether {@code type} is the class or trait of that name, or extends it. */
  static boolean isA(Class<?> type, String name) {
    return type != null
        && (type.getName().equals(name)
            || Stream.concat(Stream.of(type.getSuperclass()), Arrays.stream(type.getInterfaces()))
                .anyMatch(parent -> isA(parent, name)));
  }
}
