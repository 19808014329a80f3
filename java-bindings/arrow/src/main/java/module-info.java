/** An Apache Arrow allocator whose memory is booked in a memledger ledger. */
module dev.memledger.arrow {
  requires transitive dev.memledger;
  requires transitive org.apache.arrow.memory.core;

  exports dev.memledger.arrow;
}
