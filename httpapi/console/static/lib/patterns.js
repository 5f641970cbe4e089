// Patterns of ids or methods as text: "pump-*, door-1". One that would be ambiguous is written as a JSON string.

import { quoted, quoteIfAmbiguous, unquote } from './quoting.js';

const itemPattern = new RegExp(String.raw`\s*${quoted}\s*(?=,|$)|[^,]+`, 'g');

/**
 * @param {string} text
 * @returns {string[] | null} Null for text without a pattern.
 */
export function parsePatterns(text) {
  const patterns = (text.match(itemPattern) ?? []).map((item) => unquote(item.trim())).filter(Boolean);
  return patterns.length > 0 ? patterns : null;
}

/** @param {string[]} patterns */
export const formatPatterns = (patterns) => patterns.map(quoteIfAmbiguous).join(', ');
