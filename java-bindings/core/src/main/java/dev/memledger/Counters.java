package dev.memledger;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A manager's counters at one moment, under the names that they have in its JSON snapshot. A later
 * version may add more.
 */
public final class Counters {
  private static final List<String> NAMES = readNames();

  private final long[] values;

  Counters(long[] values) {
    this.values = values;
  }

  private static List<String> readNames() {
    NativeLibrary.load();
    return List.of(Native.counterNames().split(" "));
  }

  /**
   * Returns one counter, such as {@code step_asides}.
   *
   * @throws IllegalArgumentException if there is none of this name
   */
  public long get(String name) {
    int index = NAMES.indexOf(name);
    if (index < 0) {
      throw new IllegalArgumentException("there is no such counter; there are " + NAMES);
    }
    return values[index];
  }

  /** Returns every counter. */
  public Map<String, Long> toMap() {
    Map<String, Long> map = new LinkedHashMap<>();
    for (String name : NAMES) {
      map.put(name, get(name));
    }
    return Collections.unmodifiableMap(map);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Counters counters && Arrays.equals(values, counters.values);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(values);
  }

  @Override
  public String toString() {
    return toMap().toString();
  }
}
