// The fields of the call form that say how and when a command is delivered.

import { h } from '../lib/dom.js';
import { createCheckbox, createField, noAutocorrect } from './widgets.js';

/** @typedef {import('../lib/command.js').Options} Options */

/** @param {Partial<Options>} initial */
export function createCallOptions(initial) {
  const [oneway, waitForDevice, persistent] = /** @type {const} */ (['oneway', 'waitForDevice', 'persistent']).map(
    (name) => h('input', { type: 'checkbox', name, checked: initial[name] }),
  );
  /** @type {(name: keyof Options, attributes: import('../lib/dom.js').Attributes) => HTMLInputElement} */
  const createInput = (name, attributes) => h('input', { ...noAutocorrect, name, value: initial[name], ...attributes });
  const timeout = createInput('timeout', { placeholder: 'default' });
  const notBefore = createInput('notBefore', { type: 'datetime-local', max: '9999-01-01T00:00' });
  const retries = createInput('retries', { type: 'number', min: 0, max: 100, placeholder: '0' });
  const replaceKey = createInput('replaceKey', { placeholder: 'none' });
  const persistentFields = h(
    'fieldset',
    { class: 'fields' },
    createField('Not before', notBefore, 'Your local time. The timeout counts from then.'),
    createField('Retries', retries, 'With a retry it can run twice.'),
    createField('Replace key', replaceKey, 'Cancels your unsent command with this key.'),
  );
  const checkboxes = h(
    'div',
    { class: 'checks' },
    createCheckbox('One-way', oneway),
    createCheckbox('Wait for the device', waitForDevice),
    createCheckbox('Persistent', persistent),
  );
  const element = h(
    'div',
    { class: 'stack' },
    h('div', { class: 'delivery' }, createField('Timeout, such as 30s', timeout), checkboxes),
    persistentFields,
  );

  /**
   * Also validates them, as of now.
   * @returns {Options}
   */
  function readOptions() {
    persistentFields.hidden = !persistent.checked;
    persistentFields.disabled = !persistent.checked;
    // The gateway would send the command at once.
    const isPast = Date.parse(notBefore.value) < Date.now();
    notBefore.setCustomValidity(isPast ? 'This time has passed. Clear it to send the command now.' : '');
    return {
      timeout: timeout.value.trim(),
      oneway: oneway.checked,
      waitForDevice: waitForDevice.checked,
      persistent: persistent.checked,
      notBefore: notBefore.value,
      retries: retries.value,
      replaceKey: replaceKey.value.trim(),
    };
  }
  return { element, readOptions };
}
