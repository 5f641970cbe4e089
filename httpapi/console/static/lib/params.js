// Encodes the text of a params field as a member of a call's body.

/** @typedef {'json' | 'text' | 'hex' | 'base64'} ParamsFormat */

/** @param {Uint8Array} bytes */
const encodeBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));

/** @param {string} base64 */
export const decodeBase64 = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** @param {string} text */
function decodeHex(text) {
  const groups = text.split(/[\s,:]+/).map((group) => group.replace(/^0x(?=.)/i, ''));
  if (!groups.every((group) => /^[\da-f]*$/i.test(group) && group.length % 2 === 0)) {
    throw new Error('Not hex. Write two digits for each byte, such as 01 ff.');
  }
  return Uint8Array.from(groups.join('').match(/../g) ?? [], (digits) => parseInt(digits, 16));
}

/**
 * @param {string} text
 * @param {Exclude<ParamsFormat, 'json'>} format
 */
function parseBytes(text, format) {
  if (format === 'text') return new TextEncoder().encode(text);
  if (format === 'hex') return decodeHex(text);
  try {
    return decodeBase64(text);
  } catch {
    throw new Error('Not Base64. It consists of letters, digits, + and /, such as Af8=.');
  }
}

/**
 * Throws if text is not valid in format. Text that is not one JSON value could otherwise add members to the body.
 * @param {string} text
 * @param {ParamsFormat} format
 * @returns {string[]} No member for JSON params that are empty.
 */
export function encodeParamsMembers(text, format) {
  if (format !== 'json') return [`"paramsBase64":"${encodeBase64(parseBytes(text, format))}"`];
  const json = text.trim();
  if (!json) return [];
  try {
    JSON.parse(json); // only to validate: the text itself is sent, with every digit
  } catch (error) {
    throw new Error(`Not JSON, in which text needs "quotes". ${error instanceof Error ? error.message : ''}`);
  }
  return [`"params":${json}`];
}
