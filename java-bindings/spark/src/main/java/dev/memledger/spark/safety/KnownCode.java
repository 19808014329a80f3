package dev.memledger.spark.safety;

import java.lang.reflect.Modifier;
import java.security.CodeSource;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.spark.SparkContext;

/**
 * The code whose only effects are its rows, and writes that take effect through a commit. Whatever
 * is not listed here may write anywhere, so a task that runs it is not run twice.
 */
final class KnownCode {
  private static final String SPARK = "org.apache.spark.";
  private static final String OPERATOR = SPARK + "sql.execution.SparkPlan";

  /** Other projects, with all their subpackages. */
  private static final List<String> LIBRARIES =
      words(
          """
          scala.
          com.fasterxml.jackson. com.ibm.icu. com.univocity. org.apache.avro.
          org.apache.commons.lang3. org.apache.datasketches. org.apache.orc. org.apache.parquet.
          org.apache.hadoop.fs. org.apache.spark.sql.avro. org.apache.spark.sql.v2.avro.

          org.apache.hadoop.mapreduce.lib.output. org.apache.spark.internal.io.cloud.
          org.apache.iceberg. org.apache.spark.sql.delta.

          org.apache.arrow. org.apache.comet. org.apache.spark.sql.comet.
          org.apache.spark.sql.connect.execution.
          """);

  /**
   * Spark's packages besides its root, with subpackages only where the name ends in a dot. So
   * Python, R, JDBC, streaming and RDD jobs are left out, and so is a package that a later Spark
   * adds.
   */
  private static final List<String> SPARKS_PACKAGES =
      words(
          """
          broadcast internal.config memory resource serializer shuffle. storage types.variant
          unsafe. util util.collection util.random util.sketch

          sql sql.catalyst. sql.classic sql.columnar sql.connector. sql.internal. sql.sources
          sql.types. sql.util sql.vectorized

          sql.execution sql.execution.adaptive sql.execution.aggregate sql.execution.arrow
          sql.execution.columnar sql.execution.exchange sql.execution.joins sql.execution.metric
          sql.execution.stat sql.execution.vectorized sql.execution.window

          sql.execution.datasources sql.execution.datasources.binaryfile
          sql.execution.datasources.csv sql.execution.datasources.json
          sql.execution.datasources.noop sql.execution.datasources.orc
          sql.execution.datasources.parquet sql.execution.datasources.text
          sql.execution.datasources.xml

          sql.execution.datasources.v2 sql.execution.datasources.v2.csv
          sql.execution.datasources.v2.json sql.execution.datasources.v2.orc
          sql.execution.datasources.v2.parquet sql.execution.datasources.v2.text
          """);

  /** Single classes from Spark's other packages, each with the functions that it defines. */
  private static final Set<String> SPARKS_CLASSES =
      Set.copyOf(
          words(
              """
              internal.io.FileCommitProtocol internal.io.HadoopMapReduceCommitProtocol

              rdd.RDD rdd.DeterministicLevel rdd.CoalescedRDD rdd.EmptyRDD rdd.MapPartitionsRDD
              rdd.MapPartitionsWithEvaluatorRDD rdd.ParallelCollectionRDD rdd.CartesianRDD
              rdd.PartitionPruningRDD rdd.PruneDependency rdd.PartitionwiseSampledRDD
              rdd.PairRDDFunctions rdd.ShuffledRDD
              rdd.UnionRDD rdd.PartitionerAwareUnionRDDBase
              rdd.SQLPartitioningAwareUnionRDD rdd.SortedMergeCoalescedRDD
              rdd.ZippedPartitionsBaseRDD rdd.ZippedPartitionsRDD2
              rdd.ZippedPartitionsWithEvaluatorRDD rdd.CheckpointRDD rdd.CheckpointState
              rdd.RDDCheckpointData rdd.LocalCheckpointRDD rdd.LocalRDDCheckpointData
              rdd.ReliableCheckpointRDD rdd.ReliableRDDCheckpointData
              """));

  /**
   * Spark's operators are named one by one, since those that run scripts and R live beside them.
   */
  private static final Set<String> SPARKS_OPERATORS =
      Set.copyOf(
          words(
              """
              BatchScanExec CommandResultExec EmptyRelationExec FileSourceScanExec
              InMemoryTableScanExec LocalTableScanExec OneRowRelationExec RangeExec RDDScanExec
              RowDataSourceScanExec AQEShuffleReadExec TableCacheQueryStageExec

              BinByExec CoalesceExec CollectLimitExec CollectMetricsExec CollectTailExec ExpandExec
              FilterExec GenerateExec GlobalLimitExec GroupPartitionsExec LocalLimitExec ProjectExec
              SampleExec SortExec TakeOrderedAndProjectExec UnionExec

              HashAggregateExec MergingSessionsExec ObjectHashAggregateExec SortAggregateExec
              UpdatingSessionsExec WindowExec WindowGroupLimitExec

              BroadcastHashJoinExec BroadcastNestedLoopJoinExec CartesianProductExec
              ShuffledHashJoinExec SortMergeAsOfJoinExec SortMergeJoinExec

              AdaptiveSparkPlanExec ColumnarToRowExec InputAdapter RowToColumnarExec
              WholeStageCodegenExec MergeRowsExec WriteFilesExec
              """));

  /**
   * This expression of Spark's calls a method that the job names. A UDF needs no such entry: it
   * holds its function, which is unknown unless Spark or a table format has made the UDF itself.
   */
  private static final String REFLECT = SPARK + "sql.catalyst.expressions.CallMethodViaReflection";

  /** Other projects put classes in Spark's packages, so a class must also come from these jars. */
  private static final Set<CodeSource> SPARKS_JARS =
      words(
              """
              SparkContext memory.MemoryMode storage.StorageLevel
              internal.config.ConfigEntry unsafe.types.UTF8String
              util.sketch.BloomFilter types.variant.Variant sql.types.DataType
              sql.catalyst.InternalRow sql.execution.SparkPlan
              """)
          .stream()
          .flatMap(name -> jarOf(SPARK + name).stream())
          .collect(Collectors.toSet());

  private static final ClassValue<Boolean> KNOWN =
      new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          return type.isArray() ? get(type.getComponentType()) : isListed(type);
        }
      };

  private KnownCode() {}

  static boolean has(Class<?> type) {
    return KNOWN.get(type);
  }

  /** For a class that a setting names, and that only the executors load. */
  static boolean hasLibraryClass(String name) {
    return LIBRARIES.stream().anyMatch(name::startsWith);
  }

  private static boolean isListed(Class<?> type) {
    ClassLoader loader = type.getClassLoader();
    if (loader == null || loader == ClassLoader.getPlatformClassLoader()) {
      return true;
    }
    return !Scala.isA(type, REFLECT) && (hasLibraryClass(type.getName()) || isListedOfSpark(type));
  }

  private static boolean isListedOfSpark(Class<?> type) {
    if (!type.getName().startsWith(SPARK)
        || !SPARKS_JARS.contains(type.getProtectionDomain().getCodeSource())) {
      return false;
    }
    if (Scala.isA(type, OPERATOR) && !Modifier.isAbstract(type.getModifiers())) {
      return SPARKS_OPERATORS.contains(type.getSimpleName());
    }
    String outermost = type.getName().substring(SPARK.length()).split("\\$")[0];
    String itsPackage = outermost.substring(0, Math.max(0, outermost.lastIndexOf('.')));
    return itsPackage.isEmpty()
        || SPARKS_CLASSES.contains(outermost)
        || SPARKS_PACKAGES.stream()
            .anyMatch(it -> it.endsWith(".") ? outermost.startsWith(it) : itsPackage.equals(it));
  }

  /** Empty if this Spark has no such class. */
  private static Optional<CodeSource> jarOf(String name) {
    try {
      Class<?> type = Class.forName(name, false, SparkContext.class.getClassLoader());
      return Optional.ofNullable(type.getProtectionDomain().getCodeSource());
    } catch (ClassNotFoundException e) {
      return Optional.empty();
    }
  }

  private static List<String> words(String text) {
    return List.of(text.trim().split("\\s+"));
  }
}
