// The webhooks and the handlers.

import { buildURL, requestJSON } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { formatCount, formatInteger, formatSentence, formatTimestamp } from '../lib/format.js';
import { formatPatterns } from '../lib/patterns.js';
import { createHandlerForm, createWebhookForm, showTestDialog } from '../components/endpointform.js';
import {
  getResourcePath,
  showCreateDialog,
  showDeleteDialog,
  showEditDialog,
  showRotateDialog,
} from '../components/resourcedialogs.js';
import { createResourceTable } from '../components/resourcetable.js';
import { showSecret } from '../components/secret.js';
import { createAddButton, createBadge, createHeading, createNotice } from '../components/widgets.js';

/** @typedef {import('../components/endpointform.js').Endpoint} Endpoint */
/** @typedef {import('../lib/dom.js').Child} Child */

/**
 * @typedef {object} Kind
 * @property {'webhook' | 'handler'} noun
 * @property {string} title
 * @property {string} subtitle
 * @property {string[]} columns
 * @property {(endpoint: Endpoint) => Child[][]} createCells
 * @property {(endpoint?: Endpoint) => import('../components/resourcedialogs.js').ResourceForm} createForm
 * @property {(endpoint: Endpoint) => Child[]} describeDeletion
 */

/** @param {Endpoint} endpoint */
const describeSecretError = ({ secretError }) =>
  secretError ? [createBadge('bad', 'Cannot sign'), h('small', {}, formatSentence(secretError))] : undefined;

/** @param {Endpoint} webhook */
function describeDelivery({ backlog, lastError, lastErrorAt }) {
  if (!lastError) return [createBadge('good', backlog ? 'Delivering' : 'Up to date')];
  return [
    backlog ? createBadge('bad', 'Retrying') : createBadge('warn', 'Had an error'),
    h('small', {}, lastErrorAt && `${formatTimestamp(lastErrorAt)}: `, formatSentence(lastError)),
  ];
}

/** @type {Kind} */
const webhookKind = {
  noun: 'webhook',
  title: 'Webhooks',
  subtitle: 'Post the results of stored calls, the progress of jobs and the presence of devices to your backend',
  columns: ['Events', 'Backlog', 'Status'],
  createCells: (webhook) => [
    [webhook.events?.join(', '), webhook.devices && h('small', {}, `Of ${formatPatterns(webhook.devices)}`)],
    [formatInteger(webhook.backlog ?? 0)],
    describeSecretError(webhook) ?? describeDelivery(webhook),
  ],
  createForm: createWebhookForm,
  describeDeletion: ({ backlog = 0 }) => [
    'It gets no more events, and those that are not delivered yet are discarded.',
    backlog > 0 && createNotice('warn', `Discards a backlog of ${formatCount(backlog, 'event')}`),
  ],
};

/** @type {Kind} */
const handlerKind = {
  noun: 'handler',
  title: 'Handlers',
  subtitle: 'Let your backend answer the calls that devices make',
  columns: ['Methods', 'Timeout'],
  createCells: (handler) => [
    [h('div', {}, h('code', {}, formatPatterns(handler.methods ?? []))), ...(describeSecretError(handler) ?? [])],
    [handler.timeout],
  ],
  createForm: createHandlerForm,
  describeDeletion: ({ methods = [] }) => [
    `Every device that calls ${formatPatterns(methods)} gets an error, unless another handler has that method.`,
  ],
};

/**
 * @param {string} collection
 * @param {AbortSignal} [signal]
 */
async function fetchEndpoints(collection, signal) {
  /** @type {Endpoint[]} */
  const endpoints = [];
  let after = '';
  do {
    const page = await requestJSON(buildURL(collection, { after }), { signal });
    endpoints.push(...page[collection]);
    after = page.next;
  } while (after);
  return endpoints;
}

/** @param {Endpoint} endpoint */
const createNameCell = ({ name, url, graceEndsAt }) => [
  h('strong', { class: 'id' }, name),
  h('small', {}, url),
  graceEndsAt && h('small', {}, `An old secret also signs until ${formatTimestamp(graceEndsAt)}`),
];

/**
 * @param {Kind} kind
 * @param {AbortSignal} signal
 */
function createEndpointsPage(kind, signal) {
  const { noun } = kind;
  /** @type {import('../components/resourcedialogs.js').ResourceType} */
  const type = {
    noun,
    fetchExists: async (name) => (await fetchEndpoints(`${noun}s`)).some((endpoint) => endpoint.name === name),
    showSecrets: ({ name, secret }) =>
      showSecret({
        title: `The secret of ${name}`,
        secrets: [['Signing secret', secret]],
        filename: `${name}.secret`,
        content: ['Your backend verifies each request with it, using a Standard Webhooks library.'],
      }),
  };

  /** @param {Endpoint} endpoint */
  async function rotateSecret({ name }) {
    const rotated = await showRotateDialog(type, name, [
      'Until the current secret ends, each request is signed with both, so your backend can switch at any time.',
    ]);
    if (rotated) await type.showSecrets(rotated);
  }

  const table = createResourceTable({
    signal,
    kind: `${noun}s`,
    columns: [kind.title.slice(0, -1), ...kind.columns],
    load: (pollSignal) => fetchEndpoints(`${noun}s`, pollSignal),
    createCells: (endpoint) => [createNameCell(endpoint), ...kind.createCells(endpoint)],
    listActions: (endpoint) => ({
      Test: () => showTestDialog(getResourcePath(type, endpoint.name), endpoint),
      Edit: () => showEditDialog(type, endpoint.name, kind.createForm(endpoint)),
      Rotate: !endpoint.secretError && rotateSecret,
      Delete: () => showDeleteDialog(type, endpoint.name, kind.describeDeletion(endpoint)),
    }),
    getEmptyText: () => `There are no ${noun}s yet.`,
  });
  return h(
    'div',
    { class: 'page' },
    createHeading(
      kind.title,
      kind.subtitle,
      createAddButton(`New ${noun}`, () => showCreateDialog(type, kind.createForm()).then(table.refresh)),
    ),
    h('section', { class: 'card' }, ...table.elements),
  );
}

/** @param {import('../lib/types.js').PageContext} pageContext */
export const createWebhooksPage = ({ signal }) => createEndpointsPage(webhookKind, signal);

/** @param {import('../lib/types.js').PageContext} pageContext */
export const createHandlersPage = ({ signal }) => createEndpointsPage(handlerKind, signal);
