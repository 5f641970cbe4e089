// Polls a resource, and marks what is on screen as stale while that fails.

import { createRenewableSignal, startPolling } from '../lib/abort.js';
import { h, updateChildren } from '../lib/dom.js';
import { formatError, formatTime } from '../lib/format.js';
import { hasErrorCode } from '../lib/api.js';
import { createNotice } from './widgets.js';

/**
 * Returns an element that holds content, and a function that loads it again at once.
 * @template T
 * @param {object} options
 * @param {AbortSignal} options.signal
 * @param {number} options.interval In milliseconds.
 * @param {(signal: AbortSignal) => Promise<T>} options.load
 * @param {(value: T) => void} options.render
 * @param {string} [options.notFoundText]
 * @param {import('../lib/dom.js').Child[]} content Hidden until the first value, and if the resource is gone.
 */
export function createLiveView({ signal, interval, load, render, notFoundText }, ...content) {
  const status = h('div', { role: 'status' });
  const body = h('div', { class: 'stack', hidden: true }, ...content);
  const renewSignal = createRenewableSignal(signal);
  let loadedAt = 0;

  /** @param {T} value */
  function showValue(value) {
    loadedAt = Date.now();
    body.hidden = false;
    body.classList.remove('stale');
    updateChildren(status);
    render(value);
  }

  /** @param {unknown} error */
  function showError(error) {
    if (notFoundText && hasErrorCode(error, 'not_found')) {
      body.hidden = true;
      return updateChildren(status, createNotice('plain', 'Not found', notFoundText));
    }
    body.classList.add('stale');
    const title = body.hidden ? 'This could not be loaded' : `Not updated since ${formatTime(loadedAt)}`;
    updateChildren(status, createNotice('warn', title, formatError(error)));
  }

  function refresh() {
    const currentSignal = renewSignal();
    startPolling(currentSignal, interval, load, showValue, showError);
  }

  refresh();
  return { element: h('div', { class: 'stack' }, status, body), refresh };
}
