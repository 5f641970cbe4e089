// Shows what is known about a command, including whether it may have run.

import { h, setText, updateChildren } from '../lib/dom.js';
import { formatTime, formatTimestamp } from '../lib/format.js';
import { createCallLink, formatFailureDetail } from './callstate.js';
import { createCancelButton } from './cancelcall.js';
import { createButton, createCodeBlock, createNotice, setDisabled } from './widgets.js';

/** @typedef {import('../lib/outcome.js').Outcome} Outcome */

/** @type {Record<Outcome['kind'], [import('./widgets.js').Tone, string]>} */
const outcomeTitles = {
  queued: ['plain', 'Queued: not sent yet'],
  running: ['plain', 'Waiting for the reply'],
  replied: ['good', 'The device replied'],
  delivered: ['good', 'Sent'],
  deviceError: ['bad', 'The device got it, and answered with an error'],
  notSent: ['plain', 'Not sent: it did not run, and will not'],
  mayHaveRun: ['warn', 'It may have run'],
  unknown: ['warn', 'It may have run: the answer was lost'],
};

/** In seconds, until the gateway has reported its own. */
const defaultKeyTTL = 24 * 3600;

const retryAdvice = 'A safe retry fetches the outcome, and sends the command only if it has not gone out.';
const noRetryAdvice = 'A safe retry is no longer possible. Check the device before you send it anew.';

/** @param {Outcome} outcome */
function describeOutcome(outcome) {
  const { kind, call } = outcome;
  if (kind === 'delivered') return 'A one-way command gets no reply.';
  if (kind === 'running') {
    return call?.delivery === 'acknowledged' ? 'The device has the command.' : 'The command has been sent.';
  }
  if (kind === 'queued' && call?.expiresAt) {
    const isDeferred = call.notBefore && Date.parse(call.notBefore) > Date.now();
    const start = isDeferred ? `It is deferred until ${formatTimestamp(call.notBefore ?? '')}.` : 'It is stored.';
    return `${start} It goes out when the device is ready, and expires at ${formatTimestamp(call.expiresAt)}.`;
  }
  return formatFailureDetail(outcome);
}

/**
 * @param {Outcome} outcome
 * @param {import('../lib/dom.js').Child[]} paragraphs
 */
export function createOutcomeNotice(outcome, ...paragraphs) {
  const [tone, title] = outcomeTitles[outcome.kind];
  const lateText = outcome.call?.late && 'The reply came late: after the timeout, or after the caller had left.';
  return createNotice(tone, title, lateText, describeOutcome(outcome), ...paragraphs);
}

/**
 * @param {string} title
 * @param {string | undefined} text
 */
export const createPayloadBlock = (title, text) =>
  text !== undefined &&
  h('div', { class: 'payload' }, h('h3', {}, title), text ? createCodeBlock(text) : h('small', {}, 'Empty'));

/** @param {Outcome} outcome */
export const createProgressBlock = ({ call, progress }) =>
  call?.progressAt !== undefined && createPayloadBlock(`Progress at ${formatTime(call.progressAt)}`, progress);

/**
 * The buttons are created once, so that an update does not move the focus.
 * @param {import('../lib/types.js').Session} session
 * @param {import('../lib/attempt.js').Attempt} attempt
 * @param {() => void} onDismiss
 */
export function createAttemptView(session, attempt, onDismiss) {
  const canRetry = () => attempt.canRetry(1000 * (session.monitor.status?.keepKeyedSeconds ?? defaultKeyTTL));
  const retryButton = createButton('Retry safely', () => (canRetry() ? attempt.run() : render()), {
    class: 'button primary',
  });
  const dismissButton = createButton('Dismiss', onDismiss);
  const cancelSlot = h('span');
  const content = h('div', { class: 'stack', role: 'status' });
  const footer = h('div');
  const actions = h('div', { class: 'actions' }, retryButton, dismissButton, cancelSlot);

  function render() {
    const { outcome, fields, startedAt, confirmedAt } = attempt.data;
    const { isInDoubt, isSending, retryError, refreshError } = attempt;
    const staleText = refreshError && `As of ${formatTime(confirmedAt)}, so it may be out of date. ${refreshError}`;
    updateChildren(
      content,
      outcome
        ? createOutcomeNotice(outcome, isInDoubt && (canRetry() ? retryAdvice : noRetryAdvice))
        : createNotice('plain', 'Waiting for the device…'),
      isInDoubt && retryError !== '' && createRetryFailure(retryError),
      !attempt.isSettled && staleText !== '' && h('p', { class: 'stale-note' }, staleText),
      outcome && createProgressBlock(outcome),
      outcome?.reply ? createCodeBlock(outcome.reply) : undefined,
    );
    retryButton.hidden = !isInDoubt || !canRetry();
    dismissButton.hidden = !isInDoubt;
    setDisabled(retryButton, isSending);
    setText(retryButton, isSending ? 'Retrying…' : 'Retry safely');
    updateChildren(cancelSlot, outcome?.call && createCancelButton(session, outcome.call));
    actions.hidden = !isInDoubt && !cancelSlot.firstChild;
    const details = [fields.method, formatTimestamp(new Date(startedAt).toISOString()), ...attempt.responseDetails];
    const link = outcome?.transactionId && createCallLink(outcome.transactionId, outcome.transactionId);
    updateChildren(footer, h('small', {}, details.join(' · '), link && ' · ', link));
  }
  return { element: h('div', { class: 'attempt' }, content, actions, footer), render };
}

/** @param {string} detail */
function createRetryFailure(detail) {
  const reason = formatFailureDetail({ code: 'unavailable', detail });
  return h('p', { class: 'error-text' }, `The retry brought no answer. ${reason}`);
}
