// The dialogs that replace and show a device's token.

import { RequestError, sendJSON } from '../lib/api.js';
import { buildDevicePath } from '../lib/devices.js';
import { h } from '../lib/dom.js';
import { generateSecret } from '../lib/random.js';
import { throwDeviceFieldError } from './devicefields.js';
import { showFormDialog } from './dialog.js';
import { showSecret } from './secret.js';
import { createField, createNotice, createSelect, noAutocorrect, showToast } from './widgets.js';

/** @type {[value: string, text: string][]} */
const gracePeriods = [
  ['', 'At once, and the device is disconnected'],
  ['1h', 'In 1 hour'],
  ['24h', 'In 24 hours'],
  ['7d', 'In 7 days'],
  ['30d', 'In 30 days'],
];

/**
 * @param {string} id
 * @param {string} token
 * @param {import('../lib/dom.js').Child} [note]
 */
export const showToken = (id, token, note) =>
  showSecret({
    title: `The token of ${id}`,
    secrets: [['Token', token]],
    filename: `${id}.token.txt`,
    content: [note],
  });

/**
 * The browser generates the token, so a repeat sets the same one, and a lost response does not lose it.
 * @param {import('../lib/devices.js').DeviceReport} device
 */
export async function rotateToken({ id, via, sasKeyCount }) {
  const generatedToken = generateSecret();
  const ownToken = h('input', { ...noAutocorrect, name: 'token' });
  const grace = createSelect('The old token stops working', gracePeriods, via ? '' : '24h');
  grace.name = 'grace';
  let isGeneratedTokenInDoubt = false;
  const savedToken = await showFormDialog({
    title: `Rotate the token of ${id}`,
    content: [
      'This affects 1 device, which needs the new token before the old one stops working.',
      via
        ? createNotice('warn', `This detaches it from its gateway ${via} at once`)
        : createField('The old token stops working', grace, 'If it has leaked, end it at once.'),
      createField('New token', ownToken, 'Leave it blank to generate one.'),
      Boolean(sasKeyCount) && 'Its SAS keys stay valid. Edit the device to replace them.',
    ],
    submitLabel: 'Replace the token',
    isDestructive: true,
    unknownOutcomeAdvice: 'It is safe to try again: that sets the same token.',
    async submit() {
      const token = ownToken.value.trim() || generatedToken;
      await sendJSON('POST', `${buildDevicePath(id)}/token`, { token, grace: grace.value || null }).catch((error) => {
        isGeneratedTokenInDoubt ||= token === generatedToken && error instanceof RequestError && error.isOutcomeUnknown;
        throwDeviceFieldError(error);
      });
      return token;
    },
  });
  if (savedToken === generatedToken) {
    await showToken(id, generatedToken);
  } else if (savedToken) {
    showToast(`Replaced the token of ${id}.`);
  } else if (isGeneratedTokenInDoubt) {
    const advice = 'The response was lost. Keep this token and the old one, or rotate again.';
    await showToken(id, generatedToken, createNotice('warn', 'The gateway may have this token', advice));
  }
}
