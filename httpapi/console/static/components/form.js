// A form that sends one request at a time, shows each error beside its field, and handles a lost response.

import { RequestError } from '../lib/api.js';
import { h, setChildren, setText } from '../lib/dom.js';
import { formatError } from '../lib/format.js';
import { parseLabels } from '../lib/labels.js';
import { createNotice, createParagraphs, setDisabled } from './widgets.js';

/** @typedef {import('../lib/dom.js').Child} Child */

/**
 * @template T
 * @typedef {object} FormOptions
 * @property {Child[]} content A string becomes a paragraph.
 * @property {string} submitLabel
 * @property {boolean} [isDestructive]
 * @property {() => Promise<T>} submit Must be safe to repeat, unless recover is given.
 * @property {() => Promise<T | undefined>} [recover] Finds the result of a submit whose outcome is unknown, and
 *   resolves with undefined if it had no effect.
 * @property {string} [unknownOutcomeAdvice]
 */

/** An invalid value in the control with the name controlName. */
export class FieldError extends Error {
  /**
   * @param {string} controlName
   * @param {string} message
   */
  constructor(controlName, message) {
    super(message);
    this.controlName = controlName;
  }
}

/**
 * Parses the text of the control named labels, or throws a FieldError.
 * @param {string} text
 */
export function parseLabelField(text) {
  try {
    return parseLabels(text);
  } catch (error) {
    throw new FieldError('labels', formatError(error));
  }
}

/**
 * @template T
 * @param {FormOptions<T> & {onSuccess: (result: T) => void, actions?: Child[]}} options
 */
export function createForm(options) {
  const { content, submitLabel, isDestructive, submit, recover, onSuccess, actions = [] } = options;
  const submitButton = h('button', { class: `button ${isDestructive ? 'danger' : 'primary'}` }, submitLabel);
  const message = h('div', { role: 'alert' });
  const element = h(
    'form',
    { class: 'form stack', novalidate: true },
    ...createParagraphs(content),
    message,
    h('div', { class: 'actions' }, ...actions, submitButton),
  );
  let isBusy = false;
  let isEdited = false;
  let isOutcomeUnknown = false;
  let submission = Promise.resolve();

  /** @param {HTMLElement} notice */
  function showNotice(notice) {
    setChildren(message, notice);
    submitButton.scrollIntoView({ block: 'nearest' });
  }

  /** @param {T} result */
  function completeForm(result) {
    isBusy = false;
    isEdited = false;
    isOutcomeUnknown = false;
    setChildren(message);
    onSuccess(result);
  }

  /** @param {unknown} error */
  function showUnknownOutcome(error) {
    const defaultAdvice = recover ? 'Check the outcome when the gateway responds again.' : 'It is safe to try again.';
    const advice = options.unknownOutcomeAdvice ?? defaultAdvice;
    showNotice(createNotice('warn', 'This may have happened', formatError(error), advice));
  }

  async function checkOutcome() {
    try {
      const result = await recover?.();
      if (result !== undefined) return completeForm(result);
      isOutcomeUnknown = false;
      showNotice(createNotice('plain', 'The request has had no effect so far', 'You can try again.'));
    } catch (error) {
      showUnknownOutcome(error);
    }
  }

  async function submitForm() {
    try {
      checkControls(element);
      completeForm(await submit());
    } catch (error) {
      if (error instanceof RequestError && error.isOutcomeUnknown) {
        isOutcomeUnknown = true;
        showUnknownOutcome(error);
        if (recover) await checkOutcome();
      } else if (!showFieldError(element, error)) {
        showNotice(createNotice('bad', 'The request failed', formatError(error)));
      }
    }
  }

  element.addEventListener('input', () => {
    isEdited = true;
    clearFieldErrors(element);
  });
  element.addEventListener('submit', async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    setDisabled(submitButton, true);
    clearFieldErrors(element);
    setChildren(message);
    submission = isOutcomeUnknown && recover ? checkOutcome() : submitForm();
    await submission;
    isBusy = false;
    setDisabled(submitButton, false);
    const needsCheck = isOutcomeUnknown && recover;
    setText(submitButton, needsCheck ? 'Check the outcome' : submitLabel);
    submitButton.className = `button ${isDestructive && !needsCheck ? 'danger' : 'primary'}`;
  });

  function getWarning() {
    if (isBusy) return 'A request is in progress, and its outcome will not be shown.';
    if (isOutcomeUnknown) return 'The last request may have taken effect.';
    return isEdited ? 'What you have entered has not been saved.' : '';
  }
  return { element, getWarning, isBusy: () => isBusy, waitUntilIdle: () => submission };
}

/** @param {HTMLFormElement} form */
const findControls = (form) =>
  /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll(':is(input, select, textarea)[name]')]).filter(
    (control) => !control.closest('[hidden]'),
  );

/**
 * Throws for the first control that violates its HTML constraints.
 * @param {HTMLFormElement} form
 */
function checkControls(form) {
  const control = findControls(form).find((candidate) => !candidate.checkValidity());
  if (!control) return;
  throw new FieldError(control.name, control.validity.valueMissing ? 'This is required.' : control.validationMessage);
}

/**
 * The gateway starts the detail of a validation error with the field's name.
 * @param {HTMLFormElement} form
 * @param {unknown} error
 * @returns {boolean} Whether the error concerns a control of form.
 */
function showFieldError(form, error) {
  const isFieldError = error instanceof FieldError;
  const name = isFieldError ? error.controlName : error instanceof RequestError && /^\w+/.exec(error.message)?.[0];
  const control = findControls(form).find((candidate) => candidate.name === name);
  if (!control) return false;
  const field = control.closest('.field') ?? control;
  const label = field.querySelector('span')?.textContent;
  const text = isFieldError || !label ? formatError(error) : formatError(error).replace(/^\w+/, () => label);
  const errorElement = h('p', { class: 'error-text field-error', id: 'field-error', role: 'alert' }, text);
  if (field === control) control.after(errorElement);
  else field.append(errorElement);
  control.setAttribute('aria-invalid', 'true');
  control.setAttribute('aria-errormessage', errorElement.id);
  control.closest('details')?.setAttribute('open', '');
  control.focus({ preventScroll: true });
  errorElement.scrollIntoView({ block: 'center' });
  return true;
}

/** @param {HTMLFormElement} form */
function clearFieldErrors(form) {
  form.querySelector('.field-error')?.remove();
  form.querySelector('[aria-invalid]')?.removeAttribute('aria-invalid');
}
