// The quotes around an item of a list, such as a label or a pattern, that would otherwise be ambiguous.

/** The source of a regular expression for a quoted item. */
export const quoted = String.raw`"(?:[^"\\]|\\["\\])*"`;

const quotedPattern = new RegExp(`^${quoted}$`);

/** @param {string} text */
export const unquote = (text) => (quotedPattern.test(text) ? text.slice(1, -1).replace(/\\(.)/g, '$1') : text);

/** @param {string} text */
export const quoteIfAmbiguous = (text) => (/^["\s]|\s$|,/.test(text) ? JSON.stringify(text) : text);
