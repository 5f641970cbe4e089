import { createRenewableSignal } from '../lib/abort.js';
import { buildURL } from '../lib/api.js';
import { h, setChildren } from '../lib/dom.js';
import { subscribeToEvents } from '../lib/events.js';
import { formatCount } from '../lib/format.js';
import { updateQuery } from '../lib/route.js';
import { createCallFeed } from '../components/callfeed.js';
import { createPager } from '../components/pager.js';
import { createButton, createField, createHeading, createSelect, noAutocorrect } from '../components/widgets.js';

const maxCallCount = 50;

/** @type {[string, string][]} */
const stateOptions = [
  ['', 'Any'],
  ['failed', 'Failed'],
  ['succeeded', 'Succeeded'],
  ['queued', 'Queued'],
  ['running', 'Running'],
  ['cancelled', 'Cancelled'],
];

/** @type {[string, string][]} */
const kindOptions = [
  ['', 'Any'],
  ['persistent', 'Persistent'],
  ['inbound', 'From devices'],
];

function createLookupForm() {
  const input = h('input', {
    ...noAutocorrect,
    name: 'transactionId',
    class: 'id',
    required: true,
    'aria-label': 'Transaction id',
    placeholder: 'Transaction id',
  });
  const form = h('form', { class: 'lookup', role: 'search' }, input, h('button', { class: 'button' }, 'Find'));
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    location.hash = buildURL('#/call', { id: input.value.replace(/["\s]/g, '') });
  });
  return form;
}

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createCallsPage({ session, signal, query }) {
  /** @type {(name: string, attributes: import('../lib/dom.js').Attributes) => HTMLInputElement} */
  const createInput = (name, attributes) =>
    h('input', { ...noAutocorrect, type: 'search', name, value: query.get(name) ?? '', ...attributes });
  const fields = {
    device: createInput('device', { placeholder: 'Exact id' }),
    method: createInput('method', { placeholder: 'Exact name' }),
    state: createSelect('Outcome', stateOptions, query.get('state')),
    kind: createSelect('Kind', kindOptions, query.get('kind')),
    before: createInput('before', { type: 'datetime-local', max: '9999-01-01T00:00' }),
    job: createInput('job', {}),
  };
  fields.state.name = 'state';
  fields.kind.name = 'kind';
  const filters = h(
    'div',
    { class: 'call-filters' },
    createField('Device', fields.device),
    createField('Method', fields.method),
    createField('Outcome', fields.state),
    createField('Kind', fields.kind),
    createField('Before', fields.before),
    fields.job.value && createField('Job', fields.job),
  );
  const clearButton = createButton('Clear filters', clearFilters, { class: 'button small' });
  const controls = h('div', { class: 'end' });
  const list = h('div');
  const pager = createPager(query, subscribe);
  const renewSignal = createRenewableSignal(signal);

  const readFilter = () =>
    /** @type {Record<keyof typeof fields, string>} */ (
      Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field.value.trim()]))
    );

  function subscribe() {
    const currentSignal = renewSignal();
    const filter = readFilter();
    clearButton.hidden = !Object.values(filter).some(Boolean);
    const { feed, add, loadRecentCalls } = createCallFeed(
      currentSignal,
      { ...filter, before: filter.before && new Date(filter.before).toISOString(), maxCount: maxCallCount },
      {
        session,
        cursor: pager.cursor,
        onRender: (next, rowCount) =>
          pager.update(next, rowCount > 0 ? `Page ${pager.pageIndex + 1} · ${formatCount(rowCount, 'call')}` : ''),
      },
    );
    setChildren(controls, feed.controls);
    setChildren(list, feed.element);
    subscribeToEvents(filter.device, currentSignal, {
      onOpen() {
        feed.setError('');
        loadRecentCalls();
      },
      onEvent(name, data) {
        if (name === 'call') add(data);
      },
      onDisconnect(reason) {
        feed.setError(reason);
        loadRecentCalls(); // the list may work while the gateway has no stream to spare
      },
    });
  }

  function applyFilters() {
    if (signal.aborted) return; // a field that is removed with the page fires change
    updateQuery(readFilter());
    pager.reset();
    subscribe();
  }

  function clearFilters() {
    for (const field of Object.values(fields)) field.value = '';
    fields.device.focus();
    applyFilters();
  }
  filters.addEventListener('change', applyFilters);
  subscribe();

  return h(
    'div',
    { class: 'page' },
    createHeading('Calls', 'The latest first. Choose a method to see the whole record.', createLookupForm()),
    h(
      'section',
      { class: 'card' },
      filters,
      h('div', { class: 'toolbar call-controls' }, clearButton, controls),
      list,
      pager.element,
    ),
  );
}
