// A table of the newest items of a stream. Rendering is throttled to once per renderInterval.

import { h, setText } from '../lib/dom.js';
import { createButton, createTable } from './widgets.js';

const renderInterval = 250;

/** @template T */
export class Feed {
  /** @type {T[]} Oldest first. */
  #items = [];
  /** @type {Map<T, HTMLTableRowElement>} */
  #rows = new Map();
  #body = h('tbody');
  #empty = h('p', { class: 'empty' });
  #notice = h('p', { class: 'stale-note', role: 'alert' });
  #noticeText = '';
  #state = h('span', { class: 'badge plain', role: 'status' }, 'Connecting');
  #isPaused = false;
  #isDirty = false;
  #isPressed = false;
  /** @type {string | undefined} Why the stream is disconnected; empty while it is connected. */
  #errorText;
  #options;

  /**
   * @param {AbortSignal} signal
   * @param {object} options
   * @param {string} options.kind
   * @param {string[]} options.columns
   * @param {string | (() => string)} options.empty
   * @param {number} options.maxCount
   * @param {(item: T) => HTMLTableRowElement} options.createRow
   * @param {(items: T[]) => T[]} [options.compact] Merges, filters and sorts the items, the oldest first.
   * @param {(items: T[]) => void} [options.onRender] Receives the items that are shown, the newest first.
   */
  constructor(signal, options) {
    this.#options = options;
    const pauseButton = createButton(
      'Pause',
      () => {
        this.#isPaused = !this.#isPaused;
        pauseButton.textContent = this.#isPaused ? 'Resume' : 'Pause';
        this.#render();
      },
      { class: 'button small' },
    );
    this.controls = h('div', { class: 'actions' }, this.#state, pauseButton);
    const table = createTable(options.kind, options.columns, this.#body);
    this.element = h('div', { class: 'feed' }, this.#notice, table, this.#empty);
    this.#body.addEventListener('pointerdown', () => {
      this.#isPressed = true;
    });
    for (const name of ['pointerup', 'pointercancel', 'contextmenu']) {
      addEventListener(
        name,
        () => {
          this.#isPressed = false;
        },
        { signal },
      );
    }
    const timer = setInterval(() => this.#render(), renderInterval);
    signal.addEventListener('abort', () => clearInterval(timer));
  }

  /** @param {T} item */
  add(item) {
    this.#items.push(item);
    if (this.#items.length > 2 * this.#options.maxCount) this.readItems();
    this.#isDirty = true;
  }

  /** Returns the items that fit, the oldest first, and discards the rest. */
  readItems() {
    const { compact, maxCount } = this.#options;
    this.#items = (compact?.(this.#items) ?? this.#items).slice(-maxCount);
    return [...this.#items];
  }

  /** @param {(item: T) => boolean} predicate */
  hasItem(predicate) {
    return this.#items.some(predicate);
  }

  /** @param {(items: T[]) => T[]} transform */
  updateItems(transform) {
    this.#items = transform(this.#items);
    this.#isDirty = true;
    this.#render();
  }

  /** @param {string} errorText */
  setError(errorText) {
    this.#errorText = errorText;
    this.#render();
  }

  /** @param {string} text Why the items are incomplete, or an empty string. */
  setNotice(text) {
    this.#noticeText = text;
    this.#render();
  }

  #render() {
    // Rows are frozen while one is pressed or focused, and while a dialog that will restore the focus is open.
    const isFrozen =
      this.#isPaused ||
      this.#isPressed ||
      Boolean(this.#body.querySelector(':focus-visible') ?? document.querySelector('dialog'));
    if (this.#isDirty && !isFrozen) {
      this.#isDirty = false;
      const visibleItems = this.readItems().reverse();
      this.#rows = new Map(visibleItems.map((item) => [item, this.#rows.get(item) ?? this.#options.createRow(item)]));
      this.#body.replaceChildren(...this.#rows.values());
      this.#options.onRender?.(visibleItems);
    }
    if (this.#errorText === undefined) return;
    const [tone, state] = this.#errorText
      ? ['warn', 'Reconnecting']
      : isFrozen
        ? ['plain', 'Paused']
        : ['good', 'Live'];
    this.#state.className = `badge ${tone}`;
    setText(this.#state, state);
    const { empty } = this.#options;
    const hasRows = this.#rows.size > 0;
    const streamNotice = this.#errorText && `${hasRows ? 'These rows may be out of date. ' : ''}${this.#errorText}`;
    const notice = streamNotice || this.#noticeText;
    this.#body.classList.toggle('stale', this.#errorText !== '');
    setText(this.#notice, notice);
    setText(this.#empty, notice || hasRows ? '' : typeof empty === 'string' ? empty : empty());
  }
}
