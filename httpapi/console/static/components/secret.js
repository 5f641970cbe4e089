// The dialog for a secret that the gateway never returns again.

import { h } from '../lib/dom.js';
import { downloadFile } from '../lib/download.js';
import { openDialog } from './dialog.js';
import {
  createButton,
  createCheckbox,
  createCopyButton,
  createNotice,
  createParagraphs,
  setDisabled,
} from './widgets.js';

/**
 * Resolves when the dialog is closed, which requires the user to state that the secrets are saved.
 * @param {object} options
 * @param {string} options.title
 * @param {[label: string, value: string][]} options.secrets
 * @param {string} options.filename
 * @param {import('../lib/dom.js').Child[]} [options.content]
 * @returns {Promise<void>}
 */
export function showSecret({ title, secrets, filename, content = [] }) {
  const isSaved = h('input', { type: 'checkbox', name: 'isSaved' });
  const doneButton = createButton('Done', () => dialog.close(), { class: 'button primary', 'aria-disabled': 'true' });
  isSaved.addEventListener('change', () => setDisabled(doneButton, !isSaved.checked));
  const lines = secrets.map(([label, value]) => (secrets.length > 1 ? `${label}: ${value}\n` : `${value}\n`));
  const dialog = openDialog({
    title,
    content: [
      createNotice('warn', 'Save this now', 'It is shown only once.'),
      ...secrets.map(([label, value]) =>
        h(
          'div',
          { class: 'secret' },
          h('strong', {}, label),
          createCopyButton(`Copy ${label}`, () => value),
          h('code', {}, value),
        ),
      ),
      ...createParagraphs(content),
      createCheckbox('I have saved it', isSaved),
      h(
        'div',
        { class: 'actions end' },
        createButton('Download', () => downloadFile(filename, new Blob(lines, { type: 'text/plain' }))),
        doneButton,
      ),
    ],
    onDismiss: () => isSaved.focus(),
    getWarning: () => (isSaved.checked ? '' : 'The secret on this page cannot be shown again.'),
  });
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve()));
}
