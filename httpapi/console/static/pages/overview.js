import { requestJSON } from '../lib/api.js';
import { getCallTime } from '../lib/calllist.js';
import { maxTimestamp } from '../lib/callrecord.js';
import { h, updateChildren, setText } from '../lib/dom.js';
import {
  formatCompact,
  formatCount,
  formatDuration,
  formatError,
  formatInteger,
  formatTime,
  formatTimestamp,
} from '../lib/format.js';
import { startPolling } from '../lib/abort.js';
import { estimateLatency, sumDeltas } from '../lib/monitor.js';
import { createCallLink, createOutcomeBadge } from '../components/callstate.js';
import { createDeviceLink, createPresenceBadge } from '../components/device.js';
import { createPlot } from '../components/plot.js';
import { createCard, createSelect, createHeading, createNotice } from '../components/widgets.js';

/** @typedef {import('../lib/types.js').Limits} Limits */

const pollInterval = 5000;

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createOverviewPage({ session: { monitor, key }, signal }) {
  const minutes = createSelect(
    'Period',
    [
      ['1', 'Last minute'],
      ['5', 'Last 5 minutes'],
      ['15', 'Last 15 minutes'],
    ],
    '1',
  );
  const node = h('span');
  const tiles = h('div', { class: 'tiles' });
  const lists = h('div', { class: 'columns' });
  /** @type {Limits | undefined} */
  let limits;

  const permits = createPlot('Permits in use', formatCompact, [
    { name: 'In flight', color: 'first', value: ({ inFlight }) => inFlight },
    { name: 'Callers waiting', color: 'second', value: ({ waiting }) => waiting },
  ]);
  const hasDeviceScope = Boolean(key.devices || key.labels);
  const plots = hasDeviceScope
    ? [permits]
    : [
        createPlot('Calls a second', formatCompact, [
          { name: 'Ended', color: 'first', value: ({ delta }) => delta && delta.calls / delta.seconds },
        ]),
        createPlot('Latency', formatDuration, [
          { name: 'Median', color: 'first', value: ({ median }) => median },
          { name: 'p99', color: 'second', value: ({ p99 }) => p99 },
        ]),
        createPlot('Errors a second', formatCompact, [
          { name: 'Failed', color: 'failure', value: ({ delta }) => delta && delta.failed / delta.seconds },
        ]),
        permits,
      ];
  const plotGrid = h('div', { class: 'columns' }, ...plots.map(({ element }) => element));

  function render() {
    const { status } = monitor;
    const span = Number(minutes.value) * 60_000;
    const from = Date.now() - span;
    const samples = monitor.samples.filter(({ at }) => at >= from);
    const delta = sumDeltas(samples);
    const { median, p99 = 0 } = estimateLatency(status, delta);
    for (const { show } of plots) show(samples, from, span);
    const readAt = monitor.samples.at(-1)?.at;
    const age = monitor.errorText && readAt ? `, as of ${formatTime(readAt)}` : '';
    const nodes = status?.nodes && `A cluster of ${formatCount(status.nodes.length, 'node')}`;
    setText(node, (nodes ?? `Node ${status?.node ?? '…'}`) + age);
    for (const element of [tiles, plotGrid, lists]) element.classList.toggle('stale', monitor.errorText !== '');
    updateChildren(
      tiles,
      createTile(
        'Devices online',
        status && formatInteger(status.devicesOnline),
        hasDeviceScope ? 'in this key’s scope' : 'ready for commands',
      ),
      createTile(
        'In flight',
        status && formatInteger(status.inFlight),
        limits && `of ${formatInteger(limits.global + limits.oneway)} permits`,
      ),
      createTile(
        'Queued',
        status?.queued === undefined ? undefined : formatInteger(status.queued),
        h('a', { href: '#/calls?kind=persistent&state=queued' }, 'persistent commands'),
      ),
      ...(hasDeviceScope
        ? []
        : [
            createTile(
              'Calls a second',
              delta && formatCompact(delta.calls / delta.seconds),
              delta && `${formatCount(delta.calls, 'call')} in ${Math.round(delta.seconds)} s`,
            ),
            createTile(
              'Median latency',
              median === undefined ? undefined : `≈${formatDuration(median)}`,
              median === undefined ? '' : `p99 ≈${formatDuration(p99)}`,
            ),
            createTile(
              'Failed',
              delta?.calls ? `${formatCompact((100 * delta.failed) / delta.calls)}%` : undefined,
              delta && formatCount(delta.failed, 'call'),
            ),
          ]),
    );
  }
  monitor.addEventListener('change', render, { signal });
  minutes.addEventListener('change', render);
  startPolling(
    signal,
    pollInterval,
    (pollSignal) => requestJSON('limits', { signal: pollSignal }),
    (/** @type {Limits} */ loaded) => {
      limits = loaded;
      render();
    },
    () => {
      limits = undefined;
    },
  );
  render();

  const unreachable = createPolledList(
    signal,
    'devices?online=false&limit=5',
    'No registered device is out of reach.',
    (/** @type {import('../lib/types.js').DeviceList} */ { devices }) =>
      devices.map((device) =>
        h('li', {}, createDeviceLink(device.id), h('span', {}, device.name), createPresenceBadge(device)),
      ),
  );
  const failures = createPolledList(
    signal,
    `calls?state=failed&endedBefore=${maxTimestamp}&limit=5`,
    'No call has failed lately.',
    (/** @type {{calls: import('../lib/types.js').Call[]}} */ { calls }) =>
      calls.map((call) =>
        h(
          'li',
          {},
          createDeviceLink(call.device),
          h('span', {}, createCallLink(call.transactionId, call.method), ` · ${formatTimestamp(getCallTime(call))}`),
          createOutcomeBadge(call),
        ),
      ),
  );
  lists.append(
    createCard('Unreachable devices', h('a', { href: '#/devices?show=offline' }, 'See all'), unreachable),
    createCard('Latest failures', h('a', { href: '#/calls?state=failed' }, 'See all'), failures),
  );
  return h(
    'div',
    { class: 'page' },
    createHeading('Overview', node, minutes),
    hasDeviceScope &&
      createNotice(
        'plain',
        'This key covers only some devices',
        'Rate, latency and errors count every device’s calls, so they are not shown.',
      ),
    tiles,
    plotGrid,
    lists,
  );
}

/**
 * @param {string} name
 * @param {string | undefined} value
 * @param {import('../lib/dom.js').Child} description
 */
const createTile = (name, value, description) =>
  h('div', { class: 'card tile' }, h('span', {}, name), h('strong', {}, value ?? '–'), h('small', {}, description));

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {string} path
 * @param {string} empty
 * @param {(response: T) => HTMLElement[]} createItems
 */
function createPolledList(signal, path, empty, createItems) {
  const list = h('ul', { class: 'shortlist' });
  const showMessage = (/** @type {string} */ text) => updateChildren(list, h('li', { class: 'empty' }, text));
  startPolling(
    signal,
    pollInterval,
    (pollSignal) => requestJSON(path, { signal: pollSignal }).then(createItems),
    (items) => (items.length > 0 ? updateChildren(list, ...items) : showMessage(empty)),
    (error) => showMessage(formatError(error)),
  );
  return list;
}
