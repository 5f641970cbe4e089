// Sign-in through the identity provider. The gateway exchanges the code, so the page connects to no other origin.

import { requestJSON, sendRequest } from './api.js';

const pendingSignInKey = 'twoway.signIn';
/** In localStorage, because the provider's session is shared by all tabs. */
const forceLoginKey = 'twoway.forceLogin';

const revocationTimeout = 10_000;

const getRedirectURI = () => location.origin + location.pathname;

/**
 * @template T
 * @param {string} path
 * @param {object} fields
 * @returns {Promise<T>}
 */
const postWithoutKey = (path, fields) =>
  requestJSON(path, { method: 'POST', key: '', body: JSON.stringify({ redirectUri: getRedirectURI(), ...fields }) });

/** @returns {Promise<boolean>} */
export const fetchIsSSOEnabled = () => requestJSON('console/sso', { key: '' });

/** Makes the provider require credentials at the next sign-in, even if its own session continues. */
export const requireLogin = () => localStorage.setItem(forceLoginKey, 'true');

/**
 * Revokes the user's session tokens. The request starts before this returns, and continues if the tab is closed.
 * @returns {Promise<boolean>} Whether the gateway has confirmed that the stored token is no longer valid.
 */
export const revokeSessionToken = () =>
  sendRequest('oidc/token', { method: 'DELETE', keepalive: true, signal: AbortSignal.timeout(revocationTimeout) }).then(
    (response) => response.ok || response.status === 401,
    () => false,
  );

/** Navigates to the provider. */
export async function beginSignIn() {
  /** @type {{url: string, verifier: string}} */
  const { url, verifier } = await postWithoutKey('oidc/authorize', {
    forceLogin: localStorage.getItem(forceLoginKey) !== null,
  });
  sessionStorage.setItem(pendingSignInKey, JSON.stringify({ verifier, hash: location.hash }));
  location.assign(url);
}

/**
 * If the provider has redirected to this page, removes its response from the URL and completes the sign-in.
 * @returns {Promise<string>} The session token, or empty if this page view is not such a redirect.
 */
export async function completeSignIn() {
  const { code, state, error, error_description } = Object.fromEntries(new URLSearchParams(location.search));
  if (!state || !(code || error)) return '';
  /** @type {{verifier: string, hash: string} | null} */
  const pending = JSON.parse(sessionStorage.getItem(pendingSignInKey) ?? 'null');
  sessionStorage.removeItem(pendingSignInKey);
  history.replaceState(null, '', location.pathname + (pending?.hash ?? ''));
  if (!pending) return '';
  if (error) throw new Error(`The identity provider has rejected the sign-in: ${error_description ?? error}`);
  try {
    /** @type {{token: string}} */
    const { token } = await postWithoutKey('oidc/token', { code, state, verifier: pending.verifier });
    localStorage.removeItem(forceLoginKey);
    return token;
  } catch (failure) {
    requireLogin(); // otherwise a user without access could not choose another account
    throw failure;
  }
}
