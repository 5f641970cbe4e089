// The basic components of every page.

import { h } from '../lib/dom.js';
import { getLastURL } from '../lib/route.js';
import { createIcon } from './icon.js';

/** @typedef {import('../lib/dom.js').Child} Child */
/** @typedef {'good' | 'warn' | 'bad' | 'plain'} Tone */

/** In milliseconds. */
const toastDuration = 5000;

export const createBrand = () => h('div', { class: 'brand' }, h('img', { src: 'console/logo.svg', alt: '' }), 'Twoway');

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export const createHeading = (title, subtitle, ...actions) =>
  h(
    'div',
    { class: 'heading' },
    h('div', {}, h('h1', {}, title), h('p', {}, subtitle)),
    h('div', { class: 'actions' }, ...actions),
  );

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export const createCard = (title, aside, ...content) =>
  h('section', { class: 'card', 'aria-label': title }, h('header', {}, h('h2', {}, title), aside), ...content);

/**
 * @param {string} label
 * @param {() => void} onClick
 * @param {import('../lib/dom.js').Attributes} attributes
 */
export function createButton(label, onClick, attributes = {}) {
  const element = h('button', { type: 'button', class: 'button', ...attributes }, label);
  element.addEventListener('click', () => {
    if (!isDisabled(element)) onClick();
  });
  return element;
}

/**
 * @param {string} label
 * @param {() => void} onClick
 */
export function createAddButton(label, onClick) {
  const button = createButton(label, onClick, { class: 'button primary' });
  button.prepend(createIcon('plus'));
  return button;
}

/**
 * Unlike the disabled attribute, this preserves the keyboard focus.
 * @param {HTMLElement} control
 * @param {boolean} shouldDisable
 */
export const setDisabled = (control, shouldDisable) => control.setAttribute('aria-disabled', String(shouldDisable));

/** @param {HTMLElement} control */
export const isDisabled = (control) => control.getAttribute('aria-disabled') === 'true';

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const createBadge = (tone, text) => h('span', { class: `badge ${tone}` }, text);

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Child[]} paragraphs
 */
export const createNotice = (tone, title, ...paragraphs) =>
  h(
    'div',
    { class: `notice ${tone}` },
    createIcon(tone),
    h('div', {}, h('strong', {}, title), ...paragraphs.map((text) => text && h('p', {}, text))),
  );

/** @param {Child[]} content A string becomes a paragraph. */
export const createParagraphs = (content) =>
  content.map((child) => (child && typeof child === 'string' ? h('p', {}, child) : child));

/**
 * Input attributes that disable autocorrection on phones.
 * @type {import('../lib/dom.js').Attributes}
 */
export const noAutocorrect = { autocomplete: 'off', autocapitalize: 'off', autocorrect: 'off', spellcheck: 'false' };

/**
 * @param {string} name
 * @param {string} value
 * @param {import('../lib/dom.js').Attributes} attributes
 */
export const createTextInput = (name, value, attributes = {}) =>
  h('input', { ...noAutocorrect, name, value, ...attributes });

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export const createField = (label, control, hint) =>
  h('label', { class: 'field' }, h('span', {}, label), control, hint && h('small', {}, hint));

/**
 * @param {string} label
 * @param {HTMLInputElement} input
 */
export const createCheckbox = (label, input) => h('label', { class: 'checkbox' }, input, label);

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string | null} selected
 */
export const createSelect = (label, options, selected) =>
  h(
    'select',
    { 'aria-label': label },
    ...options.map(([value, text]) => h('option', { value, selected: value === selected }, text)),
  );

/** @param {[term: string, value: Child][]} entries Entries without a value are omitted. */
export const createDescriptionList = (entries) =>
  h(
    'dl',
    { class: 'facts' },
    ...entries.flatMap(([term, value]) => (value ? [h('dt', {}, term), h('dd', {}, value)] : [])),
  );

/** @param {string} text */
export const createCodeBlock = (text) => h('pre', { tabindex: '0' }, text);

/**
 * @param {string} kind A class that sets the columns' widths.
 * @param {string[]} columns
 * @param {HTMLTableSectionElement} body
 */
export function createTable(kind, columns, body) {
  const headings = columns.map((name) =>
    h('th', { scope: 'col' }, name === 'Actions' ? h('span', { class: 'visually-hidden' }, name) : name),
  );
  const table = h('table', { class: kind }, h('thead', {}, h('tr', {}, ...headings)), body);
  // On a phone, the stylesheet labels each cell of a list with these.
  columns.forEach((name, i) => table.style.setProperty(`--column-${i + 1}`, name === 'Actions' ? 'none' : `"${name}"`));
  return table;
}

/** @param {Child[]} cells */
export const createRow = (...cells) => h('tr', {}, ...cells.map((cell) => h('td', {}, cell)));

/**
 * @param {string} title
 * @param {string} path
 */
export const createBackLink = (title, path) => h('a', { class: 'back', href: getLastURL(path) }, `← ${title}`);

/**
 * Confirms a completed action for a few seconds.
 * @param {string} text
 */
export function showToast(text) {
  const toast = h('p', { class: 'toast' }, text);
  document.querySelector('.toasts')?.replaceChildren(toast);
  setTimeout(() => toast.remove(), toastDuration);
}

/**
 * @param {string} label The accessible name.
 * @param {() => string} getText
 */
export function createCopyButton(label, getText) {
  // navigator.clipboard is missing on pages served over plain HTTP.
  function copyText() {
    const setData = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData('text/plain', getText());
      event.preventDefault();
    };
    document.addEventListener('copy', setData);
    button.textContent = document.execCommand('copy') ? 'Copied' : 'Copy failed';
    document.removeEventListener('copy', setData);
    setTimeout(() => button.replaceChildren('Copy'), toastDuration);
  }
  const button = createButton('Copy', copyText, { class: 'button small', 'aria-label': label });
  return button;
}
