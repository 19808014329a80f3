package dev.memledger.spark;

import dev.memledger.MemoryManager;
import java.util.Map;
import java.util.function.LongSupplier;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkContext$;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;

/**
 * Replaces the memory manager of the driver and of every executor with a ledger.
 *
 * <pre>
 * spark-submit --jars memledger-spark.jar --conf spark.plugins=dev.memledger.spark.MemledgerPlugin
 * </pre>
 */
public final class MemledgerPlugin implements SparkPlugin {
  /** Called by Spark. */
  public MemledgerPlugin() {}

  /**
   * Returns the {@code mm_handle} of this JVM's ledger. Native code books under it with {@code
   * TaskContext.get().taskAttemptId()} as its task. It is valid until Spark stops.
   *
   * @throws IllegalStateException if no Spark with this plugin is running in this JVM
   */
  public static long handle() {
    return ((LongSupplier) installed()).getAsLong();
  }

  /**
   * Returns this JVM's ledger, for Java consumers, snapshots and explanations. The plugin closes
   * it.
   *
   * @throws IllegalStateException if no Spark with this plugin is running in this JVM
   */
  public static MemoryManager ledger() {
    if (installed() instanceof MemledgerMemoryManager manager) {
      return manager.ledger();
    }
    throw new IllegalStateException(
        "another class loader's copy of memledger-spark.jar installed the ledger;"
            + " use handle(), or turn userClassPathFirst off");
  }

  private static Object installed() {
    SparkEnv env = SparkEnv.get();
    if (env == null || env.isStopped()) {
      throw new IllegalStateException("Spark is not running in this JVM");
    }
    if (!Installer.isLedger(env.memoryManager())) {
      throw new IllegalStateException(
          "memledger is not installed; set spark.plugins=" + MemledgerPlugin.class.getName());
    }
    return env.memoryManager();
  }

  @Override
  public DriverPlugin driverPlugin() {
    return new OnDriver();
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new OnExecutor();
  }

  private static final class OnDriver implements DriverPlugin {
    private SparkEnv env;

    @Override
    public Map<String, String> init(SparkContext spark, PluginContext context) {
      env = spark.env();
      if (env.memoryManager() == null) {
        // Spark 4 creates its manager after this call, and refuses to find one set.
        Installer.requireLibrary();
      } else {
        Installer.install(env);
      }
      return Map.of();
    }

    @Override
    public void registerMetrics(String appId, PluginContext context) {
      Installer.install(env).init(context, Map.of());
    }

    /** If Spark failed to start, the executor's half may be the one that installed the ledger. */
    @Override
    public void shutdown() {
      if (env != null && Installer.isLedger(env.memoryManager())) {
        ((ExecutorPlugin) env.memoryManager()).shutdown();
      }
    }
  }

  /** In local mode the driver's half registers the metrics and closes the ledger that both use. */
  private static final class OnExecutor implements ExecutorPlugin {
    private ExecutorPlugin manager;
    private boolean ownsJvm;

    @Override
    public void init(PluginContext context, Map<String, String> extraConf) {
      manager = Installer.install(SparkEnv.get());
      ownsJvm = !context.executorID().equals(SparkContext$.MODULE$.DRIVER_IDENTIFIER());
      if (ownsJvm) {
        manager.init(context, extraConf);
      }
    }

    @Override
    public void onTaskStart() {
      manager.onTaskStart();
    }

    @Override
    public void shutdown() {
      if (ownsJvm) {
        manager.shutdown();
      }
    }
  }
}
