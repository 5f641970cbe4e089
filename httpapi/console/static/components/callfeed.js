// A page of calls that events keep current.

import { startPolling } from '../lib/abort.js';
import { encodeCursorAfter, getCallTime, loadCallPage, matchesFilter, padTime } from '../lib/calllist.js';
import { fetchRecord, isOpen, parseRecord } from '../lib/callrecord.js';
import { formatError, formatTimestamp, truncateMethod } from '../lib/format.js';
import { setOpenedRecord } from '../lib/openedrecord.js';
import { createCallLink, createOutcomeBadge, formatCallDuration, formatDelivery } from './callstate.js';
import { createCancelButton } from './cancelcall.js';
import { createDeviceLink } from './device.js';
import { Feed } from './feed.js';
import { createBadge, createRow } from './widgets.js';

/**
 * observedAt is a time of performance.now() by which the record was not yet outdated. With doubt, the gateway has lost
 * the record of an open call, or cannot be asked for it.
 * @typedef {import('../lib/callrecord.js').CallRecord & {observedAt: number, doubt?: 'lost' | 'unconfirmed'}} Entry
 */

/** In milliseconds. Events are lost with a node, so an open call is read again when it has had none for this long. */
const maxOpenCallAge = 4000;

/** @param {Entry} entry */
const getSortKey = ({ call }) => padTime(getCallTime(call)) + call.transactionId;

/**
 * Returns the more recent of two entries of one call.
 * @param {Entry} a
 * @param {Entry} b
 */
function selectLatest(a, b) {
  if (isOpen(a.call) && isOpen(b.call)) return b.observedAt >= a.observedAt ? b : a;
  if (isOpen(a.call) || isOpen(b.call)) return isOpen(a.call) ? b : a;
  return getSortKey(b) > getSortKey(a) ? b : a;
}

/**
 * @param {AbortSignal} signal
 * @param {import('../lib/calllist.js').CallFilter & {maxCount: number}} filter
 * @param {object} [options]
 * @param {import('../lib/types.js').Session} [options.session] With it, a queued call can be cancelled in its row.
 * @param {string} [options.cursor] That of an older page, to which events add no calls.
 * @param {(next: string, rowCount: number) => void} [options.onRender]
 */
export function createCallFeed(signal, { maxCount, ...filter }, { session, cursor = '', onRender } = {}) {
  const isLatestPage = !cursor && !filter.before;
  /** @type {string | undefined} The cursor after the loaded page; undefined until that is loaded. */
  let loadedNext;
  let loadError = '';
  let isTruncated = false;
  let isLoading = false;
  /** @type {Map<string, number>} When each open call was last requested, by id. */
  let checkedAt = new Map();

  /** @type {Feed<Entry>} */
  const feed = new Feed(signal, {
    kind: 'calls',
    columns: ['Time', 'Device', 'Method', 'Outcome', 'Delivery', 'Took', 'Key'],
    empty: describeEmptyPage,
    maxCount,
    createRow: (entry) => createCallRow(entry, session),
    compact,
    onRender(entries) {
      const last = entries.at(-1);
      if (loadedNext === undefined) return;
      onRender?.(isTruncated && last ? encodeCursorAfter(last.call) : loadedNext, entries.length);
    },
  });

  function describeEmptyPage() {
    const { device, ...otherFilters } = filter;
    if (loadedNext === undefined) return 'Loading…';
    if (loadedNext) return 'No match among the calls searched so far. Older calls may match.';
    if (cursor) return 'No older calls.';
    if (Object.values(otherFilters).some(Boolean)) return 'No calls match these filters.';
    return `No recent calls${device ? ' to or from this device' : ''}. New ones appear here.`;
  }

  /** @param {Entry[]} entries */
  function compact(entries) {
    /** @type {Map<string, Entry>} */
    const byId = new Map();
    for (const entry of entries) {
      const id = entry.call.transactionId;
      byId.set(id, selectLatest(byId.get(id) ?? entry, entry));
    }
    const matches = [...byId.values()].filter(({ call }) => matchesFilter(filter, call));
    isTruncated ||= matches.length > maxCount;
    return matches
      .map((entry) => ({ entry, key: getSortKey(entry) }))
      .sort((a, b) => (a.key < b.key ? -1 : 1))
      .map(({ entry }) => entry);
  }

  /** Loads the calls that preceded the stream. */
  async function loadRecentCalls() {
    const observedAt = performance.now();
    isLoading = true;
    try {
      const { records, next } = await loadCallPage(filter, cursor, maxCount, signal);
      loadedNext = next;
      loadError = '';
      feed.updateItems((entries) => [...entries, ...records.map((record) => ({ ...record, observedAt }))]);
    } catch (error) {
      loadError = `Earlier calls could not be loaded. ${formatError(error)}`;
    }
    isLoading = false;
    feed.setNotice(loadError);
  }

  /**
   * @param {Entry} entry
   * @param {AbortSignal} pollSignal
   */
  async function checkOpenCall(entry, pollSignal) {
    const observedAt = performance.now();
    checkedAt.set(entry.call.transactionId, observedAt);
    /** @type {Entry} */
    const current = await fetchRecord(entry.call.transactionId, pollSignal).then(
      (record) => (record ? { ...record, observedAt } : { ...entry, observedAt, doubt: 'lost' }),
      () => ({ ...entry, observedAt, doubt: 'unconfirmed' }),
    );
    // An unchanged entry keeps its row, and with it the user's selection.
    if (current.json !== entry.json || current.doubt !== entry.doubt) feed.add(current);
  }

  /** @param {AbortSignal} pollSignal */
  async function reconcile(pollSignal) {
    // Calls that no longer match the filter free capacity for earlier ones.
    const hasCapacity = feed.readItems().length < maxCount && isTruncated;
    if (hasCapacity) isTruncated = false;
    if ((hasCapacity || loadError) && !isLoading) await loadRecentCalls();
    const openEntries = feed.readItems().filter(({ call, doubt }) => isOpen(call) && doubt !== 'lost');
    checkedAt = new Map(openEntries.map(({ call }) => [call.transactionId, checkedAt.get(call.transactionId) ?? 0]));
    for (const entry of openEntries) {
      const age = performance.now() - Math.max(entry.observedAt, checkedAt.get(entry.call.transactionId) ?? 0);
      if (age > maxOpenCallAge) await checkOpenCall(entry, pollSignal);
    }
  }
  const ignoreResult = () => {}; // reconcile shows its own results and errors
  startPolling(signal, maxOpenCallAge / 2, reconcile, ignoreResult, ignoreResult);

  return {
    feed,
    loadRecentCalls,

    /** @param {string} json The record in an event. */
    add(json) {
      const entry = { ...parseRecord(json), observedAt: performance.now() };
      const isShown = (/** @type {Entry} */ { call }) => call.transactionId === entry.call.transactionId;
      if (isLatestPage || feed.hasItem(isShown)) feed.add(entry);
    },
  };
}

/**
 * @param {Entry} entry
 * @param {import('../lib/types.js').Session | undefined} session
 */
function createCallRow(entry, session) {
  const { call, doubt } = entry;
  const link = createCallLink(call.transactionId, truncateMethod(call.method));
  link.addEventListener('click', () => setOpenedRecord(entry));
  const cancelButton = session && !doubt && createCancelButton(session, call);
  return createRow(
    formatTimestamp(getCallTime(call)),
    createDeviceLink(call.device),
    link,
    doubt ? createBadge('warn', doubt === 'lost' ? 'Record lost' : 'Unknown') : createOutcomeBadge(call),
    doubt ? 'May have run' : formatDelivery(call),
    cancelButton || formatCallDuration(call),
    call.direction === 'inbound' ? 'From the device' : call.key,
  );
}
