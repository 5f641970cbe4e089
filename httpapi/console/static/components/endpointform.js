// The fields of a webhook and of a handler, and the dialog that tests one.

import { requestJSON } from '../lib/api.js';
import { h, setChildren } from '../lib/dom.js';
import { formatSentence } from '../lib/format.js';
import { formatPatterns, parsePatterns } from '../lib/patterns.js';
import { showDialog } from './dialog.js';
import { createForm, FieldError } from './form.js';
import { createCheckbox, createCodeBlock, createField, createNotice, createTextInput } from './widgets.js';

/**
 * @typedef {object} Endpoint
 * @property {string} name
 * @property {string} url
 * @property {string} [graceEndsAt]
 * @property {string} [secretError]
 * @property {string[]} [events] Of a webhook, as are the next four.
 * @property {string[]} [devices]
 * @property {number} [backlog]
 * @property {string} [lastError]
 * @property {string} [lastErrorAt]
 * @property {string[]} [methods] Of a handler, as is the next.
 * @property {string} [timeout]
 */
/** @typedef {import('./resourcedialogs.js').ResourceForm} ResourceForm */
/** @typedef {{ok: boolean, status?: number, body?: string, error?: string}} TestResult */

const eventDescriptions = {
  call: 'A stored call ends',
  job: 'A job changes its state or stage',
  presence: 'A device connects or disconnects',
};

/**
 * @param {Endpoint | undefined} endpoint Undefined for a new one.
 * @param {ResourceForm} specific The fields of its kind.
 * @returns {ResourceForm}
 */
function addCommonFields(endpoint, specific) {
  const name = createTextInput('name', '', { required: true });
  const url = createTextInput('url', endpoint?.url ?? '', { required: true, inputmode: 'url' });
  return {
    content: [
      !endpoint && createField('Name', name, 'Letters, digits, dots, hyphens and underscores.'),
      createField('URL', url, 'Where the gateway posts, such as https://example.com/twoway.'),
      ...specific.content,
    ],
    readValues: () => ({
      ...(!endpoint && { name: name.value.trim() }),
      url: url.value.trim(),
      ...specific.readValues(),
    }),
  };
}

/** @param {Endpoint} [webhook] */
export function createWebhookForm(webhook) {
  const devices = createTextInput('devices', formatPatterns(webhook?.devices ?? []), { placeholder: 'All' });
  const events = h(
    'fieldset',
    { class: 'field' },
    h('legend', {}, 'Events'),
    ...Object.entries(eventDescriptions).map(([value, description]) => {
      const checked = (webhook?.events ?? ['call']).includes(value);
      return createCheckbox(description, h('input', { type: 'checkbox', name: 'events', value, checked }));
    }),
  );
  function readEvents() {
    const selected = [...events.querySelectorAll('input')].filter((input) => input.checked);
    if (selected.length === 0) throw new FieldError('events', 'Choose one or more.');
    return selected.map((input) => input.value);
  }
  return addCommonFields(webhook, {
    content: [events, createField('Devices', devices, 'Ids, with commas between and * for any text, such as valve-*.')],
    readValues: () => ({ events: readEvents(), devices: parsePatterns(devices.value) }),
  });
}

/** @param {Endpoint} [handler] */
export function createHandlerForm(handler) {
  const methods = createTextInput('methods', formatPatterns(handler?.methods ?? []), { required: true });
  const timeout = createTextInput('timeout', handler?.timeout ?? '', { placeholder: '5s' });
  return addCommonFields(handler, {
    content: [
      createField('Methods', methods, 'With commas between and * for any text, such as check*.'),
      createField('Timeout', timeout, 'How long the device waits for the response.'),
    ],
    readValues: () => ({ methods: parsePatterns(methods.value), timeout: timeout.value.trim() || null }),
  });
}

/** The call that the test of a handler simulates. Its params are sent as typed, so that numbers keep every digit. */
function createTestCallFields() {
  const device = createTextInput('device', '');
  const method = createTextInput('method', '', { placeholder: 'twoway.test' });
  const params = createTextInput('params', '', { placeholder: 'null' });
  function buildBody() {
    const text = params.value.trim() || 'null';
    try {
      JSON.parse(text);
    } catch {
      throw new FieldError('params', 'This is not JSON.');
    }
    return `{"device":${JSON.stringify(device.value)},"method":${JSON.stringify(method.value)},"params":${text}}`;
  }
  const content = [
    h('div', { class: 'fields' }, createField('Device', device), createField('Method', method)),
    createField('Params', params),
  ];
  return { content, buildBody };
}

/** @param {TestResult} result */
const describeTestResult = ({ ok, status, body, error = '' }) => [
  ok
    ? createNotice('good', `The endpoint responded with HTTP ${status}`)
    : createNotice('bad', 'The test failed', formatSentence(error)),
  body && createCodeBlock(body),
];

/**
 * @param {string} path
 * @param {Endpoint} endpoint
 * @returns {Promise<unknown>} Resolves when the dialog is closed.
 */
export function showTestDialog(path, { name, url, methods }) {
  const call = methods && createTestCallFields();
  const outcome = h('div', { class: 'stack', role: 'status' });
  const form = createForm({
    content: [
      h('p', {}, 'Sends one signed request, marked as a test, to ', h('code', {}, url)),
      ...(call?.content ?? []),
      outcome,
    ],
    submitLabel: 'Send test',
    /** @returns {Promise<TestResult>} */
    submit() {
      setChildren(outcome);
      return requestJSON(`${path}/test`, { method: 'POST', body: call?.buildBody() });
    },
    unknownOutcomeAdvice: 'The endpoint may have received the test. Another test is a new request.',
    onSuccess: (result) => setChildren(outcome, ...describeTestResult(result)),
  });
  const dialog = showDialog(`Test ${name}`, form.element);
  return new Promise((resolve) => dialog.addEventListener('close', resolve));
}
