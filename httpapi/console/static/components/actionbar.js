// Buttons that run one action at a time, and a notice for an action that fails outside a dialog.

import { RequestError } from '../lib/api.js';
import { h, setChildren } from '../lib/dom.js';
import { formatError } from '../lib/format.js';
import { createButton, createNotice } from './widgets.js';

/** @param {() => void} onEnd Called after each action, to load the state again. */
export function createActionBar(onEnd) {
  const notice = h('div', { role: 'alert' });

  /**
   * @param {string} label
   * @param {string} failureTitle
   * @param {() => Promise<unknown>} action
   */
  function createAction(label, failureTitle, action) {
    let isBusy = false;
    const button = createButton(label, async () => {
      if (isBusy) return;
      isBusy = true;
      button.ariaBusy = 'true';
      setChildren(notice);
      try {
        await action();
      } catch (error) {
        const isUnknown = error instanceof RequestError && error.isOutcomeUnknown;
        const advice = 'This page shows the state once the gateway answers. It is safe to try again.';
        setChildren(
          notice,
          isUnknown
            ? createNotice('warn', `${label}: this may have happened`, formatError(error), advice)
            : createNotice('bad', failureTitle, formatError(error)),
        );
      }
      isBusy = false;
      button.ariaBusy = 'false';
      onEnd();
    });
    return button;
  }

  return { notice, createAction };
}

/**
 * Shows or hides control. A hidden control passes its focus to the page.
 * @param {HTMLElement} control
 * @param {boolean} isVisible
 */
export function setVisible(control, isVisible) {
  if (!isVisible && document.activeElement === control) control.closest('main')?.focus({ preventScroll: true });
  control.hidden = !isVisible;
}
