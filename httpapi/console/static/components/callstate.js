// The words and links for the state of a call.

import { buildURL } from '../lib/api.js';
import { isInDoubt } from '../lib/callrecord.js';
import { h } from '../lib/dom.js';
import { formatDuration, formatSentence } from '../lib/format.js';
import { createBadge } from './widgets.js';

/** @typedef {import('../lib/types.js').Call} Call */
/** @typedef {Pick<Call, 'state'> & Partial<Call>} CallState */

/** @type {Record<string, string>} The codes that do not read well as words. */
const errorNames = {
  timeout: 'Timed out',
  unavailable: 'Gateway unavailable',
  invalid_request: 'Invalid command',
  bad_reply: 'Unusable reply',
  forbidden: 'Not allowed',
  unauthorized: 'Key revoked',
};

/** The details of these codes end with advice for a program, after a semicolon. */
const codesWithAdvice = ['timeout', 'unavailable', 'device_busy', 'gateway_busy', 'rate_limited'];

/** @param {string} code */
export const formatErrorCode = (code) => errorNames[code] ?? code[0].toUpperCase() + code.slice(1).replaceAll('_', ' ');

/** @param {{code?: string, detail?: string}} failure */
export function formatFailureDetail({ code = '', detail }) {
  if (!detail) return undefined;
  if (!codesWithAdvice.includes(code)) return formatSentence(detail);
  if (detail.includes('Idempotency-Key')) return 'The gateway could not find out in time what became of the command.';
  return formatSentence(detail.replace(/; [^"]*$/, ''));
}

/**
 * @param {string} transactionId
 * @param {string} text
 */
export const createCallLink = (transactionId, text) =>
  h('a', { class: 'id', href: buildURL('#/call', { id: transactionId }), title: text }, text);

/** @param {CallState} call */
export function createOutcomeBadge({ state, code, late, notBefore }) {
  if (state === 'succeeded') return late ? createBadge('warn', 'Late reply') : createBadge('good', 'Succeeded');
  if (state === 'failed') return createBadge('bad', formatErrorCode(code ?? state));
  if (state === 'queued' && Date.parse(notBefore ?? '') > Date.now()) return createBadge('plain', 'Deferred');
  return createBadge('plain', formatErrorCode(state));
}

/** @param {CallState} call */
export function formatDelivery(call) {
  if (call.delivery === 'not_sent') return call.state === 'queued' ? 'Not sent yet' : 'Not sent';
  if (isInDoubt(call)) return 'May have run';
  return call.delivery === 'sent' ? 'Sent' : 'Acknowledged';
}

/** @param {Call} call */
export function formatCallDuration({ createdAt, notBefore, endedAt }) {
  if (!endedAt) return '';
  const milliseconds = Date.parse(endedAt) - Math.max(Date.parse(createdAt), Date.parse(notBefore ?? createdAt));
  if (notBefore && milliseconds < 0) return ''; // it ended before it was due
  if (milliseconds >= 2 * 3_600_000) return `${Math.round(milliseconds / 3_600_000)} h`;
  if (milliseconds >= 10 * 60_000) return `${Math.round(milliseconds / 60_000)} min`;
  return milliseconds < 1 ? '<1 ms' : formatDuration(milliseconds);
}
