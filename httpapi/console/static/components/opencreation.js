// The notice about a request for a job whose outcome is unknown.

import { h, setText } from '../lib/dom.js';
import { formatCount, formatError, formatTimestamp } from '../lib/format.js';
import { guardSession } from '../lib/guard.js';
import { discardCreation, getOpenCreation, sendCreation } from '../lib/jobcreation.js';
import { confirmAction } from './dialog.js';
import { buildJobURL, describeJobSpec } from './jobstate.js';
import { createButton, createDescriptionList, createNotice, setDisabled } from './widgets.js';

/** @type {WeakSet<import('../lib/types.js').Session>} */
const guardedSessions = new WeakSet();

/** @param {import('../lib/types.js').Session} session */
export function guardCreation(session) {
  if (guardedSessions.has(session)) return;
  guardedSessions.add(session);
  guardSession(session.signal, () =>
    getOpenCreation() ? 'A job may have been created. Check the list of jobs before you create it again.' : '',
  );
}

/**
 * Closes the open creation, and shows its job. If the page has been left, the notice remains for the next visit.
 * @param {AbortSignal} signal
 * @param {string} id
 */
export function showCreatedJob(signal, id) {
  if (signal.aborted) return;
  discardCreation();
  location.replace(buildJobURL(id));
}

/**
 * Returns undefined unless a creation is open.
 * @param {AbortSignal} signal
 * @param {() => void} onDiscard
 */
export function createOpenCreationNotice(signal, onDiscard) {
  const creation = getOpenCreation();
  if (!creation) return undefined;
  /** @type {import('../lib/jobtypes.js').JobSpec} */
  const spec = JSON.parse(creation.body);
  const errorText = h('p', { class: 'error-text', role: 'alert' });
  const retryButton = createButton(
    'Retry safely',
    async () => {
      setDisabled(retryButton, true);
      setText(errorText, '');
      try {
        const job = await sendCreation(creation);
        showCreatedJob(signal, job.id);
      } catch (error) {
        setText(errorText, `The outcome is still unknown. ${formatError(error)}`);
      }
      setDisabled(retryButton, false);
    },
    { class: 'button primary' },
  );
  const discardButton = createButton('Discard the request', async () => {
    const isConfirmed = await confirmAction({
      title: 'Discard the request?',
      content: [
        'If the job was created, it goes on. Check the list of jobs: a second job would send the command again.',
      ],
      submitLabel: 'Discard',
    });
    if (!isConfirmed) return;
    discardCreation();
    element.remove();
    onDiscard();
  });
  const element = h(
    'section',
    { class: 'card body open-creation', 'aria-label': 'A job that may have been created' },
    createNotice(
      'warn',
      `A job for ${formatCount(spec.maxDevices ?? 0, 'device')} may have been created`,
      `The request of ${formatTimestamp(creation.sentAt)} got no answer. ` +
        'A safe retry opens that job, and creates it only if it does not exist.',
    ),
    createDescriptionList(describeJobSpec(spec, creation.body)),
    errorText,
    h('div', { class: 'actions' }, retryButton, discardButton),
  );
  return { element, retryButton };
}
