// The dialogs that add and edit a device.

import { buildURL, RequestError, sendJSON } from '../lib/api.js';
import { buildDevicePath, fetchDevice } from '../lib/devices.js';
import { generateSecret } from '../lib/random.js';
import {
  buildDeviceChange,
  createDeviceFields,
  getStoredValues,
  labelPrefix,
  throwDeviceFieldError,
} from './devicefields.js';
import { showToken } from './devicetoken.js';
import { showFormDialog } from './dialog.js';
import { FieldError } from './form.js';
import { showToast } from './widgets.js';

/** @typedef {import('../lib/devices.js').DeviceReport} DeviceReport */
/** @typedef {import('./devicefields.js').DeviceValues} DeviceValues */

/** @param {AbortSignal} signal The page's. The new device's page opens only if the user has not left. */
export async function addDevice(signal) {
  const fields = createDeviceFields();
  const path = 'devices?createOnly=true';
  const headers = { 'X-Token-Seed': generateSecret() }; // so that a repeat returns the same token
  const added = await showFormDialog({
    title: 'Add a device',
    content: fields.content,
    submitLabel: 'Add the device',
    unknownOutcomeAdvice: 'Try again with the same values: that adds no second device, and shows a generated token.',
    async submit() {
      const values = fields.readValues();
      const change = buildDeviceChange(values, values.keys());
      /** @type {import('../lib/upload.js').ImportResult} */
      const saved = await sendJSON('POST', path, change, { headers }).catch(throwDeviceFieldError);
      return { id: String(values.get('id')), token: Object.values(saved.tokens).at(0) };
    },
  });
  if (!added) return;
  if (added.token) await showToken(added.id, added.token);
  showToast(`Added ${added.id}.`);
  if (!signal.aborted) location.hash = buildURL('#/device', { id: added.id });
}

/** @param {DeviceReport} device */
export async function editDevice(device) {
  const fields = createDeviceFields(device);
  const knownValues = getStoredValues(device);
  /** @type {Set<string>} The fields of requests that may have been applied, which every later request sets again. */
  const sentNames = new Set();

  /** @returns {Promise<DeviceReport>} */
  async function saveEdits() {
    const values = fields.readValues();
    const allNames = [...values.keys(), ...knownValues.keys()];
    const names = new Set([...allNames.filter((name) => values.get(name) !== knownValues.get(name)), ...sentNames]);
    if (!values.has('sasKeys')) names.delete('sasKeys'); // blank keeps them
    const current = await fetchDevice(device.id);
    checkConflicts(names, { knownValues, values, currentValues: getStoredValues(current) });
    const headers = { 'If-Match': `"${current.revision}"` };
    try {
      return await sendJSON('PATCH', buildDevicePath(device.id), buildDeviceChange(values, names), { headers });
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      if (error.code === 'precondition_failed') return saveEdits();
      if (error.isOutcomeUnknown) names.forEach((name) => sentNames.add(name));
      return throwDeviceFieldError(error);
    }
  }

  const saved = await showFormDialog({
    title: `Edit ${device.id}`,
    content: fields.content,
    submitLabel: 'Save changes',
    submit: saveEdits,
  });
  if (!saved) return;
  if (saved.token) await showToken(device.id, saved.token, 'It replaces the client id as the device’s login.');
  showToast(`Saved ${device.id}.`);
}

/**
 * Throws for the first of names that has been changed elsewhere, and updates knownValues, so that saving again
 * replaces that change.
 * @param {Set<string>} names
 * @param {{knownValues: DeviceValues, values: DeviceValues, currentValues: DeviceValues}} versions
 */
function checkConflicts(names, { knownValues, values, currentValues }) {
  for (const name of names) {
    const current = currentValues.get(name);
    if (current === knownValues.get(name) || current === values.get(name)) continue;
    knownValues.set(name, current);
    const isLabel = name.startsWith(labelPrefix);
    const subject = isLabel ? `The label ${name.slice(labelPrefix.length)}` : 'This';
    const change = current === undefined ? 'removed' : `changed to “${current}”`;
    throw new FieldError(
      isLabel ? 'labels' : name,
      `${subject} has been ${change} since you opened the form. Save again to replace that with your value.`,
    );
  }
}
