// A table of named resources that polls the gateway, with buttons on each row.

import { createRenewableSignal, startPolling } from '../lib/abort.js';
import { h, setText, updateChildren } from '../lib/dom.js';
import { formatError } from '../lib/format.js';
import { createButton, createTable } from './widgets.js';

const pollInterval = 3000;

/**
 * @template {{name: string}} R
 * @param {object} options
 * @param {AbortSignal} options.signal
 * @param {string} options.kind The table's class.
 * @param {string[]} options.columns
 * @param {(signal: AbortSignal) => Promise<R[]>} options.load
 * @param {(resource: R) => import('../lib/dom.js').Child[][]} options.createCells The content of each column.
 * @param {(resource: R) => Record<string, false | ((resource: R) => Promise<unknown>)>} options.listActions By label.
 * @param {() => string} options.getEmptyText
 */
export function createResourceTable({ signal, kind, columns, load, createCells, listActions, getEmptyText }) {
  const body = h('tbody');
  const table = createTable(`list resources ${kind}`, [...columns, 'Actions'], body);
  const message = h('p', { class: 'empty', role: 'status' }, 'Loading…');
  /** @type {Map<string, {element: HTMLElement, resource: R}>} */
  let rows = new Map();
  const renewSignal = createRenewableSignal(signal);
  /** An action may load data before it opens its dialog, and a double click must not open two. */
  const runningActions = new Set();

  /**
   * @param {string} name
   * @param {string} label
   */
  async function runAction(name, label) {
    const resource = rows.get(name)?.resource; // a button outlives the resource that it was created for
    const action = resource && listActions(resource)[label];
    const actionID = `${label} ${name}`;
    if (!action || runningActions.has(actionID)) return;
    runningActions.add(actionID);
    await action(resource).finally(() => runningActions.delete(actionID));
    refresh();
  }

  /** @param {R} resource */
  function renderRow(resource) {
    const { name } = resource;
    const buttons = Object.entries(listActions(resource)).map(
      ([label, action]) =>
        action &&
        createButton(label, () => runAction(name, label), { class: 'button small', 'aria-label': `${label} ${name}` }),
    );
    const cells = [...createCells(resource), [buttons.some(Boolean) && h('div', { class: 'actions' }, ...buttons)]];
    const element = rows.get(name)?.element ?? h('tr');
    updateChildren(element, ...cells.map((content) => h('td', {}, ...content)));
    return { element, resource };
  }

  /**
   * Moves no row that is still listed, since that would take the focus from its buttons.
   * @param {R[]} resources In order of name.
   * @param {string} emptyText
   */
  function render(resources, emptyText) {
    const newRows = new Map(resources.map((resource) => [resource.name, renderRow(resource)]));
    for (const [name, { element }] of rows) {
      if (newRows.has(name)) continue;
      if (element.contains(document.activeElement)) element.closest('main')?.focus({ preventScroll: true });
      element.remove();
    }
    rows = newRows;
    for (const [i, { element }] of [...rows.values()].entries()) {
      if (body.children[i] !== element) body.insertBefore(element, body.children[i] ?? null);
    }
    table.hidden = rows.size === 0;
    setText(message, rows.size === 0 ? emptyText : '');
  }

  function refresh() {
    const currentSignal = renewSignal();
    startPolling(
      currentSignal,
      pollInterval,
      load,
      (resources) => render(resources, getEmptyText()),
      (error) => render([], `The list could not be read. ${formatError(error)}`),
    );
  }

  table.hidden = true;
  refresh();
  return { elements: [table, message], refresh };
}
