// One import: a dry run, then the commit. An Upload outlives the page. The seed of its tokens stays in sessionStorage
// until they are downloaded, so that a repeat returns them again, even after a reload.

import { RequestError, requestJSON } from './api.js';
import { formatError } from './format.js';
import { generateSecret } from './random.js';

/**
 * @typedef {object} ImportResult
 * @property {number} created
 * @property {number} updated
 * @property {number} unchanged
 * @property {number} replacedTokens
 * @property {Record<string, string>} tokens
 * @property {string} [idColumn]
 * @property {string[]} ignoredColumns
 * @property {string[]} [warnings]
 */

/**
 * @typedef {object} SampleDevice
 * @property {string} id
 * @property {'created' | 'updated' | 'unchanged'} action
 * @property {string[]} changedFields
 * @property {string} [name]
 * @property {Record<string, string>} labels
 */

/**
 * @typedef {ImportResult & {generatedTokens: number, replacedTokenIds: string[], sample: SampleDevice[]}} ImportPreview
 */

const storageKey = 'twoway.import';

/** @returns {{name: string, seed: string} | null} The import that may have tokens which have not been downloaded. */
export const getPendingImport = () => JSON.parse(sessionStorage.getItem(storageKey) ?? 'null');

export const clearPendingImport = () => sessionStorage.removeItem(storageKey);

export function getImportWarning() {
  const pending = getPendingImport();
  return pending ? `The tokens of ${pending.name} have not been downloaded, and will be lost.` : '';
}

/** Dispatches "change" when a step begins and when it ends. */
export class Upload extends EventTarget {
  isBusy = false;
  errorText = '';
  /** Whether a commit has lost its response. */
  isOutcomeUnknown = false;
  /** @type {ImportPreview | undefined} */
  preview;
  /** @type {ImportResult | undefined} */
  result;
  #seed = getPendingImport()?.seed ?? generateSecret();
  /** Read once, so that what is imported is what was checked. */
  #bytes;

  /** @param {File} file */
  constructor(file) {
    super();
    this.name = file.name;
    this.#bytes = file.arrayBuffer();
  }

  get tokens() {
    return Object.entries(this.result?.tokens ?? {});
  }

  check() {
    return this.#runStep(async () => {
      const pendingName = getPendingImport()?.name ?? this.name;
      if (pendingName !== this.name) throw new Error(`First get or discard the tokens of ${pendingName}.`);
      this.preview = await this.#post('devices?dryRun=true');
    });
  }

  commit() {
    return this.#runStep(async () => {
      const wasPending = getPendingImport() !== null;
      sessionStorage.setItem(storageKey, JSON.stringify({ name: this.name, seed: this.#seed }));
      try {
        this.result = await this.#post('devices');
        if (this.tokens.length === 0) clearPendingImport();
      } catch (error) {
        this.isOutcomeUnknown ||= !(error instanceof RequestError) || error.isOutcomeUnknown;
        if (!this.isOutcomeUnknown && !wasPending) clearPendingImport();
        throw error;
      }
    });
  }

  /**
   * @template T
   * @param {string} path
   * @returns {Promise<T>}
   */
  async #post(path) {
    const headers = { 'Content-Type': 'text/csv', 'X-Token-Seed': this.#seed };
    return requestJSON(path, { method: 'POST', headers, body: await this.#bytes });
  }

  /** @param {() => Promise<void>} step */
  async #runStep(step) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.errorText = '';
    this.dispatchEvent(new Event('change'));
    try {
      await step();
    } catch (error) {
      this.errorText = formatError(error);
    }
    this.isBusy = false;
    this.dispatchEvent(new Event('change'));
  }
}
