// Renders a device's diagnosis.

import { h } from '../lib/dom.js';
import { formatCount, formatInteger, formatTimestamp } from '../lib/format.js';
import { createDeviceLink } from './device.js';
import { createDescriptionList } from './widgets.js';

/** @typedef {import('../lib/devices.js').DeviceReport} DeviceReport */

/** @param {DeviceReport} report */
export function createConnectionDetails(report) {
  const { connectedSince, lastSeenAt, lastDisconnect, subscriptions, via, queued } = report;
  const limit = report.limit ?? report.maxInFlight;
  return [
    createDescriptionList([
      ['Profile', report.profile],
      ['Topic', report.topic && h('code', {}, report.topic)],
      ['Through', via && createDeviceLink(via)],
      ['Presence', report.presence],
      ['SAS keys', report.sasKeyCount ? formatInteger(report.sasKeyCount) : undefined],
      ['Old token', report.graceEndsAt && `works until ${formatTimestamp(report.graceEndsAt)}`],
    ]),
    createDescriptionList([
      ['In flight', formatInteger(report.inFlight) + (limit ? ` of ${formatInteger(limit)}` : '')],
      ['Callers waiting', formatInteger(report.waiting)],
      ['Persistent', queued === undefined ? 'Unknown' : formatCount(queued, 'open command')],
    ]),
    createDescriptionList([
      ['Connected', connectedSince && `since ${formatTimestamp(connectedSince)}`],
      ['Address', report.address],
      ['Protocol', report.protocol],
      ['Last seen', lastSeenAt ? formatTimestamp(lastSeenAt) : 'No record'],
    ]),
    createDescriptionList([
      [
        'Subscriptions',
        subscriptions.length === 0
          ? connectedSince && 'None'
          : h(
              'ul',
              {},
              ...subscriptions.map(({ filter, qos }) =>
                h('li', {}, h('code', {}, filter), h('small', {}, ` QoS ${qos}`)),
              ),
            ),
      ],
      ['Last disconnect', lastDisconnect && `${formatTimestamp(lastDisconnect.at)}: ${lastDisconnect.reason}`],
    ]),
  ];
}

/**
 * Lists the device's rejected, unmatched and unsupported packets.
 * @param {DeviceReport} report
 */
export function createDiagnosticLists(report) {
  /** @type {[string, import('../lib/types.js').DiagnosticEvent[]][]} */
  const lists = [
    ['Refused subscriptions', report.refusedSubscriptions],
    ['Refused publishes', report.refusedPublishes],
    ['Replies that matched no call', report.unmatchedReplies],
    ['Unsupported requests', report.unsupported],
  ];
  return lists.map(
    ([title, events]) =>
      events.length > 0 &&
      h(
        'div',
        { class: 'diagnostics' },
        h('h3', {}, title),
        h(
          'ul',
          {},
          ...events.map(({ at, topic, reason, count }) =>
            h(
              'li',
              {},
              h('code', {}, topic),
              h('span', {}, reason),
              h('small', {}, (count > 1 ? `${formatInteger(count)} times, last at ` : '') + formatTimestamp(at)),
            ),
          ),
        ),
      ),
  );
}
