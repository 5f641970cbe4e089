// Requests to the gateway. Paths are relative, so that a proxy may serve it under a prefix.

const storageKey = 'twoway.key';

/** Dispatches "unauthorized" when the gateway no longer accepts the key. */
export const keyEvents = new EventTarget();

const getStoredKey = () => sessionStorage.getItem(storageKey) ?? '';

export const hasKey = () => getStoredKey() !== '';

/** Whether the stored key is the token of a sign-in through the identity provider. */
export const hasSessionToken = () => getStoredKey().startsWith('tws_');

/** @param {string} key */
export function setKey(key) {
  if (key) sessionStorage.setItem(storageKey, key);
  else sessionStorage.removeItem(storageKey);
}

/** A request that got an error response, or with status 0, no complete response. */
export class RequestError extends Error {
  /**
   * @param {string} method
   * @param {number} status
   * @param {import('./types.js').Problem} problem
   */
  constructor(method, status, { code, detail }) {
    super(detail);
    this.status = status;
    this.code = code;
    /** Whether the request may have changed something. */
    this.isOutcomeUnknown = method !== 'GET' && (status === 0 || status >= 500);
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export const hasErrorCode = (error, code) => error instanceof RequestError && error.code === code;

/**
 * @param {Options} options
 * @returns {never}
 */
function throwNetworkError({ method = 'GET' }) {
  throw new RequestError(method, 0, { code: '', detail: 'The gateway does not answer.' });
}

/** @typedef {Omit<RequestInit, 'headers'> & {headers?: Record<string, string>, key?: string}} Options */

/**
 * Resolves with a response of any status, and rejects on a network error.
 * @param {string} path
 * @param {Options} options
 */
export async function sendRequest(path, { key = getStoredKey(), ...options }) {
  const headers = { ...options.headers };
  // A header holds bytes, and an admin key may be any text.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  const response = await fetch(path, { ...options, headers, cache: 'no-store' }).catch(() =>
    throwNetworkError(options),
  );
  if (response.status === 401 && key === getStoredKey()) keyEvents.dispatchEvent(new Event('unauthorized'));
  return response;
}

/**
 * @param {Response} response
 * @param {string} text The response body.
 * @returns {import('./types.js').Problem}
 */
export function parseProblem(response, text) {
  if (response.headers.get('Content-Type')?.startsWith('application/problem+json')) return JSON.parse(text);
  return { code: '', detail: `Something in front of the gateway answered with HTTP ${response.status}.` };
}

/**
 * Like sendRequest, but throws the detail of an error response.
 * @param {string} path
 * @param {Options} options
 */
export async function requestOrThrow(path, options) {
  const response = await sendRequest(path, options);
  if (response.ok) return response;
  const text = await response.text().catch(() => throwNetworkError(options));
  throw new RequestError(options.method ?? 'GET', response.status, parseProblem(response, text));
}

/**
 * Returns the body as text, in which params and replies keep every digit.
 * @param {string} path
 * @param {Options} options
 */
export async function requestText(path, options) {
  const response = await requestOrThrow(path, options);
  return response.text().catch(() => throwNetworkError(options));
}

/**
 * @template T
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<T>}
 */
export async function requestJSON(path, options) {
  const text = await requestText(path, options);
  return text ? JSON.parse(text) : /** @type {T} */ (undefined);
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Options} options
 * @returns {Promise<T>} Undefined for a response without a body.
 */
export const sendJSON = (method, path, body, options = {}) =>
  requestJSON(path, { ...options, method, body: body && JSON.stringify(body) });

/** @returns {Promise<import('./types.js').Key | null>} */
export async function fetchCurrentKey(key = getStoredKey()) {
  const current = await requestJSON('console/whoami', { key });
  if (current?.role === 'provisioner') throw new Error('A provisioner key cannot use the console.');
  return current;
}

/**
 * @param {string} path
 * @param {Record<string, string | string[]>} parameters Empty values are omitted.
 */
export function buildURL(path, parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter(Boolean)
      .map((value) => [name, value]),
  );
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}
