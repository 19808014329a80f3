package dev.memledger.spark.safety;

import java.util.Objects;
import org.apache.spark.SparkConf;
import scala.Function1;
import scala.runtime.AbstractFunction1;
import scala.runtime.BoxedUnit;

/**
 * A SQL extension that lets a job's local property override the application's {@link
 * RestartSetting}.
 *
 * <p>A session starts with a copy of the application's settings, and Spark SQL writes all of a
 * session's settings over the local properties for the length of each query. So this takes the copy
 * out of the session, whenever a query is analysed. Any other value that the job has set stays.
 */
public final class SessionHook extends AbstractFunction1<Object, BoxedUnit> {
  private static final String EXTENSIONS = "spark.sql.extensions";

  /** Called by Spark. */
  public SessionHook() {}

  /** Has Spark apply this to each session, if the application has the setting. */
  public static void register(SparkConf conf) {
    String others = conf.get(EXTENSIONS, "");
    String name = SessionHook.class.getName();
    if (conf.contains(RestartSetting.KEY) && !others.contains(name)) {
      conf.set(EXTENSIONS, others.isBlank() ? name : others + "," + name);
    }
  }

  @Override
  public BoxedUnit apply(Object extensions) {
    Function1<Object, Function1<Object, BoxedUnit>> rule = session -> plan -> dropCopy(session);
    Scala.call(extensions, "injectCheckRule", Function1.class, rule);
    return BoxedUnit.UNIT;
  }

  private static BoxedUnit dropCopy(Object session) {
    SparkConf application = (SparkConf) Scala.get(Scala.get(session, "sparkContext"), "conf");
    Object settings = Scala.get(session, "conf");
    Object value = Scala.call(settings, "getOption", String.class, RestartSetting.KEY);
    if (Objects.equals(value, application.getOption(RestartSetting.KEY))) {
      Scala.call(settings, "unset", String.class, RestartSetting.KEY);
    }
    return BoxedUnit.UNIT;
  }
}
