// The dialogs that create, edit, rotate and delete a key, a webhook or a handler.

import { hasErrorCode, RequestError, sendJSON } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { confirmAction, showFormDialog } from './dialog.js';
import { FieldError } from './form.js';
import { createField, createSelect, showToast } from './widgets.js';

/** @typedef {import('../lib/dom.js').Child} Child */

/**
 * @typedef {object} ResourceType
 * @property {'key' | 'webhook' | 'handler'} noun
 * @property {(name: string) => Promise<boolean>} fetchExists
 * @property {(response: any) => Promise<void>} showSecrets Takes the response to a creation or a rotation.
 */

/**
 * @typedef {object} ResourceForm
 * @property {Child[]} content
 * @property {() => Record<string, unknown>} readValues Returns the fields as the API takes them.
 */

/**
 * @param {ResourceType} type
 * @param {string} name
 */
export const getResourcePath = ({ noun }, name) => `${noun}s/${encodeURIComponent(name)}`;

/**
 * @param {ResourceType} type
 * @param {ResourceForm} form
 */
export async function showCreateDialog(type, { content, readValues }) {
  const { noun } = type;
  let name = '';
  /** @type {{response?: object} | undefined} Without a response if that was lost. */
  const created = await showFormDialog({
    title: `New ${noun}`,
    content,
    submitLabel: `Create ${noun}`,
    async submit() {
      const values = readValues();
      name = String(values.name);
      // After this check, a resource with the name is the result of this request, and not one whose secret is in use.
      const isNameInUse = await type.fetchExists(name);
      if (isNameInUse) throw new FieldError('name', `A ${noun} with this name exists.`);
      const body = Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));
      try {
        return { response: await sendJSON('POST', `${noun}s`, body) };
      } catch (error) {
        // The browser repeats a request by itself if a connection is closed before the response.
        if (error instanceof RequestError && /^name: a \w+ named .* exists;/.test(error.message)) return {};
        throw error;
      }
    },
    recover: async () => ((await type.fetchExists(name)) ? {} : undefined),
  });
  if (!created) return;
  const response = created.response ?? (await replaceLostSecret(type, name));
  if (response) await type.showSecrets(response);
}

/**
 * @param {ResourceType} type
 * @param {string} name
 * @returns {Promise<object | undefined>}
 */
const replaceLostSecret = (type, name) =>
  showFormDialog({
    title: `The secret of ${name} was lost`,
    content: [
      `The ${type.noun} exists, but the response with its secret did not arrive.`,
      `A new secret replaces that one at once. If somebody else has just created this ${type.noun}, ask them first.`,
    ],
    submitLabel: 'Generate a new secret',
    submit: () => sendJSON('POST', `${getResourcePath(type, name)}/rotate`),
  });

/**
 * Sends only the edited fields, so that no concurrent change to another field is undone.
 * @param {ResourceType} type
 * @param {string} name
 * @param {ResourceForm} form
 */
export async function showEditDialog(type, name, { content, readValues }) {
  const initialValues = readValues();
  const saved = await showFormDialog({
    title: `Edit the ${type.noun} ${name}`,
    content,
    submitLabel: 'Save changes',
    submit() {
      const changes = Object.entries(readValues()).filter(
        ([field, value]) => JSON.stringify(value) !== JSON.stringify(initialValues[field]),
      );
      return sendJSON('PATCH', getResourcePath(type, name), Object.fromEntries(changes));
    },
  });
  if (saved) showToast(`Saved ${name}`);
}

/**
 * @param {ResourceType} type
 * @param {string} name
 * @param {Child[]} content
 * @param {boolean} needsGrace Whether a lost response would otherwise leave this tab without a valid secret.
 * @returns {Promise<any>} The response, or undefined if the dialog was cancelled.
 */
export function showRotateDialog(type, name, content, needsGrace = false) {
  const label = 'The current secret ends';
  const grace = createSelect(
    label,
    [
      needsGrace ? ['1m', 'After 1 minute'] : ['', 'At once, as after a leak'],
      ['1h', 'After 1 hour'],
      ['24h', 'After 1 day'],
      ['7d', 'After 7 days'],
      ['30d', 'After 30 days'],
    ],
    '24h',
  );
  grace.name = 'grace';
  return showFormDialog({
    title: `Rotate the secret of ${name}`,
    content: [...content, createField(label, grace, 'No earlier secret lasts longer than this one.')],
    submitLabel: 'Rotate secret',
    isDestructive: true,
    submit: () => sendJSON('POST', `${getResourcePath(type, name)}/rotate`, { grace: grace.value || null }),
    unknownOutcomeAdvice:
      'If so, the new secret is lost, and the current one ends as you have chosen. Rotate again to get one.',
  });
}

/**
 * @param {ResourceType} type
 * @param {string} name
 * @param {Child[]} content
 */
export async function showDeleteDialog(type, name, content) {
  const isDeleted = await confirmAction({
    title: `Delete the ${type.noun} ${name}?`,
    content: [...content, h('small', {}, 'This cannot be undone.')],
    submitLabel: `Delete ${type.noun}`,
    submit: () =>
      sendJSON('DELETE', getResourcePath(type, name)).catch((error) => {
        if (!hasErrorCode(error, 'not_found')) throw error;
      }),
    recover: async () => ((await type.fetchExists(name)) ? undefined : true),
  });
  if (isDeleted) showToast(`Deleted ${name}`);
}
