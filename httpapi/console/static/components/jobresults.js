// A job's result for each device, a page at a time.

import { buildURL, requestJSON } from '../lib/api.js';
import { h, setText, updateChildren } from '../lib/dom.js';
import { formatInteger, formatTimestamp } from '../lib/format.js';
import { buildJobPath } from '../lib/jobs.js';
import { updateQuery } from '../lib/route.js';
import { createOutcomeBadge, formatDelivery, formatErrorCode } from './callstate.js';
import { createDeviceLink } from './device.js';
import { targetStates } from './jobstate.js';
import { createLiveView } from './liveview.js';
import { createPager } from './pager.js';
import { createBadge, createCard, createRow, createSelect, createTable } from './widgets.js';

/** @typedef {import('../lib/jobtypes.js').JobResult} JobResult */

const pageSize = 50;

/** @param {{state: string, code: string}} cause */
export function formatCause({ state, code }) {
  if (state !== 'skipped') return formatErrorCode(code);
  /** @type {Record<string, string>} */
  const skipReasons = {
    cancelled: 'The job stopped first',
    timeout: 'The deadline passed',
    device_offline: 'Offline until the deadline',
    unknown_device: 'The device was deleted',
  };
  return skipReasons[code] ?? formatErrorCode(code);
}

/**
 * @param {import('../lib/types.js').PageContext} pageContext
 * @param {string} id
 */
export function createJobResults({ signal, query }, id) {
  /** @type {[string, string][]} */
  const stateOptions = targetStates.map((state) => [state, formatErrorCode(state)]);
  const select = createSelect('Result', [['', 'Any result'], ...stateOptions], null);
  const causeOption = h('option');
  const body = h('tbody');
  const empty = h('p', { class: 'empty', role: 'status' });
  const pager = createPager(query, () => view.refresh());
  let filter = { state: query.get('state') ?? '', code: query.get('code') ?? '' };

  function showFilter() {
    causeOption.remove();
    select.value = filter.state;
    if (!filter.code) return;
    causeOption.textContent = `${formatErrorCode(filter.state || 'any')}: ${formatCause(filter)}`;
    select.append(causeOption);
    causeOption.selected = true;
  }

  /** @param {typeof filter} newFilter */
  function setFilter(newFilter) {
    filter = newFilter;
    showFilter();
    updateQuery(filter);
    updateChildren(body);
    pager.reset();
    view.refresh();
  }

  /** @param {{results: JobResult[], next: string | null}} page */
  function render({ results, next }) {
    const firstNumber = pager.pageIndex * pageSize + 1;
    const range = `Results ${formatInteger(firstNumber)} to ${formatInteger(firstNumber + results.length - 1)}`;
    updateChildren(body, ...results.map(createResultRow));
    pager.update(next, results.length > 0 ? range : '');
    setText(empty, results.length > 0 ? '' : 'No result matches.');
  }

  const buildPath = () =>
    buildURL(`${buildJobPath(id)}/results`, { ...filter, limit: String(pageSize), after: pager.cursor });
  const table = createTable('list job-results', ['Device', 'Result', 'Delivery', 'Stage', 'Ended', 'Record'], body);
  const view = createLiveView(
    { signal, interval: 2000, load: (loadSignal) => requestJSON(buildPath(), { signal: loadSignal }), render },
    createCard('Results', select, table, empty, pager.element),
  );
  select.addEventListener('input', () => setFilter({ state: select.value, code: '' }));
  showFilter();
  return {
    ...view,
    /** @param {typeof filter} cause */
    showCause(cause) {
      setFilter(cause);
      select.focus();
      view.element.scrollIntoView();
    },
  };
}

/** @param {JobResult} result */
function createResultRow({ device, state, code = '', delivery, stage, endedAt, transactionId }) {
  const isCall = state !== 'pending' && state !== 'skipped';
  const deliveryText = isCall ? formatDelivery({ state, code, delivery }) : 'Not sent';
  const recordURL = transactionId && buildURL('#/call', { id: transactionId });
  return createRow(
    createDeviceLink(device),
    h(
      'div',
      {},
      isCall ? createOutcomeBadge({ state, code }) : createBadge('plain', formatErrorCode(state)),
      state === 'skipped' && code && h('small', {}, formatCause({ state, code })),
    ),
    delivery === 'not_sent' && (state === 'pending' || state === 'running') ? 'Not sent yet' : deliveryText,
    stage ? String(stage) : '',
    endedAt && formatTimestamp(endedAt),
    recordURL && h('a', { href: recordURL, 'aria-label': `Open the record of ${device}` }, 'Open'),
  );
}
