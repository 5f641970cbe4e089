import { startPolling } from '../lib/abort.js';
import { requestJSON, sendJSON } from '../lib/api.js';
import { h, updateChildren } from '../lib/dom.js';
import { formatError, formatTime } from '../lib/format.js';
import { guardPage } from '../lib/guard.js';
import { isAdmin } from '../lib/permissions.js';
import { createForm } from '../components/form.js';
import { createLimitRow, limitDescriptions } from '../components/limitrow.js';
import { createHeading, createNotice, showToast } from '../components/widgets.js';

/** @typedef {import('../lib/types.js').Limits} Limits */
/** @typedef {import('../lib/types.js').LimitName} LimitName */

const pollInterval = 2000;

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createLimitsPage({ session, signal }) {
  const isEditable = isAdmin(session.key);
  const rows = limitDescriptions.map((description) => createLimitRow(description, isEditable, resetLimit));
  const list = h('div');
  const warning = h('div', { role: 'alert' });
  const card = h('section', { class: 'card limits', hidden: true });
  /** @type {Partial<Record<LimitName, string | null>>} Only these are sent, so that no concurrent change is undone. */
  let changes = {};
  /** @type {LimitName | undefined} Set while the form is submitted by a Reset button. */
  let resetName;
  /** Counts the saves, so that a poll which began before one cannot show the earlier values. */
  let saveCount = 0;
  let readAt = 0;

  /** @param {Limits} limits */
  function showLimits(limits) {
    readAt = Date.now();
    for (const row of rows) row.showLimits(limits);
    if (card.hidden) list.append(...rows.map(({ element }) => element));
    card.hidden = false;
    list.classList.remove('stale');
    updateChildren(warning);
  }

  /** @param {unknown} error */
  function showReadError(error) {
    const age = readAt > 0 && `These are the values as of ${formatTime(readAt)}.`;
    list.classList.add('stale');
    updateChildren(warning, createNotice('warn', 'The limits could not be read', formatError(error), age));
  }

  /** @returns {Promise<Limits | undefined>} */
  async function saveChanges() {
    const edits = rows.filter((row) => row.isEdited()).map(({ name, input }) => [name, input.value.trim()]);
    changes = resetName ? { [resetName]: null } : Object.fromEntries(edits);
    return Object.keys(changes).length > 0 ? sendJSON('PATCH', 'limits', changes) : undefined;
  }

  async function findSavedLimits() {
    /** @type {Limits} */
    const limits = await requestJSON('limits', { signal });
    showLimits(limits);
    const isApplied = (/** @type {typeof rows[0]} */ { name, isInForce }) => {
      const change = changes[name];
      return change === undefined || (change === null ? !limits.overrides.includes(name) : isInForce(change));
    };
    return rows.every(isApplied) ? limits : undefined;
  }

  /** @param {Limits | undefined} limits */
  function showSaved(limits) {
    if (!limits) return showToast('Nothing was changed');
    saveCount += 1;
    for (const row of rows) row.discardEdit(changes[row.name]);
    showLimits(limits);
    showToast('Saved, and in force');
  }

  /** @param {LimitName} name */
  function resetLimit(name) {
    resetName = name;
    form.element.requestSubmit();
    resetName = undefined;
  }

  const form = createForm({
    content: [isEditable && list],
    submitLabel: 'Save changes',
    submit: saveChanges,
    recover: findSavedLimits,
    onSuccess: showSaved,
  });
  card.append(isEditable ? form.element : list);
  guardPage(signal, () => (rows.some((row) => row.isEdited()) ? 'Your changes have not been saved.' : ''));
  startPolling(
    signal,
    pollInterval,
    async (pollSignal) => {
      const saveCountBefore = saveCount;
      /** @type {Limits} */
      const limits = await requestJSON('limits', { signal: pollSignal });
      return saveCount === saveCountBefore && limits;
    },
    (limits) => limits && showLimits(limits),
    showReadError,
  );

  const subtitle = isEditable
    ? 'A change applies at once to every device, survives restarts and cancels nothing'
    : 'Only an admin key can change them';
  return h('div', { class: 'page narrow' }, createHeading('Limits', subtitle), warning, card);
}
