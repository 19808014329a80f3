package dev.memledger.spark;

import org.apache.spark.sql.connector.catalog.FunctionCatalog;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.functions.BoundFunction;
import org.apache.spark.sql.connector.catalog.functions.ScalarFunction;
import org.apache.spark.sql.connector.catalog.functions.UnboundFunction;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * A catalog and its only function. Generated code calls {@link #invoke} by name, so a task is given
 * no object of this class.
 */
public final class StaticFunction
    implements FunctionCatalog, UnboundFunction, ScalarFunction<Long> {
  private static final long serialVersionUID = 1;

  public StaticFunction() {}

  public static long invoke(long key) {
    return key;
  }

  @Override
  public void initialize(String name, CaseInsensitiveStringMap options) {}

  @Override
  public String name() {
    return "own";
  }

  @Override
  public String description() {
    return "its argument";
  }

  @Override
  public Identifier[] listFunctions(String[] namespace) {
    return new Identifier[] {Identifier.of(namespace, "same")};
  }

  @Override
  public UnboundFunction loadFunction(Identifier name) {
    return this;
  }

  @Override
  public BoundFunction bind(StructType arguments) {
    return this;
  }

  @Override
  public DataType[] inputTypes() {
    return new DataType[] {DataTypes.LongType};
  }

  @Override
  public DataType resultType() {
    return DataTypes.LongType;
  }
}
