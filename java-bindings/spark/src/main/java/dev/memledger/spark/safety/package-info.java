/**
 * Decides on the driver whether a stage's tasks may be killed and run again. {@link
 * dev.memledger.spark.safety.StageJudge} has the rule, and {@code KnownCode} the list of what is
 * allowed.
 */
package dev.memledger.spark.safety;
