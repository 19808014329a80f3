/** Runs an unmodified Spark on memledger. See {@link dev.memledger.spark.MemledgerPlugin}. */
package dev.memledger.spark;
