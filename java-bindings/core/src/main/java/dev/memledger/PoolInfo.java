package dev.memledger;

/**
 * One pool's figures.
 *
 * @param size its present size, which moves when the pools borrow from each other
 * @param used the bytes booked in it
 * @param peak the highest use seen
 */
public record PoolInfo(long size, long used, long peak) {}
