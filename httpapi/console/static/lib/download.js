// File downloads.

import { h } from './dom.js';

/**
 * @param {string} name
 * @param {Blob} content
 */
export function downloadFile(name, content) {
  const url = URL.createObjectURL(content);
  h('a', { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/**
 * An apostrophe prevents a spreadsheet from evaluating a cell as a formula, even if it splits
 * at semicolons inside quotes. The gateway's export escapes in the same way, and its import unescapes.
 * @param {string} text
 */
const escapeFormula = (text) => text.replace(/(^|;)(?=['"\s]*[=+@＝＋－＠-])/g, "$1'");

/** @param {string[][]} rows */
export function createCSVBlob(rows) {
  const formatRow = (/** @type {string[]} */ row) =>
    `${row.map((text) => `"${escapeFormula(text).replaceAll('"', '""')}"`).join(',')}\r\n`;
  return new Blob(['\uFEFF', rows.map(formatRow).join('')], { type: 'text/csv' });
}
