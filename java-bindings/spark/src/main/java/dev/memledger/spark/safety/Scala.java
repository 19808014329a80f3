package dev.memledger.spark.safety;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import scala.collection.Iterable;
import scala.collection.Iterator;

/**
 * Reaches Spark's Scala objects by name. The plugin is not linked against Spark SQL, and a method
 * that returns a {@code Seq} has another signature in Scala 2.13 than in 2.12.
 */
final class Scala {
  /** What has been looked up of one class. A large plan asks the same for thousands of nodes. */
  private record Type(Set<String> ancestors, Map<String, Method> getters) {}

  private static final ClassValue<Type> TYPES =
      new ClassValue<>() {
        @Override
        protected Type computeValue(Class<?> type) {
          Set<String> ancestors = new HashSet<>(Set.of(type.getName()));
          Stream.concat(Stream.of(type.getSuperclass()), Arrays.stream(type.getInterfaces()))
              .filter(Objects::nonNull)
              .forEach(parent -> ancestors.addAll(get(parent).ancestors()));
          return new Type(ancestors, new ConcurrentHashMap<>());
        }
      };

  private Scala() {}

  /** Calls a method that has no parameters. */
  static Object get(Object target, String method) {
    Map<String, Method> getters = TYPES.get(target.getClass()).getters();
    return invoke(getters.computeIfAbsent(method, name -> find(target, name)), target);
  }

  /** Calls a method that has one parameter. */
  static <T> Object call(Object target, String method, Class<T> parameter, T argument) {
    return invoke(find(target, method, parameter), target, argument);
  }

  /** Calls a method that has no parameters and returns a collection. */
  static List<Object> list(Object target, String method) {
    return elements(get(target, method));
  }

  static List<Object> elements(Object collection) {
    List<Object> elements = new ArrayList<>();
    for (Iterator<?> each = ((Iterable<?>) collection).iterator(); each.hasNext(); ) {
      elements.add(each.next());
    }
    return elements;
  }

  /** Whether {@code type} is the class or trait of that name, or extends it. */
  static boolean isA(Class<?> type, String name) {
    return TYPES.get(type).ancestors().contains(name);
  }

  private static Method find(Object target, String method, Class<?>... parameters) {
    try {
      return target.getClass().getMethod(method, parameters);
    } catch (NoSuchMethodException e) {
      throw new IllegalStateException(e);
    }
  }

  private static Object invoke(Method method, Object target, Object... arguments) {
    try {
      return method.invoke(target, arguments);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }
}
