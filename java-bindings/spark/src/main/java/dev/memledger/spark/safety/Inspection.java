package dev.memledger.spark.safety;

import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.net.URI;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.util.AccumulatorV2;
import org.apache.spark.util.SerializableConfiguration;

/**
 * Looks at everything that a stage's tasks are given, and throws at the first unknown class.
 *
 * <p>Spark sends a task its RDDs and functions by Java serialization. So serializing them once
 * more, into nothing, meets every class that the task gets, however deeply a function of Spark's
 * has wrapped one of the job's. A lambda shows as the class in which it was written.
 */
final class Inspection extends ObjectOutputStream {
  /** What an object means for the inspection, by the class in Spark SQL that it extends. */
  private enum Role {
    /** An operator refers to its whole subtree, but what lies below these runs in other stages. */
    STAGE_BORDER(
        "execution.exchange.Exchange",
        "execution.exchange.ReusedExchangeExec",
        "execution.adaptive.QueryStageExec",
        "execution.BaseSubqueryExec"),
    GENERATED_CODE("catalyst.expressions.codegen.CodeAndComment"),
    OBSERVATION("execution.AggregatingAccumulator"),
    FILE_WRITE("execution.datasources.WriteJobDescription"),
    NONE;

    private final List<String> classes;

    Role(String... classes) {
      this.classes = List.of(classes);
    }

    boolean isPlayedBy(Class<?> type) {
      return classes.stream().anyMatch(name -> Scala.isA(type, "org.apache.spark.sql." + name));
    }
  }

  private static final ClassValue<Role> ROLES =
      new ClassValue<>() {
        @Override
        protected Role computeValue(Class<?> type) {
          return Stream.of(Role.values())
              .filter(role -> role.isPlayedBy(type))
              .findFirst()
              .orElse(Role.NONE);
        }
      };

  /** A file write names its committer only in its settings. A "direct" one commits nothing. */
  private static final List<String> COMMITTER_KEYS =
      List.of(
          "spark.sql.sources.outputCommitterClass",
          "mapreduce.outputcommitter.factory.class",
          "mapreduce.outputcommitter.factory.scheme.SCHEME",
          "mapreduce.outputcommitter.named.classname");

  private final Set<Long> accumulators = new HashSet<>();
  private int generatedClasses;
  private boolean observes;

  /** The object that {@link #inspect} was given. */
  private Object root;

  Inspection() throws IOException {
    super(OutputStream.nullOutputStream());
    enableReplaceObject(true);
  }

  /** Throws an {@link Obstacle} if {@code part} holds code that is not known. */
  void inspect(Object part) throws IOException {
    root = part;
    writeObject(part);
  }

  /** The ids of the accumulators met so far. An operator's metrics are among them if it runs. */
  Set<Long> accumulators() {
    return Set.copyOf(accumulators);
  }

  /** How many texts of generated code were met. What such a text calls is not seen here. */
  int generatedClasses() {
    return generatedClasses;
  }

  /** Whether a query's {@code observe} was met, whose figures the job reads. */
  boolean observes() {
    return observes;
  }

  @Override
  protected void annotateClass(Class<?> type) {
    if (!KnownCode.has(type)) {
      throw Obstacle.unknownCode(type.getName());
    }
  }

  @Override
  protected void annotateProxyClass(Class<?> type) {
    throw Obstacle.unknownCode(type.getName());
  }

  /** Answers null for what belongs to another stage, which leaves it out. */
  @Override
  protected Object replaceObject(Object met) {
    Role role = ROLES.get(met.getClass());
    if (role == Role.STAGE_BORDER || (met instanceof ShuffleDependency && met != root)) {
      return null;
    }
    if (met instanceof AccumulatorV2<?, ?> accumulator) {
      accumulators.add(accumulator.id());
    }
    switch (role) {
      case GENERATED_CODE -> generatedClasses++;
      case OBSERVATION -> observes = true;
      case FILE_WRITE -> checkCommitter(met);
      default -> {}
    }
    return met;
  }

  private static void checkCommitter(Object write) {
    Configuration settings =
        ((SerializableConfiguration) Scala.get(write, "serializableHadoopConf")).value();
    URI output = new Path((String) Scala.get(write, "path")).toUri();
    String scheme = (output.isAbsolute() ? output : FileSystem.getDefaultUri(settings)).getScheme();
    for (String key : COMMITTER_KEYS) {
      String committer = settings.getTrimmed(key.replace("SCHEME", scheme), "");
      if (!committer.isEmpty() && !KnownCode.hasLibraryClass(committer)) {
        throw Obstacle.unknownCode(committer);
      }
    }
  }
}
