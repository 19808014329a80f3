package dev.memledger.spark.safety;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.SparkContext;
import org.apache.spark.util.AccumulatorV2;
import scala.Tuple2;

/**
 * A running SQL query.
 *
 * <p>The first call of one of Scala's lazy values waits for its object's monitor, and Spark holds
 * an operator's while that operator's subquery or sampling job runs. That may be the very job that
 * is being judged, so this asks only for values that Spark has computed by then.
 */
final class Query {
  private static final String SQL = "org.apache.spark.sql.execution.";

  private static final List<String> COMMANDS =
      List.of(
          SQL + "command.DataWritingCommandExec",
          SQL + "command.ExecutedCommandExec",
          SQL + "datasources.v2.V2CommandExec");

  /** The nodes whose plan is not among their children, each with the way to that plan. */
  private static final Map<String, List<String>> HIDDEN_PLANS =
      Map.of(
          SQL + "adaptive.AdaptiveSparkPlanExec", List.of("executedPlan"),
          SQL + "adaptive.QueryStageExec", List.of("plan"),
          SQL + "columnar.InMemoryTableScanExec", List.of("relation", "cachedPlan"),
          SQL + "exchange.ReusedExchangeExec", List.of("child"),
          SQL + "ExecSubqueryExpression", List.of("plan"),
          SQL + "ReusedSubqueryExec", List.of("child"));

  private final Object execution;

  private Query(Object execution) {
    this.execution = execution;
  }

  /** Empty if no query with this id is running. */
  static Optional<Query> running(long executionId) throws ReflectiveOperationException {
    Object execution =
        Class.forName(SQL + "SQLExecution", true, SparkContext.class.getClassLoader())
            .getMethod("getQueryExecution", long.class)
            .invoke(null, executionId);
    return Optional.ofNullable(execution).map(Query::new);
  }

  /**
   * Returns the operators that run in a stage, which are those whose metrics are among its
   * accumulators. A command gives its metrics to a stage too, but runs on the driver.
   */
  List<Object> ownersOf(Set<Long> accumulators) {
    // Such as a listing of files, for which the plan may still be waiting.
    if (accumulators.isEmpty()) {
      return List.of();
    }
    return operators().stream()
        .filter(it -> metricIds(it).anyMatch(accumulators::contains))
        .filter(it -> COMMANDS.stream().noneMatch(command -> is(it, command)))
        .toList();
  }

  static boolean generatesCode(Object operator) {
    return is(operator, SQL + "WholeStageCodegenExec");
  }

  private static Stream<Long> metricIds(Object operator) {
    return Scala.list(operator, "metrics").stream()
        .map(named -> ((AccumulatorV2<?, ?>) ((Tuple2<?, ?>) named)._2()).id());
  }

  /** Walks through the expressions too, because the subqueries are in them. */
  private List<Object> operators() {
    List<Object> operators = new ArrayList<>();
    Set<Object> visited = Collections.newSetFromMap(new IdentityHashMap<>());
    Deque<Object> unvisited = new ArrayDeque<>(List.of(Scala.get(execution, "executedPlan")));
    while (!unvisited.isEmpty()) {
      Object node = unvisited.pop();
      if (visited.add(node)) {
        unvisited.addAll(Scala.list(node, "children"));
        hiddenPlan(node).ifPresent(unvisited::add);
        if (is(node, SQL + "SparkPlan")) {
          operators.add(node);
          unvisited.addAll(Scala.list(node, "expressions"));
        }
      }
    }
    return operators;
  }

  private static Optional<Object> hiddenPlan(Object node) {
    for (Map.Entry<String, List<String>> kind : HIDDEN_PLANS.entrySet()) {
      if (is(node, kind.getKey())) {
        Object found = node;
        for (String step : kind.getValue()) {
          found = Scala.get(found, step);
        }
        return Optional.of(found);
      }
    }
    return Optional.empty();
  }

  private static boolean is(Object node, String type) {
    return Scala.isA(node.getClass(), type);
  }
}
