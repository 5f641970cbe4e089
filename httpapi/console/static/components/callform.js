// The form that calls a device.

import { startPolling } from '../lib/abort.js';
import { hasKey } from '../lib/api.js';
import { Attempt } from '../lib/attempt.js';
import { buildCommand, formatCurlCommand } from '../lib/command.js';
import { h, setChildren, setText } from '../lib/dom.js';
import { createCallOptions } from './calloptions.js';
import { createCommandFields } from './commandfields.js';
import { confirmAction } from './dialog.js';
import { createAttemptView } from './outcome.js';
import { createCodeBlock, createCopyButton, isDisabled, setDisabled } from './widgets.js';

/** A device can reply between the clicks of a double click, so submission is disabled for this many milliseconds. */
const submitCooldown = 1000;
const refreshInterval = 500;

/**
 * Asks for confirmation if the command could be a second execution of one of attempts.
 * @param {Attempt[]} attempts
 * @param {Attempt} candidate
 */
async function confirmRepeat(attempts, { data: { fields, command } }) {
  const related = attempts.filter(({ data }) => data.fields.method === fields.method);
  const isInDoubt = related.some((attempt) => attempt.isInDoubt);
  const isQueued = related.some(({ isOpen, data }) => isOpen && data.command?.body === command?.body);
  if (!isInDoubt && !isQueued) return true;
  const state = isInDoubt ? ' may already have run.' : ' has not ended yet.';
  return confirmAction({
    title: 'Send it a second time?',
    content: [h('p', {}, 'Your earlier ', h('code', {}, fields.method), state, ' The device could run it twice.')],
    submitLabel: 'Send again',
    cancelLabel: 'Do not send',
  });
}

/**
 * @param {import('../lib/types.js').PageContext} pageContext
 * @param {string} device
 */
export function createCallForm({ session, signal }, device) {
  const store = session.attempts;
  const initial = store.listForDevice(device).at(0)?.data.fields ?? {};
  const commandFields = createCommandFields({ session, signal, device, initial });
  const options = createCallOptions(initial);
  const submit = h('button', { class: 'button primary' }, 'Send command');
  const outcomes = h('div', { class: 'outcome' });
  const curl = createCodeBlock('');
  const copyButton = createCopyButton('Copy the curl command', () => curl.textContent ?? '');
  const form = h(
    'form',
    { class: 'body call' },
    commandFields.element,
    options.element,
    h('div', { class: 'send' }, submit),
    outcomes,
    h('div', { class: 'curl' }, h('header', {}, h('h3', {}, 'The same with curl'), copyButton), curl),
  );
  /** @type {Map<Attempt, ReturnType<typeof createAttemptView>>} */
  let views = new Map();
  let isCoolingDown = false;

  /** Returns undefined if the params are invalid. */
  function readForm() {
    const fields = { ...commandFields.readFields(), ...options.readOptions() };
    const members = commandFields.readMembers();
    const command = members && buildCommand(device, members, fields);
    setText(curl, command ? formatCurlCommand(command, hasKey()) : '# The params are not valid yet.');
    return command && { fields, command };
  }

  function render() {
    const attempts = store.listForDevice(device);
    for (const view of views.values()) view.render();
    setDisabled(submit, isCoolingDown || attempts.some((attempt) => attempt.isSending && attempt.isOpen));
    submit.classList.toggle('primary', !attempts.some((attempt) => attempt.isInDoubt));
  }

  /** @param {Attempt} attempt */
  function watchAttempt(attempt) {
    attempt.addEventListener('change', render, { signal });
    return createAttemptView(session, attempt, () => {
      store.remove(attempt);
      showAttempts();
      commandFields.method.focus();
    });
  }

  function showAttempts() {
    const attempts = store.listForDevice(device);
    views = new Map(attempts.map((attempt) => [attempt, views.get(attempt) ?? watchAttempt(attempt)]));
    setChildren(outcomes, ...[...views.values()].map(({ element }) => element));
    render();
  }

  async function sendCommand() {
    const call = readForm();
    if (!call) return commandFields.params.focus();
    if (!form.reportValidity()) return;
    const attempt = Attempt.create(device, call.fields, call.command);
    const isConfirmed = await confirmRepeat(store.listForDevice(device), attempt);
    if (!isConfirmed || signal.aborted) return;
    store.add(attempt);
    commandFields.addRecentMethods([call.fields.method]);
    isCoolingDown = true;
    setTimeout(() => {
      isCoolingDown = false;
      render();
    }, submitCooldown);
    const request = attempt.run();
    showAttempts();
    await request;
    // On a phone the outcome is below the fold. The user may have moved on during a long call.
    if (form.contains(document.activeElement)) views.get(attempt)?.element.scrollIntoView({ block: 'nearest' });
  }

  form.addEventListener('input', readForm);
  submit.addEventListener('click', (event) => {
    if (event.detail > 1) event.preventDefault();
  });
  form.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter') return;
    const isShortcut = event.ctrlKey || event.metaKey;
    if (isShortcut || (event.repeat && event.target !== commandFields.params)) event.preventDefault();
    if (isShortcut && !event.repeat) form.requestSubmit();
  });
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    if (!isDisabled(submit)) sendCommand();
  });
  const refreshAttempts = (/** @type {AbortSignal} */ pollSignal) =>
    Promise.all(store.listForDevice(device).map((attempt) => attempt.refresh(pollSignal)));
  for (const attempt of store.listForDevice(device)) attempt.invalidate();
  startPolling(signal, refreshInterval, refreshAttempts, render, render);
  readForm();
  showAttempts();
  return form;
}
