// Loads the pages of a list of calls, the latest first. A call's time is its end or, while it is open, its start.

import { fetchRecordPage, isOpen, maxTimestamp } from './callrecord.js';

/** @typedef {import('./types.js').Call} Call */
/** @typedef {import('./callrecord.js').CallRecord} CallRecord */

/**
 * @typedef {object} CallFilter An empty value selects all.
 * @property {string} device
 * @property {string} state
 * @property {string} [method]
 * @property {string} [job]
 * @property {string} [kind] "persistent" or "inbound".
 * @property {string} [before] An RFC 3339 time.
 */

/** The gateway may return an empty page while it searches. One load requests at most this many. */
const maxRequestCount = 8;

/** @param {Call} call */
export const getCallTime = (call) => call.endedAt ?? call.createdAt;

/**
 * Returns time with six decimals, so that the order of the texts is that of the times.
 * @param {string} time
 */
export const padTime = (time) => time.replace(/(?:\.(\d+))?Z$/, (_, digits = '') => `.${digits.padEnd(6, '0')}Z`);

/**
 * The page that follows call starts at the next microsecond, because other calls may have the same time.
 * A cursor is that time, the id of call, and once a later page is reached, the gateway's own cursor.
 * @param {Call} call
 */
export function encodeCursorAfter(call) {
  const time = padTime(getCallTime(call));
  const microseconds = Number(time.slice(-4, -1)) + 1;
  const milliseconds = Date.parse(`${time.slice(0, -4)}Z`) + Math.floor(microseconds / 1000);
  const bound = new Date(milliseconds).toISOString().replace('Z', `${String(microseconds % 1000).padStart(3, '0')}Z`);
  return `${bound}~${call.transactionId}~`;
}

/**
 * @param {CallFilter} filter
 * @param {Call} call
 */
export const matchesFilter = ({ state, method, job, kind }, call) =>
  (!state || call.state === state) &&
  (!method || call.method === method) &&
  (!job || call.job === job) &&
  (kind !== 'persistent' || call.persistent === true) &&
  (kind !== 'inbound' || call.direction === 'inbound');

/**
 * @param {Record<string, string>} parameters
 * @param {number} maxCount
 * @param {AbortSignal} signal
 */
async function fetchFullPage(parameters, maxCount, signal) {
  /** @type {CallRecord[]} */
  const records = [];
  let next = parameters.after;
  for (let requestCount = 0; requestCount < maxRequestCount; requestCount++) {
    const page = await fetchRecordPage({ ...parameters, after: next, limit: `${maxCount - records.length}` }, signal);
    records.push(...page.records);
    next = page.next;
    if (!next || records.length >= maxCount) break;
  }
  return { records, next };
}

/**
 * The gateway lists by end only calls that have ended, and has no index by end for a device or a job. Those lists are
 * therefore paged by start, and the first page of any list is completed from the other order.
 * @param {CallFilter} filter
 * @param {string} cursor Empty for the first page.
 * @param {number} maxCount
 * @param {AbortSignal} signal
 * @returns {Promise<{records: CallRecord[], next: string}>} The first page may have more than maxCount records.
 */
export async function loadCallPage({ kind, before = '', ...filter }, cursor, maxCount, signal) {
  const [bound, previousId = '', after = ''] = cursor ? cursor.split('~') : [before];
  const parameters = {
    ...filter,
    persistent: kind === 'persistent' ? 'true' : '',
    direction: kind === 'inbound' ? kind : '',
  };
  const byStart = { ...parameters, until: bound };
  const byEnd = { ...parameters, endedBefore: bound || maxTimestamp };
  const selectsOpenCalls = filter.state === 'queued' || filter.state === 'running';
  const isPagedByEnd = !filter.device && !filter.job && !selectsOpenCalls;
  const needsOtherOrder = !bound && !selectsOpenCalls && !(isPagedByEnd && filter.state);
  const [page, otherPage] = await Promise.all([
    fetchFullPage({ ...(isPagedByEnd ? byEnd : byStart), after }, maxCount, signal),
    needsOtherOrder && fetchRecordPage({ ...(isPagedByEnd ? byStart : byEnd), limit: `${maxCount}` }, signal),
  ]);
  const additions = otherPage ? otherPage.records.filter(({ call }) => !isPagedByEnd || isOpen(call)) : [];
  return {
    records: [...page.records, ...additions].filter(({ call }) => call.transactionId !== previousId),
    next: page.next && `${bound}~${previousId}~${page.next}`,
  };
}
