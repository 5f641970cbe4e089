// The fields for the method and the params of a command.

import { buildURL, requestJSON } from '../lib/api.js';
import { h, setChildren, setText } from '../lib/dom.js';
import { formatError } from '../lib/format.js';
import { encodeParamsMembers } from '../lib/params.js';
import { createButton, createField, createSelect, noAutocorrect } from './widgets.js';

/** @typedef {import('../lib/params.js').ParamsFormat} ParamsFormat */
/** @typedef {{method: string, params: string, paramsFormat: ParamsFormat}} CommandFields */

const maxSuggestionButtons = 6;

/** @type {Record<ParamsFormat, {name: string, example: string}>} */
const paramsFormats = {
  json: { name: 'JSON', example: '{"on": true}' },
  hex: { name: 'Bytes, as hex', example: '01 ff 20' },
  base64: { name: 'Bytes, as Base64', example: 'Af8g' },
  text: { name: 'Bytes, as text', example: 'Sent as UTF-8, with its white space' },
};

let instanceCount = 0;

/**
 * @param {object} options
 * @param {import('../lib/types.js').Session} options.session
 * @param {AbortSignal} options.signal
 * @param {string} [options.device] The device whose recent methods are offered. All devices, if it is empty.
 * @param {Partial<CommandFields>} [options.initial]
 */
export function createCommandFields({ session, signal, device = '', initial = {} }) {
  instanceCount += 1;
  const suggestions = h('datalist', { id: `methods-${instanceCount}` });
  const suggestionButtons = h('div', { class: 'suggestions' });
  const paramsError = h('p', { id: `params-error-${instanceCount}`, class: 'error-text' });
  const method = h('input', {
    ...noAutocorrect,
    name: 'method',
    class: 'id',
    required: true,
    list: suggestions.id,
    placeholder: session.key.methods?.join(', ') ?? 'echo',
    value: initial.method,
  });
  const params = h(
    'textarea',
    { ...noAutocorrect, name: 'params', class: 'id', rows: 3, 'aria-describedby': paramsError.id },
    initial.params,
  );
  const format = createSelect(
    'Format of the params',
    Object.entries(paramsFormats).map(([value, { name }]) => [value, name]),
    initial.paramsFormat ?? 'json',
  );
  format.name = 'paramsFormat';
  const element = h(
    'div',
    { class: 'command-fields' },
    h('div', {}, createField('Method', method), suggestions, suggestionButtons),
    h('div', { class: 'params-field' }, format, createField('Params', params), paramsError),
  );
  /** @type {string[]} The most recent first. */
  let recentMethods = [];

  /** @returns {CommandFields} */
  const readFields = () => ({
    method: method.value.trim(),
    params: params.value,
    paramsFormat: /** @type {ParamsFormat} */ (format.value),
  });

  /** Returns the members of a JSON body as text. If the params are invalid, it shows why and returns undefined. */
  function readMembers() {
    const fields = readFields();
    params.placeholder = paramsFormats[fields.paramsFormat].example;
    try {
      const members = encodeParamsMembers(fields.params, fields.paramsFormat);
      setText(paramsError, '');
      params.removeAttribute('aria-invalid');
      return [`"method":${JSON.stringify(fields.method)}`, ...members];
    } catch (error) {
      setText(paramsError, formatError(error));
      params.setAttribute('aria-invalid', 'true');
      return undefined;
    }
  }

  /** @param {string} name */
  function selectMethod(name) {
    method.value = name;
    method.dispatchEvent(new Event('input', { bubbles: true }));
    params.focus();
  }

  /** @param {string[]} methods The most recent first. */
  function addRecentMethods(methods) {
    recentMethods = [...new Set([...methods, ...recentMethods])];
    const scopeMethods = (session.key.methods ?? []).filter((pattern) => !pattern.includes('*'));
    const offeredMethods = [...new Set([...recentMethods, ...scopeMethods])];
    setChildren(suggestions, ...offeredMethods.map((value) => h('option', { value })));
    // The Tab key skips the buttons, because the field's own list has the same methods.
    const buttons = recentMethods
      .slice(0, maxSuggestionButtons)
      .map((name) => createButton(name, () => selectMethod(name), { class: 'label id', tabindex: '-1', title: name }));
    setChildren(suggestionButtons, buttons.length > 0 && h('small', {}, 'Recent'), ...buttons);
  }

  element.addEventListener('input', readMembers);
  readMembers();
  requestJSON(buildURL('calls', { device, direction: 'outbound', limit: '50' }), { signal }).then(
    (/** @type {{calls: {method: string}[]}} */ { calls }) => addRecentMethods(calls.map((call) => call.method)),
    () => addRecentMethods([]), // the field works without suggestions
  );
  return { element, method, params, readFields, readMembers, addRecentMethods };
}
