// Polls the gateway's status for as long as the user is signed in, and keeps a history for the plots.

import { requestJSON } from './api.js';
import { formatError } from './format.js';
import { startPolling } from './abort.js';

/** @typedef {import('./types.js').Status} Status */
/**
 * The calls that ended since the previous sample.
 * @typedef {{seconds: number, calls: number, failed: number, counts: number[]}} Delta
 */
/** @typedef {{at: number, inFlight: number, waiting: number, delta?: Delta, median?: number, p99?: number}} Sample */

const historyDuration = 15 * 60_000;
/** Samples further apart have a gap between them. */
export const maxSampleInterval = 5000;

/** Dispatches "change" after each poll. */
export class Monitor extends EventTarget {
  /** @type {Sample[]} */
  samples = [];
  /** @type {Status | undefined} */
  status;
  errorText = '';

  /** @param {AbortSignal} signal */
  constructor(signal) {
    super();
    startPolling(
      signal,
      1000,
      (pollSignal) => this.#fetchStatus(pollSignal),
      (status) => this.#addSample(status),
      (error) => this.#setError(formatError(error)),
    );
  }

  /**
   * A request through a broken network may hang, so a slow one is reported before it fails.
   * @param {AbortSignal} signal
   * @returns {Promise<Status>}
   */
  #fetchStatus(signal) {
    const timer = setTimeout(() => this.#setError('The gateway does not answer.'), maxSampleInterval);
    return requestJSON('status', { signal }).finally(() => clearTimeout(timer));
  }

  /** @param {Status} status */
  #addSample(status) {
    const at = Date.now();
    const elapsed = at - (this.samples.at(-1)?.at ?? 0);
    const delta =
      this.status && elapsed > 0 && elapsed <= maxSampleInterval
        ? computeDelta(this.status, status, elapsed / 1000)
        : undefined;
    this.samples = [
      ...this.samples.filter((sample) => sample.at > at - historyDuration),
      { at, inFlight: status.inFlight, waiting: status.waiting, delta, ...estimateLatency(status, delta) },
    ];
    this.status = status;
    this.#setError('');
  }

  /** @param {string} errorText */
  #setError(errorText) {
    this.errorText = errorText;
    this.dispatchEvent(new Event('change'));
  }
}

/**
 * Totals cannot be compared once a node has restarted, joined or left.
 * @param {Status} earlier
 * @param {Status} later
 * @param {number} seconds
 * @returns {Delta | undefined}
 */
export function computeDelta(earlier, later, seconds) {
  const joinNodeNames = (/** @type {Status} */ status) =>
    (status.nodes ?? [status])
      .map(({ node }) => node)
      .sort()
      .join();
  const from = earlier.totals;
  const to = later.totals;
  if (!from || !to || joinNodeNames(earlier) !== joinNodeNames(later)) return undefined;
  const calls = to.calls - from.calls;
  const failed = to.failed - from.failed;
  const counts = to.latency.counts.map((count, i) => count - from.latency.counts[i]);
  return Math.min(calls, failed, ...counts) >= 0 ? { seconds, calls, failed, counts } : undefined;
}

/**
 * @param {Sample[]} samples
 * @returns {Delta | undefined}
 */
export function sumDeltas(samples) {
  const deltas = samples.flatMap((sample) => sample.delta ?? []);
  if (deltas.length === 0) return undefined;
  return deltas.reduce((sum, delta) => ({
    seconds: sum.seconds + delta.seconds,
    calls: sum.calls + delta.calls,
    failed: sum.failed + delta.failed,
    counts: sum.counts.map((count, i) => count + delta.counts[i]),
  }));
}

/**
 * @param {Status | undefined} status
 * @param {Delta | undefined} delta
 */
export function estimateLatency(status, delta) {
  const bounds = status?.totals?.latency.bounds ?? [];
  const counts = delta?.counts ?? [];
  return { median: estimateQuantile(0.5, bounds, counts), p99: estimateQuantile(0.99, bounds, counts) };
}

/**
 * Estimates a quantile in milliseconds, as the middle of its bucket.
 * @param {number} fraction
 * @param {number[]} bounds Seconds.
 * @param {number[]} counts
 */
export function estimateQuantile(fraction, bounds, counts) {
  let rank = fraction * counts.reduce((sum, count) => sum + count, 0);
  for (const [i, count] of counts.entries()) {
    if (count > 0 && rank <= count) return (1000 * ((bounds[i - 1] ?? 0) + bounds[i])) / 2;
    rank -= count;
  }
  return undefined;
}
