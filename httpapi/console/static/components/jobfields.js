// The fields that a job shares with the job of a schedule.

import { RequestError } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { encodeMembers, formatReason } from '../lib/jobs.js';
import { createCommandFields } from './commandfields.js';
import { FieldError, parseLabelField } from './form.js';
import { createDurationInput, createStageFields } from './stagefields.js';
import { createCard, createCheckbox, createField, createSelect, noAutocorrect } from './widgets.js';

/** @typedef {import('../lib/dom.js').Child} Child */

/**
 * @param {string} title
 * @param {Child[]} content
 */
export const createFieldCard = (title, ...content) => createCard(title, false, h('div', { class: 'body' }, ...content));

/**
 * @param {string} name
 * @param {number | undefined} value
 * @param {string} placeholder
 * @param {import('../lib/dom.js').Attributes} range
 */
export const createNumberInput = (name, value, placeholder, range = { min: 1 }) =>
  h('input', { type: 'number', name, value, placeholder, ...range });

/** @param {HTMLInputElement} input */
export const readNumber = (input) => (input.value ? input.valueAsNumber : undefined);

/** @param {HTMLInputElement} input */
export const readText = (input) => input.value.trim() || undefined;

/**
 * @param {import('../lib/types.js').PageContext} pageContext
 * @param {Partial<import('../lib/jobtypes.js').JobSpec> & {labelText?: string, paramsText?: string}} initial
 * @param {Child[]} furtherLimitFields
 */
export function createJobFields({ session, signal }, initial, ...furtherLimitFields) {
  const selector = createSelectorFields(initial.labelText, initial.devices);
  const command = createCommandFields({
    session,
    signal,
    initial: {
      method: initial.method,
      params: initial.paramsBase64 ?? initial.paramsText,
      paramsFormat: initial.paramsBase64 === undefined ? 'json' : 'base64',
    },
  });
  const oneway = h('input', { type: 'checkbox', name: 'oneway', checked: initial.oneway });
  const stages = createStageFields(initial.stages ?? []);
  const fraction = { min: 0.00002, step: 'any' };
  const maxFailures = createNumberInput('maxFailures', initial.maxFailures, 'no limit');
  const maxFailurePercent = createNumberInput('maxFailurePercent', initial.maxFailurePercent, 'no limit', fraction);
  const concurrency = createNumberInput('concurrency', initial.concurrency, 'automatic');
  const rate = createNumberInput('rate', initial.rate, 'no limit', fraction);
  const timeout = createDurationInput('timeout', initial.timeout, 'default');
  const deadline = createDurationInput('deadline', initial.deadline, '24h');
  const cards = [
    createFieldCard('Devices', selector.element),
    createFieldCard('Command', command.element, createCheckbox('One-way: expect no reply', oneway)),
    createFieldCard('Stages', stages.element),
    createFieldCard(
      'Limits',
      h(
        'div',
        { class: 'fields job-limits' },
        createField('Failure limit', maxFailures, 'The job stops at this many.'),
        createField('Failure limit in %', maxFailurePercent, 'Of the devices of the stages so far.'),
        createField('Deadline', deadline, 'Remaining devices are then skipped.'),
        createField('Commands at a time', concurrency, '256, or the failure limit.'),
        createField('Commands a second', rate),
        createField('Timeout', timeout, 'For each command, such as 30s.'),
        ...furtherLimitFields,
      ),
    ),
  ];

  /** Returns the members of the job's JSON object as text, or throws a FieldError. */
  function readMembers() {
    const selectorFields = selector.readFields();
    const commandMembers = command.readMembers();
    if (!commandMembers) throw new FieldError('params', 'Correct the params.');
    const fields = {
      ...selectorFields,
      oneway: oneway.checked || undefined,
      stages: stages.readStages(),
      maxFailures: readNumber(maxFailures),
      maxFailurePercent: readNumber(maxFailurePercent),
      concurrency: readNumber(concurrency),
      rate: readNumber(rate),
      timeout: readText(timeout),
      deadline: readText(deadline),
    };
    return [...commandMembers, ...encodeMembers(fields)];
  }
  return { cards, readMembers };
}

/**
 * @param {string | undefined} labelText
 * @param {string[] | undefined} ids
 */
function createSelectorFields(labelText, ids) {
  const kind = createSelect(
    'Select by',
    [
      ['labels', 'Labels'],
      ['devices', 'A list of ids'],
    ],
    ids?.length ? 'devices' : 'labels',
  );
  kind.name = 'selector';
  const attributes = { ...noAutocorrect, required: true };
  const labels = h('input', { ...attributes, name: 'labels', placeholder: 'site: berlin', value: labelText });
  const devices = h('textarea', { ...attributes, name: 'devices', class: 'id', rows: 4 }, ids?.join('\n'));
  const labelsField = createField('Labels', labels, 'The devices that have all of these. Put commas between several.');
  const devicesField = createField('Device ids', devices, 'One on each line.');

  function showSelectedField() {
    labelsField.hidden = kind.value !== 'labels';
    devicesField.hidden = !labelsField.hidden;
  }
  kind.addEventListener('input', showSelectedField);
  showSelectedField();

  function readFields() {
    if (labelsField.hidden) return { devices: devices.value.split('\n').flatMap((id) => id.trim() || []) };
    return { labels: parseLabelField(labels.value) };
  }
  return {
    element: h('div', { class: 'job-selector' }, createField('Select by', kind), labelsField, devicesField),
    readFields,
  };
}

/** @type {[RegExp, string, string][]} A detail of the API, the control that it concerns, and the operator's text. */
const errorRewrites = [
  [/^stages\[(\d+)\]: (the pauses .*)/, 'deadline', '$2'],
  [/^stages\[(\d+)\]: (.*)/, 'size$1', '$2'],
  [/^stages: the stage at index (\d+): pause:? (.*?)(?:; "manual".*)?$/, 'pause$1', 'the time $2'],
  [/^devices(?:\[\d+\])?: (.*)/, 'devices', '$1'],
  [/^labels: no device .*/, 'labels', 'no device has all of these labels'],
  [/^maxDevices: .*/, 'maxDevices', '$&'],
  [/^(cron|timeZone|name):? ((?:".*?" |a schedule ).*)/, '$1', '$2'],
];

/**
 * Throws error, reworded for the control that it concerns.
 * @param {unknown} error
 * @returns {never}
 */
export function throwJobFieldError(error) {
  if (!(error instanceof RequestError)) throw error;
  error.message = error.message.replace(/^job: /, '');
  const rewrite = errorRewrites.find(([pattern]) => pattern.test(error.message));
  if (!rewrite) throw error;
  const [pattern, controlName, text] = rewrite;
  throw new FieldError(error.message.replace(pattern, controlName), formatReason(error.message.replace(pattern, text)));
}
