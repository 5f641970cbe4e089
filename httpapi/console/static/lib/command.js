// Turns the call form's fields into a request, and the request into a curl line.

/**
 * @typedef {object} Options
 * @property {string} timeout
 * @property {boolean} oneway
 * @property {boolean} waitForDevice
 * @property {boolean} persistent
 * @property {string} notBefore A local time, as an input holds it. Like the rest, only for a persistent command.
 * @property {string} retries
 * @property {string} replaceKey
 */
/** @typedef {Options & import('../components/commandfields.js').CommandFields} Fields */
/** @typedef {{path: string, body: string}} Command */

/**
 * @param {string} device
 * @param {string[]} commandMembers The method and the params, as JSON text.
 * @param {Options} options
 * @returns {Command}
 */
export function buildCommand(device, commandMembers, options) {
  const { timeout, oneway, waitForDevice, persistent, notBefore, retries, replaceKey } = options;
  const persistentOptions = { notBefore: notBefore && new Date(notBefore), retries: Number(retries), replaceKey };
  const optionMembers = Object.entries({ timeout, waitForDevice, persistent, ...(persistent && persistentOptions) })
    .filter(([, value]) => value)
    .map(([name, value]) => `"${name}":${JSON.stringify(value)}`);
  return {
    path: `${oneway ? 'oneway' : 'twoway'}/${encodeURIComponent(device)}`,
    body: `{${[...commandMembers, ...optionMembers].join(',')}}`,
  };
}

/** @param {string} text */
const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * @param {Command} command
 * @param {boolean} needsKey
 */
export function formatCurlCommand({ path, body }, needsKey) {
  const header = needsKey ? ['-H "Authorization: Bearer $GATEWAY_API_KEY"'] : [];
  return [`curl ${quoteForShell(new URL(path, location.href).href)}`, ...header, `-d ${quoteForShell(body)}`].join(
    ' \\\n  ',
  );
}
