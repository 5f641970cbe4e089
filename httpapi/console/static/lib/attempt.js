// One command from the call form, and what is known about it. All its requests have one Idempotency-Key.

import { sendRequest } from './api.js';
import { fetchRecord, fetchRecordPage, isOpen } from './callrecord.js';
import { formatDuration, formatError } from './format.js';
import { deriveRecordOutcome, deriveResponseOutcome } from './outcome.js';
import { generateIdempotencyKey } from './random.js';

/** @typedef {import('./outcome.js').Outcome} Outcome */

/**
 * The state that survives a reload.
 * @typedef {object} AttemptData
 * @property {string} device
 * @property {import('./command.js').Fields} fields
 * @property {import('./command.js').Command} [command] Missing after a reload, if it was too large to save.
 * @property {string} idempotencyKey
 * @property {number} startedAt
 * @property {number} confirmedAt When the gateway last reported the outcome.
 * @property {number} requestCount
 * @property {Outcome} [outcome] Undefined while the first request is in flight, and nothing is known.
 * @property {boolean} [wasStored] The gateway has had a record that outlasts a restart.
 * @property {boolean} [isKeyLost] The gateway has lost the record, and would treat a retry as a new command.
 */

/** In milliseconds. A search by Idempotency-Key costs the gateway more than a lookup by id. */
const keySearchInterval = 2500;

const replayedText = 'answer to the earlier request';

/** Dispatches "change". */
export class Attempt extends EventTarget {
  isSending = false;
  /** Why the last retry, or the last refresh, has failed. */
  retryError = '';
  refreshError = '';
  /** @type {string[]} */
  responseDetails = [];
  /** Counts the starts and ends of requests, so that refresh can discard a record that was read before one. */
  #revision = 0;
  #searchedAt = -Infinity;

  /** @param {AttemptData} data */
  constructor(data) {
    super();
    this.data = data;
  }

  /**
   * @param {string} device
   * @param {import('./command.js').Fields} fields
   * @param {import('./command.js').Command} command
   */
  static create(device, fields, command) {
    // A browser retries a POST automatically when a keep-alive connection is dead. The key makes that harmless.
    const idempotencyKey = generateIdempotencyKey();
    const now = Date.now();
    return new Attempt({ device, fields, command, idempotencyKey, startedAt: now, confirmedAt: now, requestCount: 0 });
  }

  /** @param {Outcome['kind'][]} kinds */
  hasOutcome(...kinds) {
    return kinds.some((kind) => kind === this.data.outcome?.kind);
  }

  get isOpen() {
    return !this.data.outcome || this.hasOutcome('queued', 'running');
  }

  /** Whether the command may have run, and no request or queue will report if it has. */
  get isInDoubt() {
    return this.hasOutcome('mayHaveRun', 'unknown') || (this.isOpen && !this.isSending && !this.data.fields.persistent);
  }

  /** Whether the outcome cannot change any more. */
  get isSettled() {
    return this.#hasReply || (this.hasOutcome('notSent') && !this.isSending);
  }

  get #hasReply() {
    return this.hasOutcome('replied', 'delivered', 'deviceError');
  }

  /** @param {number} keyTTL For how many milliseconds the gateway keeps an Idempotency-Key. */
  canRetry(keyTTL) {
    const { command, isKeyLost, startedAt } = this.data;
    const marginFactor = 0.9;
    return command !== undefined && !isKeyLost && Date.now() - startedAt < marginFactor * keyTTL;
  }

  /** A repeated run is safe while canRetry: the gateway sends the command only if it has not sent it before. */
  async run() {
    const { data } = this;
    if (!data.command) return;
    const isRetry = data.requestCount > 0;
    data.requestCount += 1;
    this.retryError = '';
    this.responseDetails = [];
    this.#setSending(true);
    const outcome = await this.#sendCommand(data.command, isRetry).catch(
      (error) => /** @type {Outcome} */ ({ kind: 'unknown', detail: formatError(error) }),
    );
    const isInconclusive = outcome.kind === 'unknown' || (outcome.kind === 'mayHaveRun' && !outcome.call);
    const shouldKeepOutcome = this.#hasReply || (isInconclusive && Boolean(data.outcome?.call) && !this.#isOrphaned());
    if (isRetry && isInconclusive && !this.responseDetails.includes(replayedText)) {
      this.retryError = outcome.detail ?? '';
    }
    if (!shouldKeepOutcome) this.#setOutcome(outcome);
    this.#setSending(false);
  }

  /** Whether the record that is shown predates the end of the request, which an ordinary call does not outlast. */
  #isOrphaned() {
    return !this.data.fields.persistent && this.hasOutcome('queued', 'running', 'notSent');
  }

  /**
   * @param {import('./command.js').Command} command
   * @param {boolean} isRetry
   */
  async #sendCommand({ path, body }, isRetry) {
    const startTime = performance.now();
    const headers = { 'Idempotency-Key': this.data.idempotencyKey };
    const response = await sendRequest(path, { method: 'POST', body, headers });
    const bytes = new Uint8Array(await response.arrayBuffer());
    this.responseDetails = [
      `HTTP ${response.status}`,
      formatDuration(Math.round(performance.now() - startTime)),
      response.headers.has('Idempotent-Replayed') ? replayedText : '',
      response.headers.has('X-Correlation') ? 'matched by timing alone' : '',
    ].filter(Boolean);
    return deriveResponseOutcome(response, bytes, isRetry);
  }

  /** Marks the outcome as outdated until the next refresh. */
  invalidate() {
    this.refreshError = 'Checking…';
    this.#searchedAt = -Infinity;
  }

  /**
   * Reads the call's record, which sends nothing to the device.
   * @param {AbortSignal} signal
   */
  async refresh(signal) {
    const revision = this.#revision;
    const call = this.hasOutcome('notSent') ? undefined : this.data.outcome?.call;
    if (this.isSettled || (!call && performance.now() - this.#searchedAt < keySearchInterval)) return;
    try {
      const record = await (call ? fetchRecord(call.transactionId, signal) : this.#searchRecord(signal));
      if (revision !== this.#revision) return;
      this.refreshError = '';
      if (record) this.#setOutcome(deriveRecordOutcome(record));
      else if (call || (this.data.wasStored && !this.isSending)) this.#handleLostRecord();
    } catch (error) {
      this.refreshError = formatError(error);
    }
    this.dispatchEvent(new Event('change'));
  }

  /** @param {AbortSignal} signal */
  async #searchRecord(signal) {
    const { device, idempotencyKey } = this.data;
    this.#searchedAt = performance.now();
    const { records } = await fetchRecordPage({ device, idempotencyKey }, signal);
    const effective = records.find(({ call }) => call.persistent || isOpen(call) || call.delivery !== 'not_sent');
    if (effective || records.length === 0) return effective;
    this.data.wasStored = false;
    // An unsent call's key is reusable, so its record says nothing about a request that may still be on its way.
    return this.isSending || this.data.requestCount > 1 ? undefined : records[0];
  }

  #handleLostRecord() {
    this.data.isKeyLost = this.data.wasStored;
    this.#setOutcome({ kind: 'unknown', detail: 'The gateway no longer has a record of it.' });
  }

  /** @param {Outcome} outcome */
  #setOutcome(outcome) {
    // An ordinary call is stored just before it is sent.
    const { call } = outcome;
    if (call) this.data.wasStored = call.persistent || call.delivery !== 'not_sent';
    this.data.outcome = outcome;
    this.data.confirmedAt = Date.now();
    this.refreshError = '';
  }

  /** @param {boolean} isSending */
  #setSending(isSending) {
    this.isSending = isSending;
    this.#revision += 1;
    if (!isSending) this.#searchedAt = -Infinity;
    this.dispatchEvent(new Event('change'));
  }
}
