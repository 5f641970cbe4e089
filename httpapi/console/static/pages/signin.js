import { setKey, fetchCurrentKey } from '../lib/api.js';
import { h, setText } from '../lib/dom.js';
import { formatError } from '../lib/format.js';
import { beginSignIn, fetchIsSSOEnabled } from '../lib/sso.js';
import {
  createBrand,
  createButton,
  isDisabled,
  createField,
  setDisabled,
  noAutocorrect,
} from '../components/widgets.js';

/**
 * @param {string} reason Why the previous session ended, or empty.
 * @param {(key: import('../lib/types.js').Key) => void} onSignIn
 */
export function createSignInPage(reason, onSignIn) {
  // Without a name, no way of submitting the form can put the key in a URL.
  const secret = h('input', { ...noAutocorrect, type: 'password', required: true });
  const errorElement = h('p', { class: 'error-text', role: 'alert' }, reason);
  const submit = h('button', { class: 'button primary' }, 'Sign in');
  const heading = h('h1', {}, 'Sign in');
  const form = h(
    'form',
    { class: 'card body' },
    heading,
    createField('API key', secret),
    errorElement,
    submit,
    h(
      'small',
      {},
      'The first key is in ',
      h('code', {}, 'admin.key'),
      ' in the data directory, or in ',
      h('code', {}, 'GATEWAY_API_KEY'),
      '. Only this tab keeps it.',
    ),
  );
  const showError = (/** @type {unknown} */ error) => setText(errorElement, formatError(error));
  fetchIsSSOEnabled().then((isEnabled) => {
    if (!isEnabled) return;
    heading.after(createButton('Sign in with SSO', () => beginSignIn().catch(showError), { class: 'button primary' }));
    submit.classList.remove('primary');
  }, showError);
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    if (isDisabled(submit)) return;
    setDisabled(submit, true);
    const enteredSecret = secret.value.trim();
    try {
      const key = await fetchCurrentKey(enteredSecret);
      if (!key) throw new Error('That key is not valid.');
      setKey(enteredSecret);
      onSignIn(key);
    } catch (error) {
      showError(error);
      setDisabled(submit, false);
      secret.select();
    }
  });
  return h('main', { class: 'signin' }, createBrand(), form);
}
