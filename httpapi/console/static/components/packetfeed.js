// The packets that go to and come from one device.

import { h } from '../lib/dom.js';
import { formatBytes, formatTime } from '../lib/format.js';
import { showDialog } from './dialog.js';
import { Feed } from './feed.js';
import { createButton, createCodeBlock, createDescriptionList, createNotice, createRow } from './widgets.js';

/** @typedef {import('../lib/types.js').Packet} Packet */

const previewLength = 200;

/**
 * @param {AbortSignal} signal
 * @returns {Feed<Packet>}
 */
export const createPacketFeed = (signal) =>
  new Feed(signal, {
    kind: 'packets',
    columns: ['Time', 'Packet', 'Topic and payload'],
    empty: 'Packets appear here as the device sends or gets them.',
    maxCount: 100,
    createRow: createPacketRow,
  });

/** @param {Packet} packet */
function createPacketRow(packet) {
  const { at, direction, type, topic, payload, payloadBase64, size } = packet;
  const directionText = direction === 'in' ? 'From the device' : 'To the device';
  const directionBadge = h('span', { class: `direction ${direction}`, title: directionText }, direction);
  const content = payload ?? (payloadBase64 && `Base64: ${payloadBase64}`);
  const bytes = size ? formatBytes(size) : '';
  const shownSize = payload ? new Blob([payload]).size : atob(payloadBase64 ?? '').length;
  const isTruncated = Boolean(content) && shownSize < (size ?? 0);
  const showPacket = () =>
    showDialog(
      type,
      createDescriptionList([
        ['Time', formatTime(at)],
        ['Direction', directionText],
        ['Topic', h('code', {}, topic)],
        ['Size', bytes],
      ]),
      isTruncated &&
        createNotice('warn', 'Truncated payload', `These are the first ${formatBytes(shownSize)} of ${bytes}.`),
      content && createCodeBlock(content),
    );
  return createRow(
    formatTime(at),
    h('span', { class: 'packet' }, directionBadge, type),
    topic &&
      h(
        'div',
        {},
        createButton(topic.slice(0, previewLength), showPacket, { class: 'link id', 'aria-haspopup': 'dialog' }),
        h('code', {}, content?.slice(0, previewLength) ?? bytes),
        isTruncated && h('small', {}, `Truncated, from ${bytes}`),
      ),
  );
}
