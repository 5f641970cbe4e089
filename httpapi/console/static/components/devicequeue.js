// The commands of one device that have not been sent yet.

import { createRenewableSignal, startPolling } from '../lib/abort.js';
import { buildURL, requestJSON, sendJSON } from '../lib/api.js';
import { h, setChildren, setText, updateChildren } from '../lib/dom.js';
import { formatCount, formatError, formatTimestamp, truncateMethod } from '../lib/format.js';
import { canCall } from '../lib/permissions.js';
import { createCallLink } from './callstate.js';
import { createCancelButton } from './cancelcall.js';
import { confirmAction } from './dialog.js';
import { createButton, createCard, createNotice, createRow, createTable, showToast } from './widgets.js';

/** @typedef {import('../lib/types.js').Call & {expiresAt?: string}} QueuedCall */

const maxListedCount = 10;
const maxCountedCount = 1000;

/**
 * @param {string} device
 * @param {number} limit
 * @param {AbortSignal} signal
 * @returns {Promise<{calls: QueuedCall[], next: string | null}>}
 */
const fetchQueue = (device, limit, signal) =>
  requestJSON(buildURL('calls', { device, state: 'queued', direction: 'outbound', limit: String(limit) }), { signal });

/**
 * @param {import('../lib/types.js').PageContext} pageContext
 * @param {string} device
 */
export function createQueueCard({ session, signal }, device) {
  const body = h('tbody');
  const table = createTable('list queue', ['Method', 'Queued', 'Waits', 'Expires', 'Key', 'Actions'], body);
  const status = h('small', { role: 'status' });
  const outcome = h('div', { class: 'card-notice', role: 'alert' });
  const allLink = h('a', { href: buildURL('#/calls', { device, state: 'queued' }) }, 'See all');
  const cancelAllButton = createButton('Cancel all', cancelAll, { class: 'button small' });
  const renewSignal = createRenewableSignal(signal);

  /**
   * @param {{calls: QueuedCall[], next: string | null}} page
   * @param {string} statusText
   */
  function render({ calls, next }, statusText) {
    updateChildren(body, ...calls.map((call) => createQueueRow(call, createCancelButton(session, call))));
    table.hidden = calls.length === 0;
    allLink.hidden = !next;
    cancelAllButton.hidden = calls.length === 0 || !canCall(session.key);
    setText(status, statusText);
  }

  function loadQueue() {
    const currentSignal = renewSignal();
    startPolling(
      currentSignal,
      1500,
      (pollSignal) => fetchQueue(device, maxListedCount, pollSignal),
      (page) => {
        const count = formatCount(page.calls.length, 'command');
        render(page, page.next ? `The newest ${count}` : page.calls.length > 0 ? count : 'None');
      },
      (error) => render({ calls: [], next: null }, `Unknown. ${formatError(error)}`),
    );
  }

  async function cancelAll() {
    setChildren(outcome);
    try {
      await confirmCancelAll(device, await fetchQueue(device, maxCountedCount, signal));
    } catch (error) {
      setChildren(outcome, createNotice('bad', 'Nothing was cancelled', formatError(error)));
    }
    loadQueue();
  }

  render({ calls: [], next: null }, '');
  loadQueue();
  const controls = h('div', { class: 'actions' }, status, allLink, cancelAllButton);
  return createCard('Queued commands', controls, outcome, table);
}

/**
 * @param {string} device
 * @param {{calls: QueuedCall[], next: string | null}} page
 */
function confirmCancelAll(device, { calls, next }) {
  const commands = `${next ? 'at least ' : ''}${formatCount(calls.length, 'queued command')}`;
  return confirmAction({
    title: `Cancel ${commands}?`,
    content: [
      `This affects 1 device, ${device}. It cancels every unsent command that your key may cancel, whoever queued it.`,
      'A command that has been sent may still run.',
    ],
    submitLabel: 'Cancel the commands',
    cancelLabel: 'Keep them',
    unknownOutcomeAdvice: 'Trying again cancels whatever is queued then.',
    async submit() {
      /** @type {{cancelled: number}} */
      const { cancelled } = await sendJSON('DELETE', buildURL('calls', { device }));
      showToast(cancelled > 0 ? `Cancelled ${formatCount(cancelled, 'command')}.` : 'No command was left to cancel.');
    },
  });
}

/**
 * @param {QueuedCall} call
 * @param {HTMLElement | undefined} cancelButton
 */
function createQueueRow({ transactionId, method, createdAt, notBefore, expiresAt, delivery, key }, cancelButton) {
  const isDeferred = notBefore && Date.parse(notBefore) > Date.now();
  const cause = delivery === 'not_sent' ? 'For the device or a permit' : 'To be sent again; it may have run';
  return createRow(
    createCallLink(transactionId, truncateMethod(method)),
    formatTimestamp(createdAt),
    isDeferred ? `Until ${formatTimestamp(notBefore)}` : cause,
    expiresAt ? formatTimestamp(expiresAt) : 'With its timeout',
    key,
    h('div', { class: 'actions' }, cancelButton),
  );
}
