package dev.memledger.spark.operators;

import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.util.VersionUtils;

/**
 * The memory consumers of Spark 3.4 to 4.3 and of its engines, with every name by which the plugin
 * recognises them. They are names because some of the classes are private, and others belong to
 * Spark SQL, to later versions or to other projects.
 */
public enum Operator {
  /** Sorts, and holds the rows of windows and merge joins. */
  SQL_SORTER(
      "org.apache.spark.util.collection.unsafe.sort.UnsafeExternalSorter",
      "sort",
      Spills.FOR_ANY_THREAD,
      Places.SQL_SORTER_GROWS,
      Places.ROW_BUFFER_GROWS),
  /** Writes a serialized shuffle. */
  SHUFFLE_SORTER(
      "org.apache.spark.shuffle.sort.ShuffleExternalSorter",
      "shuffle write",
      Spills.FOR_ITS_OWN_THREAD,
      Places.SHUFFLE_SORTER_GROWS),
  /** The table of a hash aggregation, or of a hash join on any but an integer key. */
  BYTES_MAP(
      "org.apache.spark.unsafe.map.BytesToBytesMap",
      "hash table",
      Spills.FOR_ANY_THREAD,
      Places.AGGREGATION,
      Places.JOIN),
  /** The table of a hash join on an integer key. */
  LONG_MAP(
      "org.apache.spark.sql.execution.joins.LongToUnsafeRowMap",
      "hash join",
      Spills.NEVER,
      Places.LONG_MAP_OPTIMIZES),
  /** The small first level of a hash aggregation. */
  AGGREGATION_BATCH(
      "org.apache.spark.sql.catalyst.expressions.RowBasedKeyValueBatch",
      "hash aggregation",
      Spills.FOR_ITS_OWN_THREAD),
  /** The cache of a window's segment tree, from Spark 4.2. */
  WINDOW_CACHE(
      "org.apache.spark.sql.execution.window.WindowSegmentTree$SegTreeSpiller",
      "window",
      Spills.FOR_ITS_OWN_THREAD),
  /** The rows that wait for a Python UDF's results. */
  PYTHON_QUEUE(
      "org.apache.spark.sql.execution.python.HybridRowQueue",
      "Python input queue",
      Spills.FOR_ITS_OWN_THREAD),
  /** Sorts an RDD, or writes its shuffle. */
  RDD_SORTER(
      "org.apache.spark.util.collection.ExternalSorter",
      "RDD shuffle",
      Spills.BETWEEN_ROWS,
      Places.RDD_COLLECTIONS),
  /** Aggregates or joins RDDs. */
  RDD_MAP(
      "org.apache.spark.util.collection.ExternalAppendOnlyMap",
      "RDD aggregation",
      Spills.BETWEEN_ROWS,
      Places.RDD_COLLECTIONS),
  /** All of a Comet plan's operators. */
  COMET(
      "org.apache.spark.CometTaskMemoryManager$NativeMemoryConsumer",
      "Comet operators",
      Spills.FOR_ITS_OWN_THREAD),
  /** Comet's shuffle in the JVM. */
  COMET_SHUFFLE(
      "org.apache.spark.shuffle.comet.CometUnifiedShuffleMemoryAllocator",
      "Comet shuffle write",
      Spills.FOR_ITS_OWN_THREAD),
  /** All of a Gluten task's operators. */
  GLUTEN(
      "org.apache.gluten.memory.memtarget.spark.TreeMemoryConsumer",
      "Gluten operators",
      Spills.FOR_ITS_OWN_THREAD);

  /** When a consumer may be asked to spill. Asked halfway through an update, it would lose it. */
  enum Spills {
    NEVER,
    /** It locks against its reader. */
    FOR_ANY_THREAD,
    FOR_ITS_OWN_THREAD,
    /** The same, but not from inside the job's merge or comparison function. */
    BETWEEN_ROWS
  }

  /** Where on the stack an operator's request may come from. */
  static final class Places {
    static final Place SQL_SORTER_GROWS =
        new Place(
            "org.apache.spark.util.collection.unsafe.sort.UnsafeExternalSorter",
            "growPointerArrayIfNecessary");
    static final Place ROW_BUFFER_GROWS =
        new Place("org.apache.spark.sql.execution.ExternalAppendOnlyUnsafeRowArray", "add");
    static final Place SHUFFLE_SORTER_GROWS =
        new Place(
            "org.apache.spark.shuffle.sort.ShuffleExternalSorter", "growPointerArrayIfNecessary");
    static final Place AGGREGATION =
        Place.inClass("org.apache.spark.sql.execution.UnsafeFixedWidthAggregationMap");
    static final Place JOIN =
        Place.inClass("org.apache.spark.sql.execution.joins.UnsafeHashedRelation$");
    static final Place LONG_MAP_OPTIMIZES =
        new Place("org.apache.spark.sql.execution.joins.LongToUnsafeRowMap", "optimize");

    /** These call the job's code halfway through their own work. */
    static final Place[] RDD_COLLECTIONS = {
      Place.inClass("org.apache.spark.util.collection.AppendOnlyMap"),
      Place.inClass("org.apache.spark.util.collection.PartitionedPairBuffer"),
      Place.inClass("org.apache.spark.util.collection.Spillable")
    };

    private Places() {}
  }

  /** The private fields by which a loan is recalled. */
  static final class Fields {
    /** Each is null until the result is read, and is then the lock that its reader takes. */
    static final Member SQL_SORTER_READER = new Member(SQL_SORTER.className, "readingIterator");

    static final Member BYTES_MAP_READER = new Member(BYTES_MAP.className, "destructiveIterator");
    static final Member BYTES_MAP_FILES = new Member(BYTES_MAP.className, "spillWriters");

    private Fields() {}
  }

  private static final ClassValue<Optional<Operator>> BY_CLASS =
      new ClassValue<>() {
        @Override
        protected Optional<Operator> computeValue(Class<?> type) {
          return Stream.of(values())
              .filter(operator -> operator.className.equals(type.getName()))
              .findFirst()
              .or(() -> Optional.ofNullable(type.getSuperclass()).flatMap(this::get));
        }
      };

  final String className;

  /** In the words of a user who reads a query plan. */
  final String title;

  final Spills spills;
  final List<Place> places;

  Operator(String className, String title, Spills spills, Place... places) {
    this.className = className;
    this.title = title;
    this.spills = spills;
    this.places = List.of(places);
  }

  /** Empty for a consumer that is not in the table. */
  static Optional<Operator> of(MemoryConsumer consumer) {
    return BY_CLASS.get(consumer.getClass());
  }

  /**
   * Returns a line for each name in the table that {@code loader} should have and does not. A
   * vendor's Spark may have renamed it, and the operator would then lose its required grants, or
   * keep its loans.
   */
  public static List<String> missingFrom(ClassLoader loader, SparkConf conf) {
    Stream<Operator> expected = Stream.of(values()).filter(operator -> operator.isExpected(conf));
    return Stream.concat(
            expected.flatMap(operator -> operator.missingNames(loader)),
            PageRequest.missing().stream())
        .toList();
  }

  private Stream<String> missingNames(ClassLoader loader) {
    return Stream.concat(
            Stream.concat(Stream.of(Place.inClass(className)), places.stream())
                .filter(place -> !place.existsIn(loader)),
            fields().stream().filter(field -> !field.existsIn(loader)))
        .map(name -> name + " (" + title + ")");
  }

  private List<Member> fields() {
    return switch (this) {
      case SQL_SORTER -> List.of(Fields.SQL_SORTER_READER);
      case BYTES_MAP -> List.of(Fields.BYTES_MAP_READER, Fields.BYTES_MAP_FILES);
      default -> List.of();
    };
  }

  private boolean isExpected(SparkConf conf) {
    String plugins = conf.get("spark.plugins", "");
    String version = org.apache.spark.package$.MODULE$.SPARK_VERSION();
    return switch (this) {
      case COMET, COMET_SHUFFLE -> plugins.contains("CometPlugin");
      case GLUTEN -> plugins.contains("GlutenPlugin");
      case WINDOW_CACHE ->
          100 * VersionUtils.majorVersion(version) + VersionUtils.minorVersion(version) >= 402;
      default -> true;
    };
  }
}
