/**
 * What the plugin knows of Spark's operators. {@link dev.memledger.spark.operators.Operator} is the
 * table, and the other classes answer questions from it.
 */
package dev.memledger.spark.operators;
