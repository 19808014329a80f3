package dev.memledger.spark.operators;

import java.lang.StackWalker.StackFrame;
import java.util.Arrays;

/**
 * A class or a method of Spark's that is looked for on the stack.
 *
 * @param className the class's full name
 * @param method empty for any of its methods
 */
record Place(String className, String method) {
  static Place inClass(String className) {
    return new Place(className, "");
  }

  boolean is(StackFrame frame) {
    return frame.getClassName().equals(className)
        && (method.isEmpty() || frame.getMethodName().equals(method));
  }

  boolean existsIn(ClassLoader loader) {
    try {
      Class<?> type = Class.forName(className, false, loader);
      return method.isEmpty()
          || Arrays.stream(type.getDeclaredMethods()).anyMatch(it -> it.getName().equals(method));
    } catch (ClassNotFoundException | LinkageError e) {
      return false;
    }
  }

  @Override
  public String toString() {
    return className + (method.isEmpty() ? "" : "." + method);
  }
}
