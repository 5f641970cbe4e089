// A call's record, as JSON text, and the requests that read records.

import { buildURL, hasErrorCode, requestText } from './api.js';
import { decodeBase64 } from './params.js';
import { getRawField, indentJSON, splitJSON } from './rawjson.js';

/** @typedef {import('./types.js').Call} Call */
/** @typedef {{call: Call, json: string}} CallRecord json preserves the exact text of the params and the reply. */

/** As the endedBefore of a list, it selects the calls that have ended last. */
export const maxTimestamp = '9999-01-01T00:00:00Z';

const maxDisplayedBytes = 16 << 10;

/**
 * @param {string} json
 * @returns {CallRecord}
 */
export const parseRecord = (json) => ({ call: JSON.parse(json), json });

/** @param {Pick<Call, 'state'>} call */
export const isOpen = ({ state }) => state === 'queued' || state === 'running';

/**
 * Whether the call has ended after its command was sent, and without a reply. One may still arrive.
 * @param {Pick<Call, 'state'> & Partial<Call>} call
 */
export const isInDoubt = ({ state, code = '', delivery }) =>
  ['failed', 'cancelled'].includes(state) && delivery !== 'not_sent' && !['device_error', 'bad_reply'].includes(code);

/** @param {Uint8Array} bytes */
const formatHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ');

/** @param {Uint8Array} bytes */
export const formatBinary = (bytes) =>
  `Bytes: ${formatHex(bytes.subarray(0, maxDisplayedBytes)) || 'none'}` +
  (bytes.length > maxDisplayedBytes ? ` … and ${bytes.length - maxDisplayedBytes} more` : '');

/**
 * Returns a payload of a record or a problem for display, from whichever of its three forms is present.
 * @param {string} json
 * @param {'params' | 'progress' | 'reply'} name
 * @returns {string | undefined}
 */
export function formatPayload(json, name) {
  const rawValue = getRawField(json, name);
  if (rawValue) return indentJSON(rawValue);
  const { [`${name}Text`]: text, [`${name}Base64`]: base64 } = JSON.parse(json);
  return base64 === undefined ? text : formatBinary(decodeBase64(base64));
}

/**
 * Resolves with undefined if the gateway has no such record.
 * @param {string} transactionId
 * @param {AbortSignal} [signal]
 */
export async function fetchRecord(transactionId, signal) {
  try {
    return parseRecord(await requestText(`calls/${encodeURIComponent(transactionId)}`, { signal }));
  } catch (error) {
    if (hasErrorCode(error, 'not_found')) return undefined;
    throw error;
  }
}

/**
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} signal
 * @returns {Promise<{records: CallRecord[], next: string}>} next is empty on the last page.
 */
export async function fetchRecordPage(parameters, signal) {
  const text = await requestText(buildURL('calls', parameters), { signal });
  const records = splitJSON(getRawField(text, 'calls') ?? '[]').map(parseRecord);
  return { records, next: JSON.parse(text).next ?? '' };
}
