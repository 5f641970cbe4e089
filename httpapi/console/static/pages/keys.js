// The API keys.

import { hasKey, requestJSON, setKey } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { formatCount, formatError, formatInteger, formatTimestamp } from '../lib/format.js';
import { formatPatterns } from '../lib/patterns.js';
import { updateQuery } from '../lib/route.js';
import { createLabelLinks } from '../components/device.js';
import { createKeyForm, isDotSegment, roles } from '../components/keyform.js';
import { createPager } from '../components/pager.js';
import {
  getResourcePath,
  showCreateDialog,
  showDeleteDialog,
  showEditDialog,
  showRotateDialog,
} from '../components/resourcedialogs.js';
import { createResourceTable } from '../components/resourcetable.js';
import { showSecret } from '../components/secret.js';
import { createAddButton, createBadge, createHeading, createNotice, createTextInput } from '../components/widgets.js';

/** @typedef {import('../lib/types.js').Key} Key */

const pageSize = 50;
const builtInKeyName = 'admin';
const usageTimeout = 5000;

/**
 * @param {AbortSignal} [signal]
 * @returns {Promise<Key[]>}
 */
const fetchKeys = async (signal) => (await requestJSON('keys', { signal })).keys;

/** @type {import('../components/resourcedialogs.js').ResourceType} */
const keyType = {
  noun: 'key',
  fetchExists: async (name) => (await fetchKeys()).some((key) => key.name === name),
  showSecrets: ({ name, key, connectionString }) =>
    showSecret({
      title: `The secret of ${name}`,
      secrets: connectionString
        ? [
            ['API key', key],
            ['Connection string', connectionString],
          ]
        : [['API key', key]],
      filename: `${name}.key`,
    }),
};

/** @param {Key} key */
const hasExpired = ({ expiresAt }) => expiresAt !== undefined && Date.parse(expiresAt) <= Date.now();

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createKeysPage({ session, signal, query }) {
  const search = createTextInput('q', query.get('q') ?? '', {
    type: 'search',
    'aria-label': 'Search',
    placeholder: 'Search by name',
  });
  const pager = createPager(query, () => table.refresh());

  /** @param {AbortSignal} pollSignal */
  async function loadPage(pollSignal) {
    const allKeys = await fetchKeys(pollSignal);
    const keys = allKeys.filter(({ name }) => name.toLowerCase().includes(search.value.trim().toLowerCase()));
    const start = pager.pageIndex * pageSize;
    const end = Math.min(start + pageSize, keys.length);
    const range = `Keys ${formatInteger(start + 1)} to ${formatInteger(end)} of ${formatInteger(keys.length)}`;
    pager.update(end < keys.length ? String(end) : null, start < end ? range : '');
    return keys.slice(start, end);
  }

  const table = createResourceTable({
    signal,
    kind: 'keys',
    columns: ['Key', 'Role', 'Scope', 'Limits', 'Status'],
    load: loadPage,
    createCells: (key) => createKeyCells(key, session.key),
    listActions(key) {
      const isChangeable = key.name !== builtInKeyName && !isDotSegment(key.name);
      return {
        Edit: isChangeable && (() => editKey(key, session.key)),
        Rotate: isChangeable && !hasExpired(key) && (() => rotateKey(key, session.key)),
        Delete: isChangeable && (() => deleteKey(key, session.key)),
      };
    },
    getEmptyText: () => 'No key matches.',
  });
  search.addEventListener('input', () => {
    updateQuery({ q: search.value });
    pager.reset();
    table.refresh();
  });

  return h(
    'div',
    { class: 'page' },
    createHeading(
      'Keys',
      'Give each program a key of its own, with the narrowest role and scope that it needs',
      createAddButton('New key', () => showCreateDialog(keyType, createKeyForm()).then(table.refresh)),
    ),
    h(
      'section',
      { class: 'card' },
      h('div', { class: 'toolbar', role: 'search' }, search),
      ...table.elements,
      pager.element,
    ),
  );
}

/**
 * @param {Key} key
 * @param {Key} ownKey
 */
function createKeyCells(key, ownKey) {
  const { name, devices, labels, methods, rate, maxInFlight, expiresAt, graceEndsAt } = key;
  const notes = [
    name === builtInKeyName && 'Built in: only a restart replaces it',
    name === ownKey.name && 'In use by this tab',
    key.sas && 'Has an Azure connection string',
  ];
  /** @type {(title: string, scope: string[] | undefined) => HTMLElement | undefined} */
  const describeScope = (title, scope) =>
    scope && h('div', {}, h('span', { class: 'muted' }, `${title} `), h('code', {}, formatPatterns(scope) || 'none'));
  return [
    [h('strong', { class: 'id' }, name), ...notes.map((note) => note && h('small', {}, note))],
    [roles[key.role].title],
    devices || labels || methods
      ? [describeScope('Devices', devices), describeScope('Methods', methods), labels && createLabelLinks(labels)]
      : ['Everything'],
    [
      !rate && !maxInFlight && h('span', { class: 'muted' }, 'None'),
      rate !== undefined && h('div', {}, `${formatCount(rate, 'call')} a second`),
      maxInFlight !== undefined && h('div', {}, formatCount(maxInFlight, 'open call')),
    ],
    [
      hasExpired(key) ? createBadge('bad', 'Expired') : createBadge('good', 'Active'),
      expiresAt && h('small', {}, `${hasExpired(key) ? 'Since' : 'Until'} ${formatTimestamp(expiresAt)}`),
      graceEndsAt && !hasExpired(key) && h('small', {}, `An old secret works until ${formatTimestamp(graceEndsAt)}`),
    ],
  ];
}

/**
 * @param {Key} key
 * @param {Key} ownKey
 * @param {string} consequence
 */
const createOwnKeyWarning = (key, ownKey, consequence) =>
  key.name === ownKey.name && createNotice('warn', 'You are signed in with this key', consequence);

/**
 * @param {Key} key
 * @param {Key} ownKey
 */
function editKey(key, ownKey) {
  const { content, readValues } = createKeyForm(key);
  return showEditDialog(keyType, key.name, {
    readValues,
    content: [
      createOwnKeyWarning(key, ownKey, 'With another role, or after its expiry, you cannot open this page again.'),
      ...content,
      h('small', {}, 'Queued commands and jobs that the key no longer allows are cancelled.'),
    ],
  });
}

/**
 * @param {Key} key
 * @param {Key} ownKey
 */
async function rotateKey(key, ownKey) {
  const isOwnSecret = key.name === ownKey.name && !ownKey.user;
  const content = [
    isOwnSecret && createOwnKeyWarning(key, ownKey, 'This tab switches to the new secret. Other tabs do not.'),
    'Programs need the new secret before the current one ends. Queued commands, jobs and schedules continue.',
  ];
  const rotated = await showRotateDialog(keyType, key.name, content, isOwnSecret);
  if (!rotated) return;
  if (isOwnSecret && hasKey()) setKey(rotated.key);
  await keyType.showSecrets(rotated);
}

/**
 * @param {Key} key
 * @param {Key} ownKey
 */
async function deleteKey(key, ownKey) {
  const usagePath = `${getResourcePath(keyType, key.name)}/usage`;
  const consequences = await requestJSON(usagePath, { signal: AbortSignal.timeout(usageTimeout) }).then(
    describeUsage,
    (error) => createNotice('warn', 'Its commands, jobs and schedules stop, and were not counted', formatError(error)),
  );
  await showDeleteDialog(keyType, key.name, [
    createOwnKeyWarning(key, ownKey, 'Deleting it signs you out.'),
    'Its secrets stop working at once, and its open calls and connections end.',
    consequences,
  ]);
}

/** @param {{commands: number, devices: number, jobs: number, schedules: number}} usage */
function describeUsage({ commands, devices, jobs, schedules }) {
  if (commands + jobs + schedules === 0) return 'It has no queued commands, open jobs or active schedules.';
  return createNotice(
    'warn',
    'Its work stops too. To replace only the secret, rotate it instead.',
    commands > 0 && `Cancels ${formatCount(commands, 'queued command')} for ${formatCount(devices, 'device')}.`,
    jobs > 0 && `Cancels ${formatCount(jobs, 'open job')}.`,
    schedules > 0 && `Pauses ${formatCount(schedules, 'schedule')}.`,
  );
}
