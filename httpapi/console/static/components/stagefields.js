// The fields for a job's stages.

import { h, setChildren } from '../lib/dom.js';
import { trimDuration } from '../lib/jobs.js';
import { createButton, createField, createSelect, noAutocorrect } from './widgets.js';

/** @typedef {import('../lib/jobtypes.js').Stage} Stage */

/**
 * The API reads a number without a unit as milliseconds, so the field requires a unit.
 * @param {string} name
 * @param {string | undefined} value
 * @param {string} placeholder
 */
export function createDurationInput(name, value, placeholder) {
  const input = h('input', { ...noAutocorrect, name, placeholder, value: value && trimDuration(value) });
  input.addEventListener('input', () => {
    const isValid = /^(?:[\d.]+(?:ms|[dhms]))*$/.test(input.value.trim());
    input.setCustomValidity(isValid ? '' : 'Write a number and its unit, such as 30s, 10m, 6h or 7d.');
  });
  return input;
}

/** @param {Stage[]} initialStages */
export function createStageFields(initialStages) {
  const list = h('div', { class: 'stack' });
  const hint = h('small');
  const addButton = createButton('Add a stage', () => {
    const row = createStageRow({ pause: 'manual' }, removeRow);
    setRows([...rows, row]);
    row.size.focus();
  });
  let rows = initialStages.map((stage) => createStageRow(stage, removeRow));

  /** @param {HTMLElement} element */
  function removeRow(element) {
    setRows(rows.filter((row) => row.element !== element));
    addButton.focus();
  }

  /** @param {typeof rows} newRows */
  function setRows(newRows) {
    rows = newRows;
    rows.forEach((row, index) => row.setIndex(index));
    setChildren(list, ...rows.map((row) => row.element));
    hint.textContent =
      rows.length > 0
        ? 'The remaining devices form the last stage.'
        : 'Without stages, the job goes through all devices without a stop.';
    list.dispatchEvent(new Event('input', { bubbles: true }));
  }

  setRows(rows);
  return {
    element: h('div', { class: 'stack' }, list, h('div', { class: 'actions' }, addButton, hint)),
    readStages: () => (rows.length > 0 ? rows.map((row) => row.readStage()) : undefined),
  };
}

/**
 * @param {Stage} stage
 * @param {(element: HTMLElement) => void} onRemove
 */
function createStageRow({ count, percent, pause }, onRemove) {
  const size = h('input', { type: 'number', required: true, value: count ?? percent });
  const unit = createSelect(
    'Unit',
    [
      ['count', 'devices'],
      ['percent', '% of all devices'],
    ],
    percent ? 'percent' : 'count',
  );
  const isTimed = Boolean(pause) && pause !== 'manual';
  const next = createSelect(
    'Then',
    [
      ['manual', 'Wait to be resumed'],
      ['timed', 'Wait for a time'],
      ['', 'Continue at once'],
    ],
    isTimed ? 'timed' : (pause ?? ''),
  );
  const duration = createDurationInput('', isTimed ? pause : undefined, 'such as 10m');
  duration.required = true;
  const sizeField = createField('Stage', size);
  const durationField = createField('Time', duration);
  const removeButton = createButton('Remove', () => onRemove(element));
  /** @type {HTMLElement} */
  const element = h(
    'div',
    { class: 'stage-row', role: 'group' },
    sizeField,
    createField('Unit', unit),
    createField('Then', next),
    durationField,
    removeButton,
  );

  function updateControls() {
    const isPercent = unit.value === 'percent';
    Object.assign(size, isPercent ? { min: '0.001', max: '100', step: 'any' } : { min: '1', max: '', step: '1' });
    durationField.hidden = next.value !== 'timed';
  }
  element.addEventListener('input', updateControls);
  updateControls();

  return {
    element,
    size,
    /** @param {number} index */
    setIndex(index) {
      for (const [name, control] of Object.entries({ size, unit, next, pause: duration })) {
        control.name = `${name}${index}`;
      }
      element.ariaLabel = `Stage ${index + 1}`;
      sizeField.firstElementChild?.replaceChildren(element.ariaLabel);
      removeButton.ariaLabel = `Remove stage ${index + 1}`;
    },
    /** @returns {Stage} */
    readStage: () => ({
      [unit.value]: size.valueAsNumber,
      pause: next.value === 'timed' ? duration.value.trim() : next.value || undefined,
    }),
  };
}
