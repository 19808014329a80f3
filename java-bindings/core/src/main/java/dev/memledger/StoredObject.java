package dev.memledger;

import java.util.Objects;
import java.util.Set;

/**
 * An object in a block store. The store's wrapper keeps it and the library refers to it weakly, so
 * that an object which refers to its manager does not keep that from being collected.
 */
final class StoredObject implements Callback {
  private final Object value;
  private final Set<StoredObject> keeper;

  StoredObject(Object value, Set<StoredObject> keeper) {
    this.value = Objects.requireNonNull(value, "value");
    this.keeper = keeper;
    keeper.add(this);
  }

  /** Returns the value of what the library answered, which may be null. */
  static Object valueOf(Object stored) {
    return stored == null ? null : ((StoredObject) stored).value;
  }

  /** The library calls this when it has no more use for the object. */
  @Override
  public void call(long unused, long alsoUnused) {
    keeper.remove(this);
  }
}
