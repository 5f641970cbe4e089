// Modal dialogs. Each is removed when it is closed, or with its page.

import { h } from '../lib/dom.js';
import { guardPage } from '../lib/guard.js';
import { createForm } from './form.js';
import { createButton, createCard } from './widgets.js';

/** @typedef {import('../lib/dom.js').Child} Child */

/**
 * @param {object} options
 * @param {string} options.title
 * @param {Child[]} options.content
 * @param {Child} [options.aside]
 * @param {() => void} options.onDismiss Called for Escape, which does not close the dialog by itself.
 * @param {import('../lib/guard.js').GetWarning} [options.getWarning]
 */
export function openDialog({ title, content, aside, onDismiss, getWarning = () => '' }) {
  const card = createCard(title, aside, h('div', { class: 'body' }, ...content));
  const dialog = h('dialog', { 'aria-label': title, closedby: 'none' }, card);
  const controller = new AbortController();
  guardPage(controller.signal, () => (dialog.open && dialog.isConnected ? getWarning() : ''));
  // A browser ignores preventDefault on a repeated cancel event, but not on the key.
  dialog.addEventListener('keydown', (event) => {
    if (event.key !== 'Escape') return;
    event.preventDefault();
    onDismiss();
  });
  dialog.addEventListener('cancel', (event) => event.preventDefault());
  dialog.addEventListener('close', () => {
    controller.abort();
    dialog.remove();
    // A poll may have replaced the control that opened the dialog.
    if (document.activeElement === document.body) document.querySelector('main')?.focus({ preventScroll: true });
  });
  document.querySelector('main')?.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeDialogs = () => document.querySelectorAll('dialog').forEach((dialog) => dialog.close());

/**
 * @param {string} title
 * @param {Child[]} content
 */
export function showDialog(title, ...content) {
  const onDismiss = () => dialog.close();
  const dialog = openDialog({ title, content, aside: createButton('Close', onDismiss), onDismiss });
  return dialog;
}

/**
 * @template T
 * @param {import('./form.js').FormOptions<T> & {title: string, cancelLabel?: string, isGuarded?: boolean}} options
 * @returns {Promise<T | undefined>} The result of submit, or undefined if the dialog was cancelled.
 */
export function showFormDialog({ title, cancelLabel = 'Cancel', isGuarded = true, ...options }) {
  return new Promise((resolve) => {
    const cancelButton = createButton(cancelLabel, () => (form.isBusy() ? confirmClose() : dialog.close()));
    const form = createForm({
      ...options,
      actions: [cancelButton],
      onSuccess(result) {
        resolve(result);
        dialog.close();
      },
    });
    const getWarning = () => (isGuarded ? form.getWarning() : '');
    async function confirmClose() {
      const isConfirmed = await confirmDiscard('Close this dialog?', [getWarning()].filter(Boolean), 'Close anyway');
      if (isConfirmed) dialog.close();
    }
    const dialog = openDialog({ title, content: [form.element], onDismiss: confirmClose, getWarning });
    // The response to a request in progress may hold a secret, so it still resolves the promise.
    dialog.addEventListener('close', () => form.waitUntilIdle().then(() => resolve(undefined)));
    /** @type {HTMLElement | null} */
    const firstControl = form.element.querySelector(':is(input, select, textarea):not([readonly], [disabled])');
    (firstControl ?? cancelButton).focus();
  });
}

/**
 * @param {Omit<import('./form.js').FormOptions<unknown>, 'submit'> &
 *   {title: string, cancelLabel?: string, submit?: () => Promise<unknown>}} options
 * @returns {Promise<boolean>} Whether the action was confirmed, and submit has succeeded.
 */
export async function confirmAction({ isDestructive = true, submit, ...options }) {
  const result = await showFormDialog({
    ...options,
    isDestructive,
    isGuarded: Boolean(submit),
    submit: async () => (await submit?.()) ?? true,
  });
  return result !== undefined;
}

/**
 * Resolves with true at once if there are no warnings.
 * @param {string} title
 * @param {string[]} warnings
 * @param {string} submitLabel
 */
export const confirmDiscard = async (title, warnings, submitLabel) =>
  warnings.length === 0 || confirmAction({ title, content: warnings, submitLabel, cancelLabel: 'Stay' });
