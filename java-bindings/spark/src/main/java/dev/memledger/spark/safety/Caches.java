package dev.memledger.spark.safety;

import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.spark.NarrowDependency;
import org.apache.spark.rdd.RDD;

/**
 * A cached or checkpointed partition outlives the attempt that made it, and the next one reads it
 * back. It must therefore be whole, and must not have counted anything on the way, because Spark
 * drops a killed attempt's accumulators.
 */
final class Caches {
  private Caches() {}

  /** Throws an {@link Obstacle} if the stage that ends in {@code last} may fill such a cache. */
  static void check(RDD<?> last) throws IOException {
    Inspection inspection = new Inspection();
    Set<Integer> visited = new HashSet<>();
    Deque<RDD<?>> unvisited = new ArrayDeque<>(List.of(last));
    while (!unvisited.isEmpty()) {
      RDD<?> rdd = unvisited.pop();
      if (!visited.add(rdd.id()) || isFull(rdd)) {
        continue;
      }
      if (rdd.getStorageLevel().isValid() || rdd.checkpointData().isDefined()) {
        inspect(rdd, inspection);
      }
      for (Object dependency : Scala.list(rdd, "dependencies")) {
        if (dependency instanceof NarrowDependency<?> inSameStage) {
          unvisited.add(inSameStage.rdd());
        }
      }
    }
  }

  private static void inspect(RDD<?> rdd, Inspection inspection) throws IOException {
    try {
      inspection.inspect(rdd);
    } catch (Obstacle obstacle) {
      throw new Obstacle("it fills a cache or a checkpoint, and " + obstacle.getMessage());
    }
    if (inspection.observes()) {
      throw new Obstacle("it fills a cache or a checkpoint with rows that the query observes");
    }
  }

  private static boolean isFull(RDD<?> rdd) {
    if (!rdd.getStorageLevel().isValid()) {
      return rdd.isCheckpointed();
    }
    Object copies = Scala.call(rdd.context().dagScheduler(), "getCacheLocs", RDD.class, rdd);
    return Scala.elements(copies).stream().noneMatch(places -> Scala.elements(places).isEmpty());
  }
}
