package dev.memledger.spark;

import dev.memledger.spark.report.DriverReporter;
import dev.memledger.spark.safety.SessionHook;
import dev.memledger.spark.safety.StageAttempt;
import dev.memledger.spark.safety.StageJudge;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;

/** The plugin's half on the driver. */
final class OnDriver implements DriverPlugin {
  private final ExecutorService judges =
      Executors.newCachedThreadPool(Daemons.named("memledger-judge"));

  private SparkContext spark;
  private SparkEnv env;
  private FailedExecutors failedExecutors;
  private StageJudge judge;

  /** Null if the plugin is optional and the library cannot load. */
  private volatile DriverReporter reporter;

  @Override
  public Map<String, String> init(SparkContext spark, PluginContext context) {
    this.spark = spark;
    env = spark.env();
    failedExecutors = new FailedExecutors(spark);
    judge = new StageJudge(spark, Installer.restartSetting(env.conf()), judges);
    SessionHook.register(env.conf());
    // Spark 4 creates its manager after this call, and refuses to find one set.
    Runnable firstStep =
        env.memoryManager() == null ? Installer::requireLibrary : () -> Installer.install(env);
    if (Installer.succeedsOrIsOptional(firstStep, env.conf())) {
      reporter = new DriverReporter(spark);
    }
    return Map.of();
  }

  @Override
  public void registerMetrics(String appId, PluginContext context) {
    if (reporter != null
        && Installer.succeedsOrIsOptional(() -> Installer.install(env), env.conf())) {
      ((ExecutorPlugin) env.memoryManager()).init(context, Map.of());
      reporter.start(appId);
    }
  }

  /** This works without a ledger on the driver, since the executors may have theirs. */
  @Override
  public Object receive(Object message) {
    if (message instanceof String[] words) {
      switch (DriverRequest.valueOf(words[0])) {
        case INSTALLED -> failedExecutors.succeeded();
        case NOT_INSTALLED -> failedExecutors.failed(words[1]);
        case RESTART_TASK ->
            spark.killTaskAttempt(
                Long.parseLong(words[1]), Boolean.parseBoolean(words[2]), Restarts.REASON);
        case JUDGE_STAGE -> {
          StageAttempt attempt = StageAttempt.parse(Arrays.copyOfRange(words, 1, words.length));
          return judge.obstacle(attempt).orElse("");
        }
      }
    } else if (reporter != null) {
      reporter.receive(message);
    }
    return null;
  }

  /** If Spark failed to start, the executor's half may be the one that installed the ledger. */
  @Override
  public void shutdown() {
    judges.shutdown();
    if (env != null && Installer.isLedger(env.memoryManager())) {
      ((ExecutorPlugin) env.memoryManager()).shutdown();
    }
    if (reporter != null) {
      reporter.close();
    }
  }
}
