package dev.memledger.spark;

import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcTimeout;
import org.apache.spark.scheduler.AskPermissionToCommitOutput;
import org.apache.spark.scheduler.OutputCommitCoordinator;
import scala.Option;
import scala.concurrent.Future;
import scala.reflect.ClassTag;

/**
 * Hears when a task begins to commit. Spark announces that nowhere, but the task must first ask the
 * driver's commit coordinator, so this stands in for the way there.
 */
@SuppressWarnings("serial") // Spark never sends this reference anywhere.
final class CommitGate extends RpcEndpointRef {
  private final RpcEndpointRef driver;
  private final Runnable beforeCommit;

  private CommitGate(SparkEnv env, RpcEndpointRef driver, Runnable beforeCommit) {
    super(env.conf());
    this.driver = driver;
    this.beforeCommit = beforeCommit;
  }

  /** {@code beforeCommit} runs on the committing thread, and forbids the commit by throwing. */
  static void install(SparkEnv env, Runnable beforeCommit) {
    OutputCommitCoordinator coordinator = env.outputCommitCoordinator();
    CommitGate gate = new CommitGate(env, coordinator.coordinatorRef().get(), beforeCommit);
    coordinator.coordinatorRef_$eq(Option.apply(gate));
  }

  @Override
  public <T> Future<T> ask(Object message, RpcTimeout timeout, ClassTag<T> answerType) {
    if (message instanceof AskPermissionToCommitOutput) {
      beforeCommit.run();
    }
    return driver.ask(message, timeout, answerType);
  }

  @Override
  public void send(Object message) {
    driver.send(message);
  }

  @Override
  public RpcAddress address() {
    return driver.address();
  }

  @Override
  public String name() {
    return driver.name();
  }
}
