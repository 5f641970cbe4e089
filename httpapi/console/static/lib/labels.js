// Labels as text: "site: berlin, floor: 2". A name or value that would be ambiguous is written as a JSON string.

import { quoted, quoteIfAmbiguous, unquote } from './quoting.js';

/** A value may hold commas, so only a comma before another "name:" is a separator. */
const separator = String.raw`\s*(?:\n|,(?=\s*(?:${quoted}\s*|[^,:\n]*):)|,?\s*$)\s*`;
const labelPattern = new RegExp(String.raw`(${quoted}|[^:\n]*?)[ \t]*:[ \t]*(${quoted}|.*?)${separator}`, 'gy');

/**
 * Parses labels that commas or line breaks separate. It throws a message for the operator.
 * @param {string} text
 * @returns {Record<string, string>}
 */
export function parseLabels(text) {
  const trimmed = text.trim();
  const matches = [...trimmed.matchAll(labelPattern)];
  const entries = matches.map(([, name, value]) => [unquote(name), unquote(value)]);
  const names = entries.map(([name]) => name);
  if (matches.map(([match]) => match).join('') !== trimmed || names.includes('')) {
    throw new Error('Write a label as name:value, and put commas between several.');
  }
  const repeatedName = names.find((name, i) => names.indexOf(name) !== i);
  if (repeatedName) throw new Error(`The label ${repeatedName} is given twice, and a device has one value for it.`);
  return Object.fromEntries(entries);
}

/**
 * The inverse of parseLabels.
 * @param {Record<string, string>} labels
 */
export const formatLabels = (labels, delimiter = ', ') =>
  Object.keys(labels)
    .sort()
    .map((name) => `${quoteIfAmbiguous(name)}: ${quoteIfAmbiguous(labels[name])}`)
    .join(delimiter);
