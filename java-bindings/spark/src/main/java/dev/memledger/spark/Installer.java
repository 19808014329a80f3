package dev.memledger.spark;

import dev.memledger.spark.operators.Operator;
import dev.memledger.spark.safety.RestartSetting;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.UnifiedMemoryManager;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.memory.MemoryStore;
import org.apache.spark.util.Utils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Swaps Spark's manager for a ledger. All that can fail happens before the first change. */
final class Installer {
  private static final Logger LOG = LoggerFactory.getLogger(MemledgerPlugin.class);

  private Installer() {}

  /** Compares names, since in local mode the driver and the executor may each load this jar. */
  static boolean isLedger(MemoryManager manager) {
    return manager != null
        && manager.getClass().getName().equals(MemledgerMemoryManager.class.getName());
  }

  /** Installs a ledger unless {@code env} has one, and returns its manager. */
  static synchronized ExecutorPlugin install(SparkEnv env) {
    try {
      if (!isLedger(env.memoryManager())) {
        dev.memledger.MemoryManager.functionTable();
        // Asking for the store also forces the block manager's lazy fields.
        MemoryStore store = env.blockManager().memoryStore();
        replace(env.memoryManager(), env.conf(), store, List.of(env, env.blockManager(), store));
      }
      return (ExecutorPlugin) env.memoryManager();
    } catch (ReflectiveOperationException | RuntimeException | LinkageError cause) {
      throw failure(cause);
    }
  }

  /** Fails as {@link #install} would if the library cannot load, but needs no manager yet. */
  static void requireLibrary() {
    try {
      dev.memledger.MemoryManager.functionTable();
    } catch (LinkageError cause) {
      throw failure(cause);
    }
  }

  /** Fails as {@link #install} does for the settings that the library reads. */
  static RestartSetting restartSetting(SparkConf conf) {
    try {
      return PluginSettings.restarts(conf);
    } catch (IllegalArgumentException cause) {
      throw failure(cause);
    }
  }

  /**
   * Runs a step of the installation and returns whether it succeeded. Its failure is thrown, unless
   * the plugin is optional and the fault is not in the settings.
   */
  static boolean succeedsOrIsOptional(Runnable step, SparkConf conf) {
    try {
      step.run();
      return true;
    } catch (IllegalStateException failure) {
      boolean badSetting = failure.getCause() instanceof IllegalArgumentException;
      if (badSetting || !PluginSettings.isOptional(conf)) {
        throw failure;
      }
      LOG.warn("Spark keeps its own memory manager, since {}", failure.getMessage());
      return false;
    }
  }

  private static IllegalStateException failure(Throwable cause) {
    String version = org.apache.spark.package$.MODULE$.SPARK_VERSION();
    return new IllegalStateException(
        "memledger cannot be installed in Spark " + version + ": " + cause, cause);
  }

  /** Puts a manager with the sizes and the storage of {@code old} in its place in each holder. */
  static MemledgerMemoryManager replace(
      MemoryManager old, SparkConf conf, MemoryStore store, List<Object> holders)
      throws ReflectiveOperationException {
    if (old.getClass() != UnifiedMemoryManager.class) {
      throw new IllegalStateException(
          "its memory manager is a " + old.getClass().getName() + ", not Spark's own");
    }
    requireEveryRequestOverridden();
    warnOfMissingOperators(conf);
    StockSizes sizes = StockSizes.of((UnifiedMemoryManager) old, conf);
    synchronized (old) {
      if (old.executionMemoryUsed() != 0) {
        throw new IllegalStateException("execution memory is already in use");
      }
      dev.memledger.MemoryManager ledger = sizes.newLedger();
      try {
        MemledgerMemoryManager manager = new MemledgerMemoryManager(sizes, ledger);
        carryOver(old.onHeapStorageMemoryUsed(), MemoryMode.ON_HEAP, ledger);
        carryOver(old.offHeapStorageMemoryUsed(), MemoryMode.OFF_HEAP, ledger);
        List<Runnable> changes = new ArrayList<>();
        changes.addAll(manager.poolReplacements(manager));
        changes.add(() -> manager.setMemoryStore(store));
        // The executor's metrics poller keeps the old manager.
        changes.addAll(manager.poolReplacements(sizes.stock()));
        for (Object holder : holders) {
          changes.addAll(replacements(holder, old, manager));
        }
        manager.start();
        changes.forEach(Runnable::run);
        LOG.info(
            "memledger now manages {} bytes on-heap and {} bytes off-heap, with {} sharing",
            manager.maxHeapMemory(),
            manager.maxOffHeapMemory(),
            sizes.isElastic() ? "elastic" : "Spark's");
        return manager;
      } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
        ledger.close();
        throw e;
      }
    }
  }

  private static void warnOfMissingOperators(SparkConf conf) {
    for (String missing : Operator.missingFrom(Utils.getContextOrSparkClassLoader(), conf)) {
      LOG.warn(
          "memledger cannot find {}. Its requests may fail as in stock Spark, or wait needlessly.",
          missing);
    }
  }

  /** A method that a later Spark adds or changes would otherwise go past the ledger unnoticed. */
  private static void requireEveryRequestOverridden() throws NoSuchMethodException {
    for (Method method : UnifiedMemoryManager.class.getMethods()) {
      boolean overridable = (method.getModifiers() & (Modifier.FINAL | Modifier.STATIC)) == 0;
      if (overridable && method.getName().matches("(acquire|release)\\w*")) {
        MemledgerMemoryManager.class.getDeclaredMethod(
            method.getName(), method.getParameterTypes());
      }
    }
  }

  private static void carryOver(long bytes, MemoryMode mode, dev.memledger.MemoryManager ledger) {
    if (!ledger.acquireStorageMemory(0, bytes, Modes.ofLedger(mode))) {
      throw new IllegalStateException("the " + bytes + " bytes in " + mode + " storage do not fit");
    }
  }

  private static List<Runnable> replacements(
      Object holder, MemoryManager old, MemoryManager manager) throws NoSuchFieldException {
    List<Runnable> changes = new ArrayList<>();
    List<SparkField<MemoryManager>> fields =
        SparkField.ofType(holder.getClass(), MemoryManager.class);
    for (SparkField<MemoryManager> field : fields) {
      if (field.get(holder) == old) {
        changes.add(() -> field.set(holder, manager));
      }
    }
    // Spark 3's block manager has no such field.
    boolean optional = holder instanceof BlockManager && fields.isEmpty();
    if (changes.isEmpty() && !optional) {
      throw new NoSuchFieldException(holder.getClass().getName() + " holds no memory manager");
    }
    return changes;
  }
}
