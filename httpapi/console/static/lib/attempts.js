// The attempts of a session. Those that are not settled are saved in the tab, so that a reload keeps their safe retry.

import { Attempt } from './attempt.js';

const storageKey = 'twoway.attempts';
const maxAttemptCount = 100;

export class AttemptStore {
  /** @type {Attempt[]} The latest first. */
  #attempts = [];
  #signal;

  /** @param {AbortSignal} signal Ends the session, after which nothing is saved. */
  constructor(signal) {
    this.#signal = signal;
    /** @type {import('./attempt.js').AttemptData[]} */
    const saved = JSON.parse(sessionStorage.getItem(storageKey) ?? '[]');
    this.#attempts = saved.map((data) => new Attempt({ ...data, outcome: data.outcome ?? { kind: 'unknown' } }));
    for (const attempt of this.#attempts) attempt.addEventListener('change', () => this.#save());
  }

  get isSending() {
    return this.#attempts.some((attempt) => attempt.isSending);
  }

  get hasDoubt() {
    return this.#attempts.some((attempt) => attempt.isInDoubt);
  }

  /** @param {string} device */
  listForDevice(device) {
    return this.#attempts.filter(({ data }) => data.device === device);
  }

  /**
   * Replaces the earlier attempts for the device, except those that are in doubt.
   * @param {Attempt} attempt
   */
  add(attempt) {
    const retained = this.#attempts.filter((other) => other.data.device !== attempt.data.device || other.isInDoubt);
    if (retained.length >= maxAttemptCount) {
      // If no attempt is settled, the index -1 removes the oldest.
      retained.splice(retained.map((other) => other.isSettled).lastIndexOf(true), 1);
    }
    this.#attempts = [attempt, ...retained];
    attempt.addEventListener('change', () => this.#save());
  }

  /** @param {Attempt} attempt */
  remove(attempt) {
    this.#attempts = this.#attempts.filter((other) => other !== attempt);
    this.#save();
  }

  #save() {
    if (this.#signal.aborted) return;
    const unsettled = this.#attempts.filter((attempt) => !attempt.isSettled).map(({ data }) => data);
    if (unsettled.length === 0) return sessionStorage.removeItem(storageKey);
    try {
      sessionStorage.setItem(storageKey, JSON.stringify(unsettled));
    } catch {
      // The payloads exceed the quota. The Idempotency-Key alone still finds each outcome.
      const reduced = unsettled.map(({ command, outcome, fields, ...data }) => ({
        ...data,
        fields: { ...fields, params: '' },
      }));
      sessionStorage.setItem(storageKey, JSON.stringify(reduced));
    }
  }
}
