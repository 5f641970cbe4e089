// Requests and wording that jobs and schedules share.

import { buildURL, RequestError, requestJSON } from './api.js';
import { formatSentence } from './format.js';

/** @param {string} id */
export const buildJobPath = (id) => `jobs/${encodeURIComponent(id)}`;

/** @param {string} name */
export const buildSchedulePath = (name) => `schedules/${encodeURIComponent(name)}`;

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {string} body
 * @param {Record<string, string>} parameters
 * @returns {Promise<T>}
 */
export async function requestDryRun(method, path, body, parameters = {}) {
  try {
    return await requestJSON(buildURL(path, { ...parameters, dryRun: 'true' }), { method, body });
  } catch (error) {
    if (error instanceof RequestError) error.isOutcomeUnknown = false; // a dry run changes nothing
    throw error;
  }
}

/**
 * Returns the members of a JSON object as text, without those whose value is undefined.
 * @param {object} fields
 */
export const encodeMembers = (fields) =>
  Object.entries(fields).flatMap(([name, value]) => (value === undefined ? [] : `"${name}":${JSON.stringify(value)}`));

/**
 * Removes the zero units from a duration of the API, such as "1h0m0s". The API accepts the result.
 * @param {string} duration
 */
export const trimDuration = (duration) => duration.replace(/(?<=[hm])0[ms](?!s)/g, '');

/** @type {Record<string, number>} */
const unitMilliseconds = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/**
 * Returns a duration of the API in milliseconds.
 * @param {string} duration
 */
export const parseDuration = (duration) =>
  [...duration.matchAll(/([\d.]+)(h|ms|m|s)/g)].reduce(
    (sum, [, number, unit]) => sum + Number(number) * unitMilliseconds[unit],
    0,
  );

/** @type {[RegExp, string][]} */
const reasonRewrites = [
  [/ \(maxFailure(?:s|Percent)\)$/, ', which is its limit'],
  [/, and its pause is manual$/, ', and the job waits to be resumed'],
  [/^missed by more than the startingDeadline of (\S+)$/, 'the gateway could not start it within $1'],
  [/^the previous job, \S+, had/, 'the previous job had'],
  [/^maxDevices: /, ''],
  [/; (?:list them with GET \S+|retry creates a job .*|add includeInDoubt.*)$/, ''],
  [/\b(\d+h)0m0s\b|\b(\d+m)0s\b/, '$1$2'],
];

/**
 * Formats the reason of a job or a run, or the detail of an error about one.
 * @param {string} reason
 */
export function formatReason(reason) {
  const text = reasonRewrites.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), reason);
  return formatSentence(text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()));
}
