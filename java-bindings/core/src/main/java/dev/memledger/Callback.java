package dev.memledger;

import java.util.function.LongBinaryOperator;

/**
 * A user's callback in the one shape that the library calls. That shape is a JDK interface, so one
 * method id serves every class loader.
 *
 * <p>The library refers to a callback weakly, or it would keep the wrapper that the callback
 * captures from being collected. The wrapper must keep it in a field.
 */
@FunctionalInterface
interface Callback extends LongBinaryOperator {
  void call(long first, long second) throws Exception;

  @Override
  default long applyAsLong(long first, long second) {
    try {
      call(first, second);
      return 0;
    } catch (Exception e) {
      throw Undeclared.rethrow(e);
    }
  }
}
