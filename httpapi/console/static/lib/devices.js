// The types and requests that the pages for devices share.

import { requestJSON } from './api.js';

/**
 * @typedef {object} DeviceDetails
 * @property {string} uuid Empty for a device that only a route describes.
 * @property {boolean} [gateway]
 * @property {string} [username]
 * @property {string} [clientId]
 * @property {number} [sasKeyCount]
 * @property {number} [limit]
 * @property {number} [queued]
 * @property {string} [graceEndsAt]
 * @property {string} [revision]
 * @property {string} [token] Only if a change has just generated it.
 */

/** @typedef {import('./types.js').Device & import('./types.js').Diagnosis & DeviceDetails} DeviceReport */

/** @param {string} id */
export const buildDevicePath = (id) => `devices/${encodeURIComponent(id)}`;

/**
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {Promise<DeviceReport>}
 */
export const fetchDevice = (id, signal) => requestJSON(buildDevicePath(id), { signal });
