import { setChildren, h } from '../lib/dom.js';
import { createCSVBlob, downloadFile } from '../lib/download.js';
import { formatInteger, formatCount } from '../lib/format.js';
import { isAdmin } from '../lib/permissions.js';
import { getLastURL } from '../lib/route.js';
import { clearPendingImport, getImportWarning, getPendingImport, Upload } from '../lib/upload.js';
import { confirmAction, confirmDiscard } from '../components/dialog.js';
import { createIcon } from '../components/icon.js';
import { createWarningsNotice, describeReplacedTokens, renderPreview } from '../components/importpreview.js';
import { createBackLink, createButton, createCodeBlock, createHeading, createNotice } from '../components/widgets.js';

/** @typedef {import('../lib/dom.js').Child} Child */
/** @typedef {import('../lib/upload.js').ImportPreview} ImportPreview */

const example = 'Device ID,Name,Access Token,label.site\npump-1,North pump,,berlin';
const primaryButton = { class: 'button primary' };

/** @param {Child[]} buttons */
const createActions = (...buttons) => h('div', { class: 'actions' }, ...buttons);

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createImportPage({ session, signal }) {
  const file = h('input', { type: 'file', accept: '.csv,.tsv,.txt,.json,.jsonl,.ndjson' });
  const picker = h(
    'label',
    { class: 'picker' },
    createIcon('upload'),
    h('strong', {}, 'Choose a file, or drop it here'),
    h('small', {}, 'CSV, JSON, or the devices.txt of an Azure IoT Hub. Nothing changes before the preview.'),
    file,
  );
  const pendingNotice = h('div');
  const step = h('div', { class: 'stack', role: 'status', tabindex: '-1' });
  const help = h(
    'div',
    { class: 'stack' },
    h(
      'small',
      {},
      'One row for each device. A blank cell keeps the stored value, and a new device without a token gets one.',
    ),
    createCodeBlock(example),
  );

  function render() {
    const { upload } = session;
    const pending = upload?.preview ? null : getPendingImport();
    picker.hidden = Boolean(upload && (upload.isBusy || upload.isOutcomeUnknown || upload.tokens.length > 0));
    help.hidden = Boolean(upload?.preview);
    setChildren(pendingNotice, pending !== null && createPendingNotice(pending.name, discardUpload));
    setChildren(step, ...(upload ? renderUploadStep(upload, discardUpload) : []));
    if (upload) step.focus({ preventScroll: true });
  }

  async function discardUpload() {
    const isConfirmed = await confirmDiscard('Discard the tokens?', [getImportWarning()].filter(Boolean), 'Discard');
    if (!isConfirmed) return;
    clearPendingImport();
    session.upload = undefined;
    location.hash = getLastURL('#/devices');
  }

  file.addEventListener('change', () => {
    const [selected] = file.files ?? [];
    if (!selected) return;
    session.upload = new Upload(selected);
    session.upload.addEventListener('change', render, { signal });
    session.upload.check();
    file.value = ''; // so that the same file can be chosen again once it is corrected
  });
  session.upload?.addEventListener('change', render, { signal });
  render();

  return h(
    'div',
    { class: 'page narrow' },
    createBackLink('Devices', '#/devices'),
    createHeading('Import devices', 'Creates and updates devices from a file: all of them, or none'),
    isAdmin(session.key)
      ? h('section', { class: 'card body' }, pendingNotice, picker, step, help)
      : createNotice('plain', 'Only an admin key can import devices'),
  );
}

/**
 * @param {string} name
 * @param {() => void} discardUpload
 */
const createPendingNotice = (name, discardUpload) =>
  createNotice(
    'warn',
    `${name} may have been imported, and its tokens have not been downloaded`,
    'Choose the same file again to get them. They can be recovered until you sign out or close this tab.',
    createButton('Discard the tokens', discardUpload),
  );

/**
 * @param {Upload} upload
 * @param {() => void} discardUpload
 * @returns {Child[]}
 */
function renderUploadStep(upload, discardUpload) {
  const { name, isBusy, errorText, preview, result } = upload;
  if (isBusy) return [createNotice('plain', `${preview ? 'Importing' : 'Checking'} ${name}…`)];
  if (!preview) return [createNotice('bad', `${name} cannot be imported`, errorText, 'Nothing has changed.')];
  if (result) return renderResult(upload, preview, result, discardUpload);
  if (!upload.isOutcomeUnknown) return renderConfirmation(upload, preview, discardUpload);
  return [
    createNotice(
      'warn',
      'The import may have happened',
      errorText,
      'A safe retry imports the file if it has not been imported, and in either case recovers its generated tokens. ' +
        'Without it, each device that it created needs a new token.',
    ),
    createActions(
      createButton('Retry safely', () => upload.commit(), primaryButton),
      createButton('Discard', discardUpload),
    ),
  ];
}

/**
 * @param {Upload} upload
 * @param {ImportPreview} preview
 * @param {() => void} discardUpload
 * @returns {Child[]}
 */
function renderConfirmation(upload, preview, discardUpload) {
  const changeCount = preview.created + preview.updated;
  const hasEffect = changeCount + preview.generatedTokens > 0;
  async function commitUpload() {
    const devices = formatCount(preview.replacedTokens, 'device');
    const isConfirmed =
      preview.replacedTokens === 0 ||
      (await confirmAction({
        title: `Replace the token of ${devices}?`,
        content: [describeReplacedTokens(preview)],
        submitLabel: 'Replace and import',
      }));
    if (isConfirmed) upload.commit();
  }
  const label = changeCount > 0 ? `Import ${formatCount(changeCount, 'device')}` : 'Recover the tokens';
  return [
    upload.errorText && createNotice('bad', 'Nothing was imported', upload.errorText),
    changeCount > 0
      ? createNotice('plain', `${upload.name} is ready to import`, 'Nothing has changed yet.')
      : createNotice('plain', `${upload.name} changes nothing`, 'Every device in it is already stored like this.'),
    ...renderPreview(preview),
    createActions(
      hasEffect && createButton(label, commitUpload, primaryButton),
      createButton(hasEffect ? 'Cancel' : 'Done', discardUpload),
    ),
  ];
}

/**
 * @param {Upload} upload
 * @param {ImportPreview} preview
 * @param {import('../lib/upload.js').ImportResult} result
 * @param {() => void} discardUpload
 * @returns {Child[]}
 */
function renderResult({ name, tokens }, preview, result, discardUpload) {
  function saveTokens() {
    downloadFile('tokens.csv', createCSVBlob([['id', 'token'], ...tokens]));
    clearPendingImport();
  }
  const { created, updated, unchanged } = result;
  const counts = Object.entries({ created, updated, unchanged }).map(
    ([action, count]) => `${formatInteger(count)} ${action}`,
  );
  const missingTokenCount = preview.generatedTokens - tokens.length;
  return [
    createNotice(
      'good',
      `Imported ${name}`,
      created + updated === 0
        ? `An earlier request had already stored its ${formatCount(unchanged, 'device')}.`
        : `${counts.join(', ')}.`,
    ),
    createWarningsNotice(result),
    missingTokenCount > 0 &&
      createNotice(
        'warn',
        `${formatCount(missingTokenCount, 'token')} fewer than in the preview`,
        'Those devices have got a token elsewhere since the preview, and keep it.',
      ),
    tokens.length > 0 &&
      createNotice(
        'warn',
        `${formatCount(tokens.length, 'token')} generated`,
        'The gateway keeps only their hashes, so this is the one chance to save them.',
      ),
    createActions(
      tokens.length > 0 && createButton('Download tokens', saveTokens, primaryButton),
      createButton('Done', discardUpload),
    ),
  ];
}
