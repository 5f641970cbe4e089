// Creates a job at most once. The request stays in sessionStorage until its outcome is known, so that after a lost
// response or a reload it can be repeated with the same Idempotency-Key.

import { RequestError, requestJSON } from './api.js';
import { generateIdempotencyKey } from './random.js';

const storageKey = 'twoway.jobCreation';

/** @typedef {{body: string, idempotencyKey: string, sentAt: string}} Creation */
/** @typedef {import('./jobtypes.js').Job} Job */

/** @returns {Creation | null} */
export const getOpenCreation = () => JSON.parse(sessionStorage.getItem(storageKey) ?? 'null');

export const discardCreation = () => sessionStorage.removeItem(storageKey);

/**
 * A rejection does not close the creation, because it says nothing about an earlier request.
 * @param {Creation} creation
 */
export async function sendCreation({ body, idempotencyKey }) {
  /** @type {Job} */
  const job = await requestJSON('jobs', { method: 'POST', body, headers: { 'Idempotency-Key': idempotencyKey } });
  return job;
}

/**
 * The caller discards the creation once it has shown the job.
 * @param {string} body
 * @returns {Promise<Job | undefined>} Undefined if the outcome is unknown.
 */
export async function startCreation(body) {
  const idempotencyKey = generateIdempotencyKey();
  const creation = { body, idempotencyKey, sentAt: new Date().toISOString() };
  try {
    sessionStorage.setItem(storageKey, JSON.stringify(creation));
  } catch {
    throw new Error('The job is too large for this browser to store. Select its devices by label.');
  }
  try {
    return await sendCreation(creation);
  } catch (error) {
    if (!(error instanceof RequestError) || error.isOutcomeUnknown) return undefined;
    discardCreation();
    throw error;
  }
}
