// Returns to the same part of a list after a visit to one of its links, or a reload.

const storageKey = 'twoway.scroll';

/**
 * @param {HTMLElement} list
 * @param {AbortSignal} signal
 * @returns {() => void} Restores the position and the focus. Call it once the rows exist; later calls do nothing.
 */
export function trackScrollPosition(list, signal) {
  /** @type {{hash: string, scrollY: number, href?: string} | null} */
  let saved = JSON.parse(sessionStorage.getItem(storageKey) ?? 'null');
  sessionStorage.removeItem(storageKey);
  /** @param {Event} event */
  function savePosition({ target }) {
    const href = target instanceof Element ? target.closest('a')?.href : undefined;
    const isLeaving = href || !(target instanceof Element);
    if (isLeaving) sessionStorage.setItem(storageKey, JSON.stringify({ hash: location.hash, scrollY, href }));
  }
  list.addEventListener('click', savePosition);
  addEventListener('pagehide', savePosition, { signal });
  return () => {
    if (saved?.hash === location.hash) {
      [...list.querySelectorAll('a')].find((link) => link.href === saved?.href)?.focus({ preventScroll: true });
      scrollTo(0, saved.scrollY);
    }
    saved = null;
  };
}
