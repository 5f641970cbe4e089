// Shows the sign-in form or the console, depending on whether the stored key is valid.

import { startPolling } from './lib/abort.js';
import { hasKey, hasSessionToken, keyEvents, requestJSON, setKey, fetchCurrentKey } from './lib/api.js';
import { AttemptStore } from './lib/attempts.js';
import { h } from './lib/dom.js';
import { formatError } from './lib/format.js';
import { getWarnings } from './lib/guard.js';
import { formatLabels } from './lib/labels.js';
import { Monitor } from './lib/monitor.js';
import { completeSignIn, requireLogin, revokeSessionToken } from './lib/sso.js';
import { createSignInPage } from './pages/signin.js';
import { hasOpenAttempt, openAttemptMessage, showConsole } from './shell.js';

const revokedMessage = 'Your key is no longer valid. Sign in with another.';
const expiredMessage = 'Your session has ended. Sign in again.';
const unrevokedMessage =
  'This tab is signed out, but the gateway has not confirmed it. To end the session everywhere, sign in and out again.';
const keyPollInterval = 5000;

let sessionController = new AbortController();

/** @param {import('./lib/types.js').Key} key */
function startSession(key) {
  sessionController = new AbortController();
  const { signal } = sessionController;
  const session = { key, signal, monitor: new Monitor(signal), attempts: new AttemptStore(signal) };
  keyEvents.addEventListener('unauthorized', () => handleUnauthorized(session), { signal });
  showConsole(session, () => (key.user ? signOutUser() : endSession('')));
  reloadOnChangeOfRights(session);
}

async function signOutUser() {
  sessionController.abort();
  requireLogin();
  const revocation = revokeSessionToken();
  sessionStorage.clear();
  document.body.replaceChildren(h('main', { class: 'signin' }, h('p', { class: 'empty' }, 'Signing out…')));
  showSignIn((await revocation) ? '' : unrevokedMessage);
}

/**
 * Every page offers only the controls that session.key allows, so it must be rebuilt after an edit of the key.
 * @param {import('./lib/types.js').Session} session
 */
function reloadOnChangeOfRights(session) {
  const formatRights = (/** @type {import('./lib/types.js').Key} */ { name, role, devices, labels, methods }) =>
    JSON.stringify([name, role, devices, labels && formatLabels(labels), methods]);
  startPolling(
    session.signal,
    keyPollInterval,
    (signal) => requestJSON('console/whoami', { signal }),
    (key) => {
      const canReload = getWarnings('session').length === 0 && !session.attempts.isSending;
      if (key && canReload && formatRights(key) !== formatRights(session.key)) location.reload();
    },
    () => {}, // the monitor reports an outage
  );
}

/** @param {import('./lib/types.js').Session} session */
function handleUnauthorized(session) {
  // The first poll after the unsaved data is saved or discarded ends the session.
  if (getWarnings('session').length > 0) return;
  const message = session.key.user ? expiredMessage : revokedMessage;
  endSession(hasOpenAttempt(session) ? `${message} ${openAttemptMessage}` : message);
}

/** @param {string} reason */
function endSession(reason) {
  sessionController.abort();
  sessionStorage.clear();
  showSignIn(reason);
}

/** @param {string} reason */
function showSignIn(reason) {
  document.title = 'Sign in · Twoway';
  document.body.replaceChildren(createSignInPage(reason, startSession));
  document.querySelector('input')?.focus();
}

async function restoreSession() {
  const token = await completeSignIn();
  if (token) setKey(token);
  const key = await fetchCurrentKey();
  if (key) startSession(key);
  else if (hasSessionToken()) endSession(expiredMessage);
  else endSession(hasKey() ? revokedMessage : '');
}

restoreSession().catch((error) => showSignIn(formatError(error)));
