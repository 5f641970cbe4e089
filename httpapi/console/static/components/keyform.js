// The fields of an API key.

import { h, setText } from '../lib/dom.js';
import { formatLabels } from '../lib/labels.js';
import { formatPatterns, parsePatterns } from '../lib/patterns.js';
import { FieldError, parseLabelField } from './form.js';
import { createCheckbox, createField, createSelect, createTextInput } from './widgets.js';

/** @typedef {import('../lib/types.js').Key} Key */

/** @type {Record<string, {title: string, description: string, unusedFields: string[]}>} */
export const roles = {
  caller: { title: 'Caller', description: 'Calls devices and reads, within its scope.', unusedFields: [] },
  viewer: { title: 'Viewer', description: 'Reads within its scope, without params or replies.', unusedFields: [] },
  provisioner: {
    title: 'Provisioner',
    description: 'Creates devices within its scope, and does nothing else.',
    unusedFields: ['methods', 'maxInFlight'],
  },
  admin: {
    title: 'Admin',
    description: 'Does everything, on every device.',
    unusedFields: ['devices', 'labels', 'methods'],
  },
};

/**
 * @param {string} time
 * @returns {string} The value of a datetime-local input.
 */
function formatLocalTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/**
 * A blank input removes the scope, unless the scope allows nothing.
 * @param {string} name
 * @param {string[] | undefined} scope
 */
function createScopeInput(name, scope) {
  const blankValue = scope?.length === 0 ? scope : null;
  const input = createTextInput(name, formatPatterns(scope ?? []), { placeholder: blankValue ? 'None' : 'All' });
  return { input, read: () => parsePatterns(input.value) ?? blankValue };
}

/**
 * @param {string} name
 * @param {number | undefined} limit
 * @param {string} step
 */
function createLimitInput(name, limit, step) {
  const input = h('input', { name, type: 'number', min: 0, step, value: limit, placeholder: 'No limit' });
  return { input, read: () => input.valueAsNumber || null };
}

/**
 * @param {Key} [key] Undefined for a new key.
 * @returns {import('./resourcedialogs.js').ResourceForm}
 */
export function createKeyForm(key) {
  const name = createTextInput('name', '', { required: true });
  const sas = h('input', { type: 'checkbox', name: 'sas' });
  const role = createSelect(
    'Role',
    Object.entries(roles)
      .filter(([value]) => !key || (value === 'provisioner') === (key.role === 'provisioner'))
      .map(([value, { title }]) => [value, title]),
    key?.role ?? null,
  );
  role.name = 'role';
  const roleHint = h('span');
  const labels = createTextInput('labels', formatLabels(key?.labels ?? {}), { placeholder: 'Any' });
  const expiresAt = h('input', {
    name: 'expiresAt',
    type: 'datetime-local',
    value: key?.expiresAt && formatLocalTime(key.expiresAt),
  });
  const controls = {
    devices: createScopeInput('devices', key?.devices),
    labels: { input: labels, read: () => (labels.value.trim() ? parseLabelField(labels.value) : null) },
    methods: createScopeInput('methods', key?.methods),
    rate: createLimitInput('rate', key?.rate, 'any'),
    maxInFlight: createLimitInput('maxInFlight', key?.maxInFlight, '1'),
    expiresAt: { input: expiresAt, read: () => (expiresAt.value ? new Date(expiresAt.value).toISOString() : null) },
  };
  const content = [
    !key && createField('Name', name),
    createField('Role', role, roleHint),
    createField('Devices', controls.devices.input, 'Ids, with commas between and * for any text, such as pump-*.'),
    createField('Labels', labels, 'Only the devices that have all of these, such as site: berlin.'),
    createField('Methods', controls.methods.input, 'Such as get*, start.'),
    h(
      'div',
      { class: 'fields' },
      createField('Calls a second', controls.rate.input),
      createField('Open calls', controls.maxInFlight.input),
    ),
    createField('Expiry', expiresAt, 'In your time zone. Blank means never.'),
    !key && createCheckbox('Also issue a connection string for Azure IoT Hub clients', sas),
  ];

  /** @param {string} field */
  const isUnused = (field) => roles[role.value].unusedFields.includes(field);
  function showFieldsOfRole() {
    setText(roleHint, roles[role.value].description);
    for (const [field, { input }] of Object.entries(controls)) {
      input.closest('.field')?.toggleAttribute('hidden', isUnused(field));
    }
  }
  role.addEventListener('change', showFieldsOfRole);
  showFieldsOfRole();

  function readName() {
    const text = name.value.trim();
    if (isDotSegment(text)) throw new FieldError('name', 'A browser cannot put this name in a URL.');
    return text;
  }
  const readValues = () => ({
    ...(!key && { name: readName(), sas: sas.checked }),
    role: role.value,
    ...Object.fromEntries(
      Object.entries(controls).map(([field, { read }]) => [field, isUnused(field) ? null : read()]),
    ),
  });
  return { content, readValues };
}

/** @param {string} name */
export const isDotSegment = (name) => name === '.' || name === '..';
