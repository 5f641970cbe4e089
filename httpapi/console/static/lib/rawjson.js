// Processes valid JSON as text. JSON.parse would round a device's long numbers and reorder its keys.

const tokenPattern = /"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s"{}[\],:]+/g;
const maxIndentDepth = 16;

/** @param {string} token */
const isOpeningToken = (token) => token === '{' || token === '[';
/** @param {string} token */
const isClosingToken = (token) => token === '}' || token === ']';

/**
 * Returns the text of an array's elements, or of an object's alternating names and values.
 * @param {string} json
 */
export function splitJSON(json) {
  const elements = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index = 0 } of json.matchAll(tokenPattern)) {
    const isElementEnd = depth === 1 && (token === ',' || token === ':' || isClosingToken(token));
    if (isElementEnd) elements.push(json.slice(start, index).trim());
    if (isElementEnd || depth === 0) start = index + 1;
    depth += Number(isOpeningToken(token)) - Number(isClosingToken(token));
  }
  return elements;
}

/**
 * Returns the text of an object's field.
 * @param {string} json
 * @param {string} name
 */
export function getRawField(json, name) {
  const elements = splitJSON(json);
  return elements.find((_, i) => i % 2 === 1 && elements[i - 1] === `"${name}"`);
}

/** @param {string} json */
export function indentJSON(json) {
  let depth = 0;
  const getLineBreak = () => `\n${'  '.repeat(Math.min(depth, maxIndentDepth))}`;
  return (json.match(tokenPattern) ?? [])
    .map((token) => {
      depth += Number(isOpeningToken(token)) - Number(isClosingToken(token));
      if (isClosingToken(token)) return getLineBreak() + token;
      if (isOpeningToken(token) || token === ',') return token + getLineBreak();
      return token === ':' ? ': ' : token;
    })
    .join('');
}
