// Tasks that end with an AbortSignal, and run only while the tab is visible.

/** In milliseconds, for each request. */
const pollTimeout = 15_000;

/** @param {AbortSignal} parent */
export function createChildController(parent) {
  const child = new AbortController();
  if (parent.aborted) child.abort();
  parent.addEventListener('abort', () => child.abort(), { signal: child.signal });
  return child;
}

/**
 * Returns a function that aborts the signal that it returned last, and returns a new child of parent.
 * @param {AbortSignal} parent
 */
export function createRenewableSignal(parent) {
  let controller = createChildController(parent);
  return () => {
    controller.abort();
    controller = createChildController(parent);
    return controller.signal;
  };
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Calls start whenever the tab becomes visible, and aborts its signal when the tab is hidden.
 * All tabs share the browser's six HTTP/1.1 connections, so a hidden one must hold none.
 * @param {AbortSignal} signal
 * @param {(visible: AbortSignal) => void} start
 */
export function runWhileVisible(signal, start) {
  const renewSignal = createRenewableSignal(signal);
  function handleVisibilityChange() {
    const currentSignal = renewSignal();
    if (!document.hidden) start(currentSignal);
  }
  document.addEventListener('visibilitychange', handleVisibilityChange, { signal });
  handleVisibilityChange();
}

/**
 * Calls load repeatedly, with interval milliseconds between calls. No callback runs after signal is aborted.
 * @template T
 * @param {AbortSignal} signal
 * @param {number} interval
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {(value: T) => void} onValue
 * @param {(error: unknown) => void} onError
 */
export function startPolling(signal, interval, load, onValue, onError) {
  runWhileVisible(signal, async (visible) => {
    while (!visible.aborted) {
      const controller = createChildController(visible);
      const timer = setTimeout(() => controller.abort(), pollTimeout);
      await load(controller.signal).then(
        (value) => {
          if (!visible.aborted) onValue(value);
        },
        (error) => {
          if (!visible.aborted) onError(error);
        },
      );
      clearTimeout(timer);
      controller.abort();
      await sleep(interval);
    }
  });
}
