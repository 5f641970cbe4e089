// A registry of data that would be lost with the page or the session. The shell confirms before it discards any.

/** @typedef {() => string} GetWarning Returns what would be lost, or an empty string. */

/** @type {Set<{scope: 'page' | 'session', getWarning: GetWarning}>} */
const guards = new Set();

/**
 * @param {'page' | 'session'} scope
 * @returns {(signal: AbortSignal, getWarning: GetWarning) => void}
 */
const createRegistration = (scope) => (signal, getWarning) => {
  if (signal.aborted) return;
  const guard = { scope, getWarning };
  guards.add(guard);
  signal.addEventListener('abort', () => guards.delete(guard));
};

/** Until signal is aborted, guards navigation, signing out and closing the tab. */
export const guardPage = createRegistration('page');

/** Like guardPage, for data that survives navigation. */
export const guardSession = createRegistration('session');

/** @param {'page' | 'session'} endingScope The end of the session also ends the page. */
export const getWarnings = (endingScope) =>
  [...guards]
    .filter(({ scope }) => endingScope === 'session' || scope === 'page')
    .map(({ getWarning }) => getWarning())
    .filter(Boolean);
