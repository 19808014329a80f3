package dev.memledger;

/**
 * What a task still held at its end.
 *
 * @param freedBytes the execution memory returned, in both modes
 * @param text names each consumer that held some of it
 */
public record TaskReport(long freedBytes, String text) {}
