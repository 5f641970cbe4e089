// Formats values for display.

const compactFormat = new Intl.NumberFormat('en', { maximumSignificantDigits: 3, notation: 'compact' });
const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const dateTimeFormat = new Intl.DateTimeFormat(undefined, {
  dateStyle: 'medium',
  timeStyle: 'medium',
  hourCycle: 'h23',
});

/** @param {number} value */
export const formatInteger = (value) => value.toLocaleString('en');

/** @param {number} value */
export const formatCompact = (value) => compactFormat.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const formatCount = (value, noun) => `${formatInteger(value)} ${noun}${value === 1 ? '' : 's'}`;

/** @param {number} byteCount */
export function formatBytes(byteCount) {
  const units = ['KiB', 'MiB', 'GiB', 'TiB'];
  const exponent = Math.min(Math.floor(Math.log2(byteCount) / 10), units.length);
  if (exponent < 1) return formatCount(byteCount, 'byte');
  return `${Number((byteCount / 1024 ** exponent).toFixed(1))} ${units[exponent - 1]}`;
}

/** @param {number} milliseconds */
export const formatDuration = (milliseconds) =>
  milliseconds < 999.5 ? `${formatCompact(milliseconds)} ms` : `${formatCompact(milliseconds / 1000)} s`;

/** @param {string} method */
export const truncateMethod = (method) => method.slice(0, 200);

/** @param {string | number} time */
export const formatTime = (time) => timeFormat.format(new Date(time));

/**
 * Omits the date if it is today's.
 * @param {string} time
 */
export const formatTimestamp = (time) =>
  (new Date(time).toDateString() === new Date().toDateString() ? timeFormat : dateTimeFormat).format(new Date(time));

/**
 * Replaces what only concerns a client of the API. Quoted text is a user's or a device's, and stays unchanged.
 * @param {string} detail
 */
const replaceAPIWording = (detail) =>
  detail.replace(/("(?:[^"\\]|\\.)*")|[^"]+/g, (text, quoted) => quoted ?? replaceUnquotedWording(text));

/** @param {string} text */
const replaceUnquotedWording = (text) =>
  text
    .replace(/(?<= bytes\b.* limit of )\d{4,}\b(?! bytes)/g, (limit) => formatBytes(Number(limit)))
    .replace(/\b(\d{4,}) bytes\b/g, (_, byteCount) => formatBytes(Number(byteCount)))
    .replace(/\bthe query parameter /g, '')
    .replace(/[;.,:] curl -d .*/, '')
    .replace(/; list them with GET \/\S*| with (?:GET|POST|PATCH|DELETE) \/[^\s,;]*/g, '');

/**
 * Capitalizes an error's detail, unless it starts with an identifier, and adds a period.
 * @param {string} detail
 */
export const formatSentence = (detail) =>
  replaceAPIWording(detail)
    .replace(
      /^(?:the|a|an|no|there|this|device(?= ")|bridge|key(?= "))\b/,
      (word) => word[0].toUpperCase() + word.slice(1),
    )
    .replace(/[^.]$/, '$&.');

/** @param {unknown} error */
export const formatError = (error) => formatSentence(error instanceof Error ? error.message : String(error));
