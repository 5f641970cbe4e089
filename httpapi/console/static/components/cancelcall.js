// The button that cancels an unsent command.

import { hasErrorCode, requestJSON } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { canCall } from '../lib/permissions.js';
import { confirmAction } from './dialog.js';
import { createButton, showToast } from './widgets.js';

/** @typedef {import('../lib/types.js').Call} Call */

/** @param {Call} call */
const hasRetryLeft = ({ state, delivery, attempts = 1, retries = 0 }) =>
  state === 'running' && delivery === 'sent' && attempts <= retries;

/**
 * A repeat has the same result, so it is safe after a lost response.
 * @param {string} transactionId
 */
async function cancelCall(transactionId) {
  try {
    await requestJSON(`calls/${transactionId}`, { method: 'DELETE' });
    showToast('Cancelled');
  } catch (error) {
    if (!hasErrorCode(error, 'not_cancellable')) throw error;
    showToast('It was no longer queued, so it was not cancelled. It will not be sent again.');
  }
}

/**
 * Returns undefined if the key may not cancel the call, or nothing is left to cancel.
 * @param {import('../lib/types.js').Session} session
 * @param {Call} call
 */
export function createCancelButton(session, call) {
  const isQueued = call.state === 'queued';
  if (!canCall(session.key) || call.direction === 'inbound' || !(isQueued || hasRetryLeft(call))) return undefined;
  const label = isQueued ? 'Cancel command' : 'Stop retries';
  async function confirmCancellation() {
    const effect = isQueued ? ' will not be sent, unless it just has been.' : ' may have run, and is not sent again.';
    const isCancelled = await confirmAction({
      title: isQueued ? 'Cancel this command?' : 'Stop the retries?',
      content: [h('p', {}, h('code', {}, call.method), ' to 1 device, ', h('code', {}, call.device), ',', effect)],
      submitLabel: label,
      cancelLabel: 'Keep it',
      submit: () => cancelCall(call.transactionId),
    });
    // The button is about to be removed, and a feed does not update while it has the focus.
    if (isCancelled) document.querySelector('main')?.focus({ preventScroll: true });
  }
  // The id keeps updateChildren from retaining the button of another call.
  return createButton(label, confirmCancellation, { class: 'button small', 'data-call': call.transactionId });
}
