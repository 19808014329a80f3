/** An Apache Arrow allocator whose memory is booked in a memledger ledger. */
package dev.memledger.arrow;
