// The URL fragment, which holds the page's path and query.

import { buildURL } from './api.js';

/** @param {string} hash */
export function parseHash(hash) {
  const [path] = hash.split('?');
  return { path, query: new URLSearchParams(hash.slice(path.length)) };
}

/**
 * Replaces the given query parameters, without a new history entry.
 * @param {Record<string, string | string[]>} changes An empty value removes its parameter.
 */
export function updateQuery(changes) {
  const { path, query } = parseHash(location.hash);
  const current = Object.fromEntries([...query].map(([name]) => [name, query.getAll(name)]));
  history.replaceState(null, '', buildURL(path, { ...current, ...changes }));
}

/** @param {string} hash */
export const saveLastURL = (hash) => sessionStorage.setItem(`twoway.url.${parseHash(hash).path}`, hash);

/**
 * Returns path with the query that it had when it was last left.
 * @param {string} path
 */
export const getLastURL = (path) => sessionStorage.getItem(`twoway.url.${path}`) ?? path;
