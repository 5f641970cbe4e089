// What an import would change.

import { h } from '../lib/dom.js';
import { formatCount, formatInteger, formatSentence } from '../lib/format.js';
import { createLabelList } from './device.js';
import { fieldLabels } from './devicefields.js';
import { createBadge, createDescriptionList, createNotice, createRow, createTable } from './widgets.js';

/** @typedef {import('../lib/upload.js').ImportPreview} ImportPreview */

/** @type {Record<import('../lib/upload.js').SampleDevice['action'], [import('./widgets.js').Tone, string]>} */
const actionBadges = { created: ['good', 'New'], updated: ['warn', 'Updated'], unchanged: ['plain', 'Unchanged'] };

/** @param {ImportPreview} preview */
export function describeReplacedTokens({ replacedTokens, replacedTokenIds }) {
  const ids = replacedTokenIds.slice(0, 10);
  const remainder = replacedTokens > ids.length ? ` and ${formatInteger(replacedTokens - ids.length)} more` : '';
  return `The old token or SAS key stops working at once, for ${ids.join(', ')}${remainder}.`;
}

/** @param {import('../lib/upload.js').ImportResult} result */
export const createWarningsNotice = ({ warnings = [] }) =>
  warnings.length > 0 && createNotice('warn', 'Not everything is imported', ...warnings.map(formatSentence));

/**
 * @param {ImportPreview} preview
 * @returns {import('../lib/dom.js').Child[]}
 */
export function renderPreview(preview) {
  const { created, updated, unchanged, replacedTokens, generatedTokens, sample } = preview;
  const deviceCount = created + updated + unchanged;
  const caption = `${formatInteger(sample.length)} of ${formatCount(deviceCount, 'row')}, as they will be stored`;
  return [
    replacedTokens > 0 &&
      createNotice(
        'warn',
        `The file replaces the token of ${formatCount(replacedTokens, 'existing device')}`,
        describeReplacedTokens(preview),
      ),
    createWarningsNotice(preview),
    h(
      'div',
      { class: 'connection' },
      createDescriptionList([
        ['New devices', formatInteger(created)],
        ['Updated', formatInteger(updated)],
        ['Unchanged', formatInteger(unchanged)],
      ]),
      createDescriptionList([
        ['Generated tokens', formatInteger(generatedTokens)],
        ['Replaced tokens', formatInteger(replacedTokens)],
      ]),
      createDescriptionList([
        ['Id column', preview.idColumn],
        ['Ignored columns', preview.ignoredColumns.join(', ')],
      ]),
    ),
    h(
      'section',
      { class: 'card sample', 'aria-label': 'Sample' },
      h('header', {}, h('h2', {}, 'Sample'), h('small', {}, caption)),
      createTable('list', ['Id', 'Change', 'Name', 'Labels'], h('tbody', {}, ...sample.map(createSampleRow))),
    ),
  ];
}

/** @param {import('../lib/upload.js').SampleDevice} device */
function createSampleRow({ id, action, changedFields, name, labels }) {
  const fields = changedFields.map((field) => fieldLabels[field] ?? field).join(', ');
  return createRow(
    h('code', {}, id),
    h('div', {}, createBadge(...actionBadges[action]), fields && h('small', {}, fields)),
    name,
    createLabelList(labels),
  );
}
