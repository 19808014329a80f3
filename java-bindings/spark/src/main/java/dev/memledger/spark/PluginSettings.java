package dev.memledger.spark;

import dev.memledger.spark.safety.RestartSetting;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.SparkConf;
import scala.Tuple2;

/** The {@code spark.memledger.*} settings. The library checks their names and values. */
final class PluginSettings {
  private static final String PREFIX = "spark.memledger.";
  private static final String SHARING = PREFIX + "sharing";
  private static final String ELASTIC = "elastic";
  private static final String OPTIONAL = PREFIX + "optional";

  private PluginSettings() {}

  /** Returns all of them, with references such as <code>${env:NAME}</code> resolved by Spark. */
  static Map<String, String> forLedger(SparkConf conf) {
    Map<String, String> settings = new HashMap<>(Map.of(SHARING, ELASTIC));
    for (Tuple2<String, String> setting : conf.getAllWithPrefix(PREFIX)) {
      String key = PREFIX + setting._1();
      settings.put(key, conf.getWithSubstitution(key).get());
    }
    return settings;
  }

  static boolean isElastic(SparkConf conf) {
    return is(conf, SHARING, ELASTIC);
  }

  /** Read here, because it matters just when the library cannot load. */
  static boolean isOptional(SparkConf conf) {
    return is(conf, OPTIONAL, "true");
  }

  /** Read here, because only the plugin restarts tasks, and a job may override it. */
  static RestartSetting restarts(SparkConf conf) {
    return RestartSetting.parse(forLedger(conf).getOrDefault(RestartSetting.KEY, "safe"));
  }

  private static boolean is(SparkConf conf, String key, String value) {
    return forLedger(conf).getOrDefault(key, "").trim().equalsIgnoreCase(value);
  }
}
