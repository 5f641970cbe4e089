// A device's link, presence badge and labels.

import { buildURL } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { formatLabels } from '../lib/labels.js';
import { createBadge } from './widgets.js';

/** @type {Record<import('../lib/types.js').OfflineReason, [import('./widgets.js').Tone, string]>} */
export const problemBadges = {
  not_subscribed: ['warn', 'Not subscribed'],
  disconnected: ['bad', 'Disconnected'],
  never_connected: ['plain', 'Never connected'],
  unavailable: ['warn', 'Unavailable'],
};

/** @param {import('../lib/types.js').Device} device */
export function createPresenceBadge({ problem, disabled }) {
  if (!problem) return createBadge('good', 'Online');
  return disabled ? createBadge('plain', 'Disabled') : createBadge(...problemBadges[problem]);
}

/** @param {string} id */
export const createDeviceLink = (id) => h('a', { class: 'id', href: buildURL('#/device', { id }), title: id }, id);

/**
 * @param {Record<string, string>} labels
 * @param {(name: string) => HTMLElement} createChip
 */
export const createLabelList = (labels, createChip = () => h('span', { class: 'label' })) =>
  h(
    'span',
    { class: 'labels' },
    ...Object.keys(labels)
      .sort()
      .map((name) => {
        const chip = createChip(name);
        chip.append(h('span', {}, `${name}:`), ` ${labels[name]}`);
        return chip;
      }),
  );

/**
 * The Tab key skips these links, and moves from device to device. The label filter is the keyboard equivalent.
 * @param {Record<string, string>} labels
 */
export const createLabelLinks = (labels) =>
  createLabelList(labels, (name) => {
    const href = buildURL('#/devices', { label: formatLabels({ [name]: labels[name] }) });
    return h('a', { class: 'label', tabindex: '-1', href });
  });
