package org.apache.spark.sql.execution;

import java.util.Iterator;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.sql.Row;

/** A job's code in one of Spark's packages, as is common for reaching Spark's private members. */
public final class Impostor implements ForeachPartitionFunction<Row> {
  private static final long serialVersionUID = 1;

  public Impostor() {}

  @Override
  public void call(Iterator<Row> rows) {
    rows.forEachRemaining(row -> {});
  }
}
