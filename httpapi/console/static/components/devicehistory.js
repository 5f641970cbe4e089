// The timeline of a device's connections, failed logins and calls.

import { createRenewableSignal, startPolling } from '../lib/abort.js';
import { buildURL, hasErrorCode, requestJSON } from '../lib/api.js';
import { buildDevicePath } from '../lib/devices.js';
import { h, setText, updateChildren } from '../lib/dom.js';
import { formatCount, formatError, formatSentence, formatTime, truncateMethod } from '../lib/format.js';
import { updateQuery } from '../lib/route.js';
import { createCallLink, createOutcomeBadge, formatDelivery } from './callstate.js';
import { createPager } from './pager.js';
import { createCard, createNotice } from './widgets.js';

/**
 * @typedef {object} ConnectionEntry
 * @property {'connected' | 'disconnected' | 'login_failed'} type
 * @property {string} [address]
 * @property {string} [protocol]
 * @property {string} [via]
 * @property {string} [reason]
 */
/** @typedef {{at: string} & (ConnectionEntry | ({type: 'call'} & import('../lib/types.js').Call))} HistoryEntry */
/** @typedef {{calls: number, connections: number, failedLogins: number}} OmittedCounts */
/** @typedef {{entries: HistoryEntry[], omitted: OmittedCounts, next: string | null}} HistoryPage */

const pageSize = 25;
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'full' });

/** @type {Record<ConnectionEntry['type'], [import('./widgets.js').Tone, string]>} */
const connectionEvents = {
  connected: ['good', 'Connected'],
  disconnected: ['warn', 'Disconnected'],
  login_failed: ['bad', 'Login failed'],
};

/**
 * @param {import('../lib/types.js').PageContext} pageContext
 * @param {string} device
 */
export function createHistoryCard({ signal, query }, device) {
  const until = h('input', { type: 'datetime-local', name: 'until', value: query.get('until') ?? '' });
  const omittedNotice = h('div', { class: 'card-notice' });
  const timeline = h('ol', { class: 'timeline' });
  const empty = h('p', { class: 'empty' });
  const pager = createPager(query, loadPage);
  const renewSignal = createRenewableSignal(signal);

  /**
   * @param {HistoryPage | undefined} page
   * @param {string} emptyText
   */
  function render(page, emptyText) {
    const entries = page?.entries ?? [];
    updateChildren(omittedNotice, page && createOmittedNotice(page.omitted));
    updateChildren(timeline, ...entries.flatMap((entry, i) => createTimelineItems(entry, entries[i - 1])));
    setText(empty, entries.length > 0 ? '' : emptyText);
    pager.update(page?.next ?? null, entries.length > 0 ? `Page ${pager.pageIndex + 1}, newest first` : '');
  }

  function loadPage() {
    const currentSignal = renewSignal();
    const path = buildURL(`${buildDevicePath(device)}/history`, {
      limit: String(pageSize),
      after: pager.cursor,
      until: new Date(until.value).toJSON() ?? '',
    });
    startPolling(
      currentSignal,
      3000,
      (pollSignal) => requestJSON(path, { signal: pollSignal }),
      (/** @type {HistoryPage} */ page) =>
        render(page, page.next ? 'This page has no entries, but older ones may.' : 'No history for this time.'),
      (error) => {
        const isMissing = hasErrorCode(error, 'unknown_device');
        render(undefined, isMissing ? 'No device has this id.' : formatError(error));
      },
    );
  }

  until.addEventListener('change', () => {
    updateQuery({ until: until.value });
    pager.reset();
    loadPage();
  });
  loadPage();
  const filter = h('label', { class: 'history-filter' }, 'Before', until);
  return createCard('History', filter, omittedNotice, timeline, empty, pager.element);
}

/** @param {OmittedCounts} omitted */
function createOmittedNotice({ calls, connections, failedLogins }) {
  const counts = [
    calls > 0 && formatCount(calls, 'call'),
    connections > 0 && formatCount(connections, 'connection event'),
    failedLogins > 0 && formatCount(failedLogins, 'failed login'),
  ].filter(Boolean);
  return (
    counts.length > 0 &&
    createNotice(
      'warn',
      `Left out of this page: ${counts.join(', ')}`,
      'Events beyond the rate at which the history stores entries are only counted.',
    )
  );
}

/**
 * Returns the item for entry, after a heading if it is the first of its day.
 * @param {HistoryEntry} entry
 * @param {HistoryEntry | undefined} newerEntry
 */
function createTimelineItems(entry, newerEntry) {
  const date = dateFormat.format(new Date(entry.at));
  const isFirstOfDay = !newerEntry || dateFormat.format(new Date(newerEntry.at)) !== date;
  const [tone, content] = entry.type === 'call' ? describeCall(entry) : describeConnection(entry);
  return [
    isFirstOfDay && h('li', { class: 'day' }, date),
    h('li', { class: tone }, h('time', { datetime: entry.at }, formatTime(entry.at)), h('div', {}, ...content)),
  ];
}

/** @typedef {[import('./widgets.js').Tone, import('../lib/dom.js').Child[]]} Description */

/**
 * @param {ConnectionEntry} entry
 * @returns {Description}
 */
function describeConnection({ type, reason, address, protocol, via }) {
  const [tone, title] = connectionEvents[type];
  const details = [address, protocol, via && `through ${via}`].filter(Boolean).join(' · ');
  return [tone, [h('strong', {}, title), reason && h('span', {}, formatSentence(reason)), h('small', {}, details)]];
}

/**
 * @param {import('../lib/types.js').Call} call
 * @returns {Description}
 */
function describeCall(call) {
  const caller = call.direction === 'inbound' ? 'from the device' : `by ${call.subject ?? call.key}`;
  const details = [formatDelivery(call), call.persistent && 'persistent', caller].filter(Boolean).join(' · ');
  const link = createCallLink(call.transactionId, truncateMethod(call.method));
  return ['plain', [link, createOutcomeBadge(call), h('small', {}, details)]];
}
