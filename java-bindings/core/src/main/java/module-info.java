/** Spark's memory manager as one ledger that a JVM and its native engines share. */
module dev.memledger {
  exports dev.memledger;
}
