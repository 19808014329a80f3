package dev.memledger.spark.safety;

import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.SparkContext;
import org.apache.spark.util.AccumulatorV2;
import scala.Tuple2;

/**
 * The operators of a running SQL query, with those of its subqueries and cached tables.
 *
 * <p>It calls only what Spark's UI has already called. The first call of a lazy value would wait
 * for its operator's monitor, which may be held until the very stage that is being judged has
 * ended.
 */
final class Query {
  private static final String SQL = "org.apache.spark.sql.execution.";
  private static final List<String> COMMANDS =
      List.of(
          "command.DataWritingCommandExec",
          "command.ExecutedCommandExec",
          "datasources.v2.V2CommandExec");

  private final Set<Object> operators = Collections.newSetFromMap(new IdentityHashMap<>());

  private Query(Object plan) {
    Deque<Object> unvisited = new ArrayDeque<>(List.of(plan));
    while (!unvisited.isEmpty()) {
      Object operator = unvisited.pop();
      if (operators.add(operator)) {
        unvisited.addAll(inputs(operator));
        unvisited.addAll(Scala.list(Scala.get(operator, "subqueries")));
      }
    }
  }

  /** Empty if no query with this id is running. */
  static Optional<Query> running(long executionId) throws ReflectiveOperationException {
    Object execution =
        Class.forName(SQL + "SQLExecution", true, SparkContext.class.getClassLoader())
            .getMethod("getQueryExecution", long.class)
            .invoke(null, executionId);
    return Optional.ofNullable(execution).map(it -> new Query(Scala.get(it, "executedPlan")));
  }

  /**
   * Returns the operators that run in a stage, which are those whose metrics are among its
   * accumulators. A command gives its metrics to a stage too, but runs on the driver.
   */
  List<Object> ownersOf(Set<Long> accumulators) {
    return operators.stream()
        .filter(it -> metricIds(it).anyMatch(accumulators::contains))
        .filter(it -> COMMANDS.stream().noneMatch(command -> is(it, command)))
        .toList();
  }

  private static Stream<Long> metricIds(Object operator) {
    return Scala.list(Scala.get(operator, "metrics")).stream()
        .map(named -> ((AccumulatorV2<?, ?>) ((Tuple2<?, ?>) named)._2()).id());
  }

  static boolean generatesCode(Object operator) {
    return is(operator, "WholeStageCodegenExec");
  }

  /** Some operators pose as leaves, to hide a finished plan from Spark's rules. */
  private static List<Object> inputs(Object operator) {
    if (is(operator, "adaptive.AdaptiveSparkPlanExec")) {
      return List.of(Scala.get(operator, "executedPlan"));
    }
    if (is(operator, "adaptive.QueryStageExec")) {
      return List.of(Scala.get(operator, "plan"));
    }
    if (is(operator, "exchange.ReusedExchangeExec") || is(operator, "ReusedSubqueryExec")) {
      return List.of(Scala.get(operator, "child"));
    }
    if (is(operator, "columnar.InMemoryTableScanExec")) {
      return List.of(Scala.get(Scala.get(operator, "relation"), "cachedPlan"));
    }
    return Scala.list(Scala.get(operator, "children"));
  }

  private static boolean is(Object operator, String type) {
    return Scala.isA(operator.getClass(), SQL + type);
  }
}
