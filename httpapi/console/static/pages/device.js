import { hasErrorCode, requestJSON } from '../lib/api.js';
import { fetchDevice } from '../lib/devices.js';
import { h, updateChildren } from '../lib/dom.js';
import { subscribeToEvents } from '../lib/events.js';
import { formatError } from '../lib/format.js';
import { startPolling } from '../lib/abort.js';
import { canCall, isAdmin } from '../lib/permissions.js';
import { createCallFeed } from '../components/callfeed.js';
import { createCallForm } from '../components/callform.js';
import { createLabelLinks, createPresenceBadge } from '../components/device.js';
import { createDeviceActions } from '../components/deviceactions.js';
import { createHistoryCard } from '../components/devicehistory.js';
import { createQueueCard } from '../components/devicequeue.js';
import { createConnectionDetails, createDiagnosticLists } from '../components/diagnosis.js';
import { createPacketFeed } from '../components/packetfeed.js';
import { createStatusNotice } from '../components/reachability.js';
import { createBackLink, createCard, createHeading, createNotice } from '../components/widgets.js';

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createDevicePage(pageContext) {
  const { session, signal, query } = pageContext;
  const id = query.get('id') ?? '';
  if (/^\.{0,2}$/.test(id)) {
    return h(
      'div',
      { class: 'page' },
      createHeading('Device', id),
      createNotice('bad', 'A browser cannot put this id in a URL', 'Use the command line for this device.'),
    );
  }
  const about = h('span', { class: 'about' });
  const presence = h('span');
  const summary = h('div', { role: 'status' });
  const connection = h('div', { class: 'connection' });
  const diagnostics = h('div');
  const actions = createDeviceActions(signal);

  /** @param {[import('../lib/devices.js').DeviceReport, import('../lib/types.js').Limits]} responses */
  function render([report, limits]) {
    const gatewayLoad = { inFlight: session.monitor.status?.inFlight ?? 0, limit: limits.global };
    actions.update(report);
    updateChildren(about, report.name ? h('span', {}, report.name) : undefined, createLabelLinks(report.labels));
    updateChildren(presence, createPresenceBadge(report));
    updateChildren(summary, createStatusNotice(report, gatewayLoad));
    updateChildren(connection, ...createConnectionDetails(report));
    updateChildren(diagnostics, ...createDiagnosticLists(report));
  }
  startPolling(
    signal,
    1000,
    (pollSignal) => Promise.all([fetchDevice(id, pollSignal), requestJSON('limits', { signal: pollSignal })]),
    render,
    (error) => {
      for (const stale of [presence, connection, diagnostics]) updateChildren(stale);
      if (hasErrorCode(error, 'unknown_device')) {
        actions.update(undefined);
        updateChildren(about);
        updateChildren(summary, createNotice('bad', 'No device has this id', 'It may have been deleted.'));
      } else {
        updateChildren(summary, createNotice('bad', 'No diagnosis', formatError(error)));
      }
    },
  );

  const packets = createPacketFeed(signal);
  const calls = createCallFeed(signal, { device: id, state: '', maxCount: 20 });
  const setError = (/** @type {string} */ errorText) =>
    [packets, calls.feed].forEach((feed) => feed.setError(errorText));
  subscribeToEvents(id, signal, {
    onOpen() {
      setError('');
      calls.loadRecentCalls();
    },
    onEvent(name, data) {
      if (name === 'packet') packets.add(JSON.parse(data));
      if (name === 'call') calls.add(data);
    },
    onDisconnect(reason) {
      setError(reason);
      calls.loadRecentCalls(); // the list may work while the gateway has no stream to spare
    },
  });

  return h(
    'div',
    { class: 'page device' },
    createBackLink('Devices', '#/devices'),
    createHeading(id, about, presence, isAdmin(session.key) && actions.element),
    h('section', { class: 'card body', 'aria-label': 'Diagnosis' }, summary, connection, diagnostics),
    h(
      'div',
      { class: 'columns' },
      canCall(session.key) && createCard('Call', undefined, createCallForm(pageContext, id)),
      createCard('Live packets', packets.controls, packets.element),
    ),
    createQueueCard(pageContext, id),
    createCard('Calls', calls.feed.controls, calls.feed.element),
    createHistoryCard(pageContext, id),
  );
}
