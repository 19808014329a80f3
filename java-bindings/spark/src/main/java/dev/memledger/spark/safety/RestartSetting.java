package dev.memledger.spark.safety;

import java.util.Arrays;

/** The values of {@code spark.memledger.restarts}: whose tasks may be killed and run again. */
public enum RestartSetting {
  /** Those that are known to be safe. */
  SAFE,
  /** Nobody's. */
  NONE,
  /** Also those that run the job's own code. */
  ALL;

  /** The name of the setting, and of the local property that overrides it. */
  public static final String KEY = "spark.memledger.restarts";

  /**
   * Reads a value, whatever its case and the spaces around it.
   *
   * @throws IllegalArgumentException if it is none of the three
   */
  public static RestartSetting parse(String value) {
    return Arrays.stream(values())
        .filter(setting -> setting.name().equalsIgnoreCase(value.strip()))
        .findFirst()
        .orElseThrow(
            () ->
                new IllegalArgumentException(
                    KEY + " is \"" + value + "\"; expected safe, none or all"));
  }
}
