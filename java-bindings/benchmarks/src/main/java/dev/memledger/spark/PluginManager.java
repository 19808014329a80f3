package dev.memledger.spark;

import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.storage.memory.MemoryStore;

/** Gives the benchmarks the plugin's manager with no executor around it. */
public final class PluginManager {
  private PluginManager() {}

  /** Returns the manager that the plugin would put in the place of {@code stock}. */
  public static MemoryManager replacing(MemoryManager stock, SparkConf conf) {
    MemoryStore store = new MemoryStore(conf, null, null, stock, null);
    try {
      return Installer.replace(stock, conf, store, List.of(store));
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }
}
