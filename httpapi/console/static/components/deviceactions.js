// An admin's buttons on a device's page.

import { hasErrorCode, sendJSON } from '../lib/api.js';
import { buildDevicePath, fetchDevice } from '../lib/devices.js';
import { h } from '../lib/dom.js';
import { formatCount } from '../lib/format.js';
import { getLastURL } from '../lib/route.js';
import { editDevice } from './deviceform.js';
import { rotateToken } from './devicetoken.js';
import { confirmAction } from './dialog.js';
import { createButton, showToast } from './widgets.js';

/** @typedef {import('../lib/devices.js').DeviceReport} DeviceReport */

/** @param {AbortSignal} signal */
export function createDeviceActions(signal) {
  /** @type {DeviceReport} The buttons are hidden until it is set. */
  let device;
  const element = h(
    'div',
    { class: 'actions', hidden: true },
    createButton('Edit', () => editDevice(device)),
    createButton('Rotate token', () => rotateToken(device)),
    createButton('Delete', () => deleteDevice(device, signal)),
  );
  return {
    element,
    /** @param {DeviceReport | undefined} report Undefined if the device does not exist. */
    update(report) {
      element.hidden = !report?.uuid;
      if (report) device = report;
    },
  };
}

/**
 * @param {unknown} error
 * @returns {true} If error says that the device does not exist. Any other error is thrown.
 */
function acceptMissingDevice(error) {
  if (hasErrorCode(error, 'unknown_device')) return true;
  throw error;
}

/**
 * @param {DeviceReport} device
 * @param {AbortSignal} signal
 */
async function deleteDevice({ id, uuid, queued = 0, gateway }, signal) {
  const isDeleted = await confirmAction({
    title: `Delete ${id}?`,
    content: [
      'This deletes 1 device with its history and retained messages, and disconnects it. It cannot be undone.',
      queued > 0 && `Its ${formatCount(queued, 'open persistent command')} will fail.`,
      gateway && 'The devices that connect through it become unreachable.',
    ],
    submitLabel: 'Delete the device',
    submit: () => sendJSON('DELETE', buildDevicePath(id)).catch(acceptMissingDevice),
    recover: () => fetchDevice(id).then((current) => (current.uuid === uuid ? undefined : true), acceptMissingDevice),
  });
  if (!isDeleted) return;
  showToast(`Deleted ${id}.`);
  if (!signal.aborted) location.hash = getLastURL('#/devices');
}
