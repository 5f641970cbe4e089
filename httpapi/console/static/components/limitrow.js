// One limit: its description, the value in force, and the user's unsaved edit.

import { h, setText } from '../lib/dom.js';
import { createBadge, createButton, noAutocorrect } from './widgets.js';

/** @typedef {import('../lib/types.js').LimitName} LimitName */

/** @type {[LimitName, string, string][]} */
export const limitDescriptions = [
  ['device', 'In flight to one device', 'Commands of either kind. A device’s own maxInFlight overrides this.'],
  ['deviceQueue', 'Waiting for one device', 'Callers beyond this are rejected at once.'],
  ['deviceRate', 'Commands a second to one device', '0 means no limit.'],
  ['global', 'Two-way commands in flight', 'To all devices together.'],
  ['oneway', 'One-way commands in flight', 'A pool of their own, so that neither kind can starve the other.'],
  ['globalQueue', 'Waiting in all', 'Callers on one node, whatever they wait for.'],
  ['bytes', 'Bodies held at once', 'On one node: bytes, or a size such as 256MiB.'],
];

const mebibyte = 1 << 20;

/**
 * Returns NaN for text that is neither a number nor a size.
 * @param {string} text
 */
function parseValue(text) {
  const [, digits, prefix, binaryMark] = /^([\d.]+) *(?:([kmg])(i?))?b?$/i.exec(text.trim()) ?? [];
  const exponent = prefix ? 'kmg'.indexOf(prefix.toLowerCase()) + 1 : 0;
  return Number(digits) * (binaryMark ? 1024 : 1000) ** exponent;
}

/**
 * @param {typeof limitDescriptions[0]} description
 * @param {boolean} isEditable
 * @param {(name: LimitName) => void} onReset
 */
export function createLimitRow([name, title, explanation], isEditable, onReset) {
  const input = h('input', { ...noAutocorrect, id: `limit-${name}`, name, required: true, readonly: !isEditable });
  const note = h('small', { class: 'stale-note', role: 'status' });
  const override = h('div', { class: 'actions' });
  const element = h(
    'div',
    { class: 'limit' },
    h('label', { for: input.id }, h('strong', {}, title), h('code', {}, name), h('small', {}, explanation), note),
    input,
    override,
  );
  let value = NaN;
  let valueText = '';
  let isChangedElsewhere = false;

  const isInForce = (/** @type {string} */ text) => parseValue(text) === value;
  const isEdited = () => valueText !== '' && !isInForce(input.value);

  function updateNote() {
    isChangedElsewhere &&= isEdited();
    const text = isChangedElsewhere ? `Changed elsewhere to ${valueText}.` : `Not saved: ${valueText} is in force.`;
    setText(note, isEdited() ? text : '');
  }

  /** @param {boolean} isOverridden */
  function showOverride(isOverridden) {
    if (isOverridden === override.hasChildNodes()) return;
    if (override.contains(document.activeElement)) input.focus();
    override.replaceChildren();
    if (isOverridden) override.append(createBadge('warn', 'Overrides the config'));
    if (isOverridden && isEditable) {
      const attributes = { class: 'button small', 'aria-label': `Reset ${name}` };
      override.append(createButton('Reset', () => onReset(name), attributes));
    }
  }

  input.addEventListener('input', updateNote);
  return {
    name,
    element,
    input,
    isEdited,
    isInForce,

    /** @param {import('../lib/types.js').Limits} limits */
    showLimits(limits) {
      if (limits[name] !== value) {
        const wasEdited = isEdited();
        value = limits[name];
        valueText = name === 'bytes' && value % mebibyte === 0 ? `${value / mebibyte}MiB` : String(value);
        if (!wasEdited) input.value = valueText;
        isChangedElsewhere = wasEdited;
      }
      showOverride(limits.overrides.includes(name));
      updateNote();
    },

    /** @param {string | null | undefined} savedText What was saved, or null for a reset. A later edit is kept. */
    discardEdit(savedText) {
      if (savedText === null || savedText === input.value.trim()) input.value = valueText;
    },
  };
}
