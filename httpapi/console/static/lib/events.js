// A client for GET /events. EventSource is not used, because it cannot send the key in a header.

import { buildURL, RequestError, requestOrThrow } from './api.js';
import { formatError } from './format.js';
import { createChildController, sleep, runWhileVisible } from './abort.js';

const minBackoff = 500;
const maxBackoff = 8000;
/** Three of the gateway's heartbeat intervals. */
const idleTimeout = 45_000;

/**
 * @typedef {object} Listener
 * @property {() => void} onOpen Also called after each reconnect, before which events were missed.
 * @property {(name: string, data: string) => void} onEvent The name "call" is also that of a change to an open call.
 * @property {(reason: string) => void} onDisconnect
 */

/**
 * @param {string} device Empty for all.
 * @param {AbortSignal} signal
 * @param {Listener} listener
 */
export function subscribeToEvents(device, signal, listener) {
  const url = buildURL('events', { device, states: 'true' });
  runWhileVisible(signal, async (visible) => {
    for (let backoff = minBackoff; !visible.aborted; backoff = Math.min(2 * backoff, maxBackoff)) {
      const connection = createChildController(visible);
      let reason = 'The stream has ended.';
      try {
        const response = await requestOrThrow(url, { signal: connection.signal });
        backoff = minBackoff;
        listener.onOpen();
        await readEvents(response, connection, listener);
      } catch (error) {
        reason = error instanceof RequestError ? formatError(error) : 'The connection to the gateway was lost.';
      }
      connection.abort();
      if (!visible.aborted) listener.onDisconnect(reason);
      await sleep(backoff);
    }
  });
}

/**
 * @param {Response} response
 * @param {AbortController} connection
 * @param {Listener} listener
 */
async function readEvents(response, connection, listener) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let remainder = '';
  while (reader) {
    const watchdog = setTimeout(() => connection.abort(), idleTimeout);
    const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const blocks = (remainder + value).split('\n\n');
    remainder = blocks.pop() ?? '';
    for (const block of blocks) {
      const [, name, data] = /^event: (\w+)\ndata: (.*)/ms.exec(block) ?? [];
      if (name) listener.onEvent(name === 'state' ? 'call' : name, data);
    }
  }
}
