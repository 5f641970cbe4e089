// The controls of the forms that add and edit a device.

import { RequestError } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { formatCount } from '../lib/format.js';
import { formatLabels } from '../lib/labels.js';
import { FieldError, parseLabelField } from './form.js';
import { createCheckbox, createField, noAutocorrect } from './widgets.js';

/** @typedef {import('../lib/devices.js').DeviceReport} DeviceReport */
/**
 * A device's fields by their names in the API, with one entry "label.NAME" for each label. An unset one is absent.
 * @typedef {Map<string, unknown>} DeviceValues
 */

export const labelPrefix = 'label.';

/** @type {Record<string, string>} */
export const fieldLabels = {
  id: 'Id',
  token: 'Token',
  name: 'Name',
  labels: 'Labels',
  profile: 'Profile',
  topic: 'Topic',
  maxInFlight: 'Commands in flight',
  disabled: 'Disabled',
  sasKeys: 'SAS keys',
  gateway: 'Gateway',
  via: 'Through gateway',
  uuid: 'UUID',
  username: 'MQTT user name',
  clientId: 'MQTT client id',
};

const textNames = /** @type {const} */ (['name', 'profile', 'topic', 'via', 'uuid', 'username', 'clientId']);
const storedNames = /** @type {const} */ ([...textNames, 'maxInFlight', 'disabled', 'gateway']);

/** Suggestions only: the config may define more. */
const builtInProfiles = ['native', 'raw', 'thingsboard', 'azure', 'shelly', 'tasmota', 'zigbee2mqtt'].concat(
  ['device', 'request'].map((suffix) => `zigbee2mqtt-${suffix}`),
);

/**
 * @param {Record<string, unknown>} fields
 * @param {Record<string, string>} labels
 * @returns {DeviceValues}
 */
const collectValues = (fields, labels) =>
  new Map([
    ...Object.entries(fields).filter(([, value]) => value),
    ...Object.entries(labels).map(([name, value]) => /** @type {const} */ ([labelPrefix + name, value])),
  ]);

/** @param {DeviceReport} device */
export const getStoredValues = (device) =>
  collectValues(Object.fromEntries(storedNames.map((name) => [name, device[name]])), device.labels);

/**
 * Returns a request body with the fields in names. It clears those that values lacks.
 * @param {DeviceValues} values
 * @param {Iterable<string>} names
 */
export function buildDeviceChange(values, names) {
  const entries = [...names].map((name) => /** @type {const} */ ([name, values.get(name) ?? null]));
  const labels = entries.filter(([name]) => name.startsWith(labelPrefix));
  return {
    ...Object.fromEntries(entries.filter((entry) => !labels.includes(entry))),
    labels: Object.fromEntries(labels.map(([name, value]) => [name.slice(labelPrefix.length), value])),
  };
}

/**
 * Converts a validation error to a FieldError for the first field that it names, and throws it.
 * @param {unknown} error
 * @returns {never}
 */
export function throwDeviceFieldError(error) {
  if (!(error instanceof RequestError) || error.status !== 400) throw error;
  const reason = error.message.replace(/^device 1(?: \(".*?"\))?: |; nothing was changed$/g, '');
  const [word] = new RegExp(`\\b(?:label|${Object.keys(fieldLabels).join('|')})\\b`).exec(reason) ?? [];
  if (!word) throw new Error(reason);
  const name = word === 'label' ? 'labels' : word;
  const text = reason.startsWith(name) ? reason.replace(name, fieldLabels[name]) : reason;
  throw new FieldError(name, text[0].toUpperCase() + text.slice(1));
}

/** @param {DeviceReport} [device] Omitted for a new device. */
export function createDeviceFields(device) {
  /** @type {Map<string, HTMLInputElement>} */
  const textInputs = new Map();
  /**
   * @param {typeof textNames[number] | 'id' | 'token'} name
   * @param {string} [hint]
   * @param {import('../lib/dom.js').Attributes} attributes
   */
  function createTextField(name, hint, attributes = {}) {
    const input = h('input', { ...noAutocorrect, name, value: device?.[name] ?? '', ...attributes });
    textInputs.set(name, input);
    return createField(fieldLabels[name], input, hint);
  }
  const labels = h(
    'textarea',
    { ...noAutocorrect, name: 'labels', rows: 3, placeholder: 'site: berlin' },
    formatLabels(device?.labels ?? {}, '\n'),
  );
  const maxInFlight = h('input', {
    name: 'maxInFlight',
    type: 'number',
    min: 1,
    max: 1e9,
    placeholder: 'The default limit',
    value: device?.maxInFlight,
  });
  const disabled = h('input', { type: 'checkbox', name: 'disabled', checked: device?.disabled });
  const gateway = h('input', { type: 'checkbox', name: 'gateway', checked: device?.gateway });
  const sasKeys = h('textarea', { ...noAutocorrect, name: 'sasKeys', rows: 2, class: 'id' });
  const removeSASKeys = h('input', { type: 'checkbox', name: 'removeSASKeys' });
  const storedKeys = device?.sasKeyCount ? formatCount(device.sasKeyCount, 'stored key') : '';
  const replacementHint = storedKeys && `They replace the ${storedKeys}, and a blank field changes nothing.`;
  const disconnectHint = device && 'A change disconnects the device.';

  const content = [
    !device &&
      createRowOfFields(
        createTextField('id', 'Cannot be changed later.', { required: true }),
        createTextField('token', 'Leave it blank to generate one.'),
      ),
    createTextField('name'),
    createField(fieldLabels.labels, labels, 'One on each line.'),
    createRowOfFields(
      createTextField('profile', disconnectHint, { list: 'profiles', placeholder: 'native' }),
      createTextField('topic', disconnectHint, { placeholder: 'The id' }),
      createField(fieldLabels.maxInFlight, maxInFlight),
    ),
    h('datalist', { id: 'profiles' }, ...builtInProfiles.map((value) => h('option', { value }))),
    createCheckbox('Disabled: it is disconnected, and cannot log in', disabled),
    createSection(
      'Azure IoT Hub',
      createField(fieldLabels.sasKeys, sasKeys, `One or two in base64, one on each line. ${replacementHint}`),
      storedKeys && createCheckbox(`Remove the ${storedKeys}`, removeSASKeys),
    ),
    createSection(
      'ThingsBoard',
      createCheckbox('It is a gateway for other devices', gateway),
      createRowOfFields(createTextField('via'), createTextField('uuid', 'Blank generates one.')),
      createRowOfFields(createTextField('username'), createTextField('clientId')),
    ),
  ];

  function readSASKeys() {
    const keys = sasKeys.value.split(/\s+/).filter(Boolean);
    if (!removeSASKeys.checked) return keys.length > 0 && keys;
    if (keys.length > 0) throw new FieldError('sasKeys', 'Either enter new keys, or remove the stored ones.');
    return [];
  }

  function readValues() {
    // A stored value keeps its outer spaces, so that it does not count as edited.
    const texts = [...textInputs].map(([name, { value, defaultValue }]) => [
      name,
      value === defaultValue ? value : value.trim(),
    ]);
    const others = {
      maxInFlight: maxInFlight.valueAsNumber,
      disabled: disabled.checked,
      gateway: gateway.checked,
      sasKeys: readSASKeys(),
    };
    return collectValues({ ...Object.fromEntries(texts), ...others }, parseLabelField(labels.value));
  }
  return { content, readValues };
}

/** @param {HTMLElement[]} fields */
const createRowOfFields = (...fields) => h('div', { class: 'fields' }, ...fields);

/**
 * @param {string} title
 * @param {import('../lib/dom.js').Child[]} content
 */
const createSection = (title, ...content) =>
  h('details', {}, h('summary', {}, title), h('div', { class: 'stack' }, ...content));
