package dev.memledger.spark;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;

/** A private field of Spark's. Finding one may fail; using it afterwards cannot. */
final class SparkField<T> {
  private final Field field;
  private final Class<T> type;

  private SparkField(Field field, Class<T> type) {
    this.field = field;
    this.type = type;
    field.setAccessible(true);
  }

  /** Finds a field by its name and the type of its value, boxed if primitive. */
  static <T> SparkField<T> named(Class<?> owner, String name, Class<T> type)
      throws NoSuchFieldException {
    return find(owner, name, type)
        .orElseThrow(() -> new NoSuchFieldException(owner.getName() + "." + name));
  }

  /** As {@link #named}, for a field that only some of Spark's versions have. */
  static <T> Optional<SparkField<T>> find(Class<?> owner, String name, Class<T> type) {
    return Arrays.stream(owner.getDeclaredFields())
        .filter(field -> field.getName().equals(name))
        .findFirst()
        .map(field -> new SparkField<>(field, type));
  }

  /** Finds all fields of a type, for those whose names differ between Spark's versions. */
  static <T> List<SparkField<T>> ofType(Class<?> owner, Class<T> type) {
    List<SparkField<T>> found = new ArrayList<>();
    for (Field field : owner.getDeclaredFields()) {
      if (field.getType() == type) {
        found.add(new SparkField<>(field, type));
      }
    }
    return found;
  }

  /** Returns what an object's own fields hold, such as all that a lambda has captured. */
  static List<Object> valuesIn(Object holder) {
    return Arrays.stream(holder.getClass().getDeclaredFields())
        .map(field -> new SparkField<>(field, Object.class).get(holder))
        .filter(Objects::nonNull)
        .toList();
  }

  T get(Object holder) {
    try {
      return type.cast(field.get(holder));
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }

  void set(Object holder, T value) {
    try {
      field.set(holder, value);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }
}
