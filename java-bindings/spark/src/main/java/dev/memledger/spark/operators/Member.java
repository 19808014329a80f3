package dev.memledger.spark.operators;

import java.lang.reflect.Field;
import java.util.Optional;
import org.apache.spark.memory.MemoryConsumer;

/** A private field of one of Spark's consumers, which a vendor's Spark may lack. */
final class Member {
  private final String className;
  private final String name;
  private final Optional<Field> field;

  Member(String className, String name) {
    this.className = className;
    this.name = name;
    this.field = find(MemoryConsumer.class.getClassLoader());
  }

  private Optional<Field> find(ClassLoader loader) {
    try {
      Field found = Class.forName(className, false, loader).getDeclaredField(name);
      found.setAccessible(true);
      return Optional.of(found);
    } catch (ReflectiveOperationException | LinkageError e) {
      return Optional.empty();
    }
  }

  boolean existsIn(ClassLoader loader) {
    return find(loader).isPresent();
  }

  /** Empty if the value is null, or the field is missing. */
  Optional<Object> of(MemoryConsumer consumer) {
    try {
      return field.isEmpty() ? Optional.empty() : Optional.ofNullable(field.get().get(consumer));
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }

  @Override
  public String toString() {
    return className + "." + name;
  }
}
