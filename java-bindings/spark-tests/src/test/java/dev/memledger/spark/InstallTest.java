package dev.memledger.spark;

import static dev.memledger.spark.Sparks.MIB;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.FileNotFoundException;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.logging.log4j.Level;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.UnifiedMemoryManager;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.util.ChildFirstURLClassLoader;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class InstallTest {
  private static final String NO_LIBRARY = "the test hides the library";

  private static final class Holder {
    private final MemoryManager manager;

    Holder(MemoryManager manager) {
      this.manager = manager;
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "spark.memory.offHeap.enabled=false",
        "spark.memory.storageFraction=0.3337",
        "spark.memory.storageFraction=${spark.memory.fraction}",
        "spark.memory.fraction=0.7771",
        "spark.buffer.pageSize=300k",
        "spark.memory.useLegacyMode=true"
      })
  void sizesAreThoseOfStockSpark(String setting) throws Exception {
    SparkConf conf = Sparks.stock().set(setting.split("=")[0], setting.split("=")[1]);
    MemoryManager stock = UnifiedMemoryManager.apply(conf, 3);
    List<Object> expected = sizes(stock);
    long region = stock.onHeapStorageMemoryPool().poolSize();

    MemledgerMemoryManager manager = Installer.replace(stock, conf, null, List.of());

    assertEquals(expected, sizes(manager));
    assertEquals(region, manager.ledger().metrics().onHeap().storage().size());
    manager.shutdown();
  }

  @Test
  void storageInUseIsCarriedOverAndTheOldManagerShowsTheLedger() throws Exception {
    MemoryManager stock = UnifiedMemoryManager.apply(Sparks.stock(), 2);
    stock.acquireStorageMemory(new RDDBlockId(1, 1), 30 * MIB, MemoryMode.ON_HEAP);
    Holder holder = new Holder(stock);

    MemledgerMemoryManager manager =
        Installer.replace(stock, Sparks.stock(), null, List.of(holder));
    manager.acquireExecutionMemory(100, 7, MemoryMode.OFF_HEAP);

    assertSame(manager, holder.manager);
    assertEquals(30 * MIB, manager.onHeapStorageMemoryUsed());
    assertEquals(30 * MIB, manager.onHeapStorageMemoryPool().poolSize());
    assertThrows(
        IllegalStateException.class, () -> stock.acquireExecutionMemory(1, 7, MemoryMode.ON_HEAP));
    assertEquals(100, stock.offHeapExecutionMemoryUsed());
    manager.releaseAllStorageMemory();
    assertEquals(0, stock.storageMemoryUsed());
    manager.shutdown();
  }

  @Test
  void anUnexpectedHolderChangesNothing() {
    MemoryManager stock = UnifiedMemoryManager.apply(Sparks.stock(), 2);
    Holder holder = new Holder(stock);

    assertThrows(
        NoSuchFieldException.class,
        () -> Installer.replace(stock, Sparks.stock(), null, List.of(holder, new Object())));

    assertSame(stock, holder.manager);
    assertEquals(100, stock.acquireExecutionMemory(100, 7, MemoryMode.ON_HEAP));
    assertEquals(100, stock.executionMemoryUsed());
  }

  @Test
  void anotherPluginsManagerIsNotReplaced() {
    MemoryManager other = new UnifiedMemoryManager(Sparks.stock(), 1000, 500, 2) {};

    Exception failure =
        assertThrows(
            IllegalStateException.class,
            () -> Installer.replace(other, Sparks.stock(), null, List.of()));

    assertTrue(failure.getMessage().contains(other.getClass().getName()), failure.getMessage());
  }

  @Test
  void aLibraryThatCannotLoadFailsStartUpWithTheVersionAndTheCause() throws Exception {
    withoutTheLibrary(
        () -> {
          String message = startUpFailure(Sparks.withPlugin());

          String version = org.apache.spark.package$.MODULE$.SPARK_VERSION();
          assertTrue(
              message.startsWith("memledger cannot be installed in Spark " + version), message);
          assertTrue(message.contains(NO_LIBRARY), message);
        });
  }

  @Test
  void anOptionalPluginThatCannotLoadWarnsAndLeavesSparksManager() throws Exception {
    SparkConf conf = Sparks.withPlugin().set("spark.memledger.optional", "true");
    withoutTheLibrary(
        () -> {
          try (PluginLog log = new PluginLog(Level.WARN);
              JavaSparkContext spark = new JavaSparkContext(conf)) {
            assertEquals(2, spark.parallelize(List.of(1, 2)).cache().count());
            assertEquals(UnifiedMemoryManager.class, spark.env().memoryManager().getClass());
            assertTrue(log.text().contains(NO_LIBRARY), log.text());
          }
        });
  }

  @ParameterizedTest
  @CsvSource({
    "spark.memledger.spilWaitTimeout, 1s, spark.memledger.spillWaitTimeout",
    "spark.memledger.spillWaitTimeout, soon, soon",
    "spark.memledger.restarts, always, 'safe, none or all'",
    "spark.memledger.sharing, ${spark.app.name}, \"test\""
  })
  void aBadSettingFailsStartUpEvenIfThePluginIsOptional(String key, String value, String named) {
    String message =
        startUpFailure(Sparks.withPlugin().set("spark.memledger.optional", "true").set(key, value));

    assertTrue(message.contains(key) && message.contains(named), message);
  }

  /** Asks for the handle as it starts, and notes the answers. */
  public static final class OtherPlugin implements SparkPlugin {
    static volatile Object onDriver;
    static volatile long onExecutor;

    @Override
    public DriverPlugin driverPlugin() {
      return new DriverPlugin() {
        @Override
        public Map<String, String> init(SparkContext spark, PluginContext context) {
          try {
            onDriver = MemledgerPlugin.handle();
          } catch (IllegalStateException e) {
            onDriver = e.getMessage();
          }
          return Map.of();
        }
      };
    }

    @Override
    public ExecutorPlugin executorPlugin() {
      return new ExecutorPlugin() {
        @Override
        public void init(PluginContext context, Map<String, String> extraConf) {
          onExecutor = MemledgerPlugin.handle();
        }
      };
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"%1$s,%2$s", "%2$s, %1$s"})
  void anotherPluginGetsTheHandleAsItStartsOrIsToldWhenItWill(String order) {
    String plugins = order.formatted(OtherPlugin.class.getName(), MemledgerPlugin.class.getName());
    try (JavaSparkContext spark =
        new JavaSparkContext(Sparks.stock().set("spark.plugins", plugins))) {
      assertEquals(MemledgerPlugin.handle(), OtherPlugin.onExecutor);
      if (spark.version().startsWith("3")) {
        assertEquals(MemledgerPlugin.handle(), OtherPlugin.onDriver);
      } else {
        assertTrue(OtherPlugin.onDriver.toString().endsWith("in registerMetrics or later"));
      }
    }
  }

  private static String startUpFailure(SparkConf conf) {
    return assertThrows(IllegalStateException.class, () -> new JavaSparkContext(conf)).getMessage();
  }

  /** This process has the library already, so a second copy of the jar is made to fail. */
  private static void withoutTheLibrary(Runnable body) throws Exception {
    ClassLoader loader = Thread.currentThread().getContextClassLoader();
    try (URLClassLoader fresh =
        new ChildFirstURLClassLoader(pluginJar(), loader) {
          @Override
          public Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (name.equals("dev.memledger.NativeLibrary")) {
              throw new UnsatisfiedLinkError(NO_LIBRARY);
            }
            return super.loadClass(name, resolve);
          }
        }) {
      Thread.currentThread().setContextClassLoader(fresh);
      body.run();
    } finally {
      Thread.currentThread().setContextClassLoader(loader);
    }
  }

  @Test
  void aSecondCopyOfTheJarFindsTheSameLedger() throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext(Sparks.withPlugin());
        URLClassLoader fresh =
            new ChildFirstURLClassLoader(pluginJar(), InstallTest.class.getClassLoader())) {
      Class<? extends SparkPlugin> copy =
          fresh.loadClass(MemledgerPlugin.class.getName()).asSubclass(SparkPlugin.class);
      long handle = MemledgerPlugin.handle();

      copy.getConstructor().newInstance().driverPlugin().init(spark.sc(), null);

      assertNotEquals(MemledgerPlugin.class, copy);
      assertEquals(handle, copy.getMethod("handle").invoke(null));
    }
  }

  @Test
  void withoutThePluginTheHandleSaysWhatToSet() {
    try (JavaSparkContext spark = new JavaSparkContext(Sparks.stock())) {
      assertFalse(Installer.isLedger(spark.env().memoryManager()));
      Exception failure = assertThrows(IllegalStateException.class, MemledgerPlugin::handle);
      assertTrue(failure.getMessage().contains("spark.plugins"), failure.getMessage());
    }
  }

  @Test
  void aStoppedContextLeavesNothingAndTheNextGetsItsOwnLedger() {
    long firstHandle;
    WeakReference<Object> first;
    try (JavaSparkContext spark = new JavaSparkContext(Sparks.withPlugin())) {
      Engine.load(System.getProperty("test.engine"));
      assertEquals(2, spark.parallelize(List.of(1, 2)).cache().count());
      firstHandle = MemledgerPlugin.handle();
      first = new WeakReference<>(MemledgerPlugin.ledger());
    }
    assertThrows(IllegalStateException.class, MemledgerPlugin::handle);
    assertThrows(IllegalStateException.class, () -> Engine.acquire(firstHandle, 1, 1));
    awaitTheWatchersEnd();

    try (JavaSparkContext spark = new JavaSparkContext(Sparks.withPlugin())) {
      assertEquals(0, SparkEnv.get().memoryManager().storageMemoryUsed());
      long secondHandle = Sparks.inTask(spark, task -> MemledgerPlugin.handle());
      assertNotEquals(firstHandle, secondHandle);
      Sparks.await(
          "the first ledger's collection",
          () -> {
            System.gc();
            return first.refersTo(null);
          });
    }
  }

  private static URL[] pluginJar() throws Exception {
    return new URL[] {Path.of(System.getProperty("test.pluginJar")).toUri().toURL()};
  }

  private static List<Object> sizes(MemoryManager manager) {
    return List.of(
        manager.maxOnHeapStorageMemory(),
        manager.maxOffHeapStorageMemory(),
        manager.offHeapStorageMemory(),
        manager.pageSizeBytes(),
        manager.tungstenMemoryMode());
  }

  @Test
  void aContextThatFailsToStartLeavesNoLedgerRunning() {
    var conf =
        Sparks.withPlugin()
            .set("spark.eventLog.enabled", "true")
            .set("spark.eventLog.dir", "target/no-such-directory");
    assertThrows(FileNotFoundException.class, () -> new JavaSparkContext(conf));
    awaitTheWatchersEnd();
  }

  private static void awaitTheWatchersEnd() {
    Sparks.await(
        "the watcher's end",
        () ->
            Thread.getAllStackTraces().keySet().stream()
                .noneMatch(thread -> thread.getName().startsWith("memledger")));
  }
}
