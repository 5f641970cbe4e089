// Derives what is known about a command from a response or a record.

import { parseProblem } from './api.js';
import { formatBinary, formatPayload, isInDoubt, isOpen, parseRecord } from './callrecord.js';
import { indentJSON } from './rawjson.js';

/** @typedef {import('./types.js').Call} Call */

/**
 * @typedef {object} Outcome
 * @property {'queued' | 'running' | 'replied' | 'delivered' | 'deviceError' | 'notSent' |
 *   'mayHaveRun' | 'unknown'} kind
 * @property {Call} [call] Set if the outcome is that of a record.
 * @property {string} [transactionId] Set if the gateway is known to have a record.
 * @property {string} [code]
 * @property {string} [detail]
 * @property {string} [reply]
 * @property {string} [progress]
 */

/** Error codes that the gateway returns only after it has looked up the Idempotency-Key. */
const codesAfterKeyLookup = ['device_offline', 'device_busy', 'timeout', 'cancelled'];

/**
 * @param {Call} call
 * @returns {Outcome['kind']}
 */
function classifyCall(call) {
  if (isOpen(call)) return call.state === 'queued' ? 'queued' : 'running';
  if (call.state === 'succeeded') return call.oneway ? 'delivered' : 'replied';
  if (call.delivery === 'not_sent') return 'notSent';
  return isInDoubt(call) ? 'mayHaveRun' : 'deviceError';
}

/**
 * @param {import('./callrecord.js').CallRecord} record
 * @returns {Outcome}
 */
export const deriveRecordOutcome = ({ call, json }) => ({
  kind: classifyCall(call),
  call,
  transactionId: call.transactionId,
  code: call.code,
  detail: call.detail,
  reply: formatPayload(json, 'reply'),
  progress: isOpen(call) ? formatPayload(json, 'progress') : undefined,
});

/**
 * @param {Response} response
 * @param {Uint8Array} bytes The response body.
 * @param {boolean} isRetry Whether an earlier request may have been sent.
 * @returns {Outcome}
 */
export function deriveResponseOutcome(response, bytes, isRetry) {
  const text = new TextDecoder().decode(bytes);
  const transactionId = response.headers.get('X-Transaction-Id') ?? undefined;
  if (response.status === 202) return deriveRecordOutcome(parseRecord(text));
  // A proxy's login page has the status 200 too.
  if (response.status === 200 && transactionId) {
    const isJSON = response.headers.get('Content-Type')?.startsWith('application/json');
    const isBinary = /[\0-\x08\x0e-\x1f\uFFFD]/.test(text);
    return { kind: 'replied', transactionId, reply: isJSON ? indentJSON(text) : isBinary ? formatBinary(bytes) : text };
  }
  const { code, detail, delivery } = parseProblem(response, text);
  if (code === 'device_error' || code === 'bad_reply') {
    return { kind: 'deviceError', transactionId, code, detail, reply: formatPayload(text, 'reply') };
  }
  if (delivery === 'sent' || delivery === 'acknowledged') return { kind: 'mayHaveRun', code, detail };
  if (delivery && codesAfterKeyLookup.includes(code)) return { kind: 'notSent', transactionId, code, detail };
  return { kind: delivery && !isRetry ? 'notSent' : 'unknown', code, detail };
}
