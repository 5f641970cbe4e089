// The list of devices. The gateway filters and pages it, so the browser never holds more than a page.

import { requestOrThrow, requestJSON, buildURL } from '../lib/api.js';
import { h, updateChildren, setText } from '../lib/dom.js';
import { downloadFile } from '../lib/download.js';
import { formatInteger, formatError, formatTimestamp } from '../lib/format.js';
import { createRenewableSignal, startPolling } from '../lib/abort.js';
import { formatLabels, parseLabels } from '../lib/labels.js';
import { canCall, isAdmin } from '../lib/permissions.js';
import { updateQuery } from '../lib/route.js';
import { trackScrollPosition } from '../lib/scroll.js';
import { getPendingImport } from '../lib/upload.js';
import { problemBadges, createDeviceLink, createLabelLinks, createPresenceBadge } from '../components/device.js';
import { addDevice } from '../components/deviceform.js';
import { createIcon } from '../components/icon.js';
import { createPager } from '../components/pager.js';
import {
  createAddButton,
  createButton,
  createHeading,
  createNotice,
  createRow,
  createSelect,
  createTable,
  noAutocorrect,
  setDisabled,
} from '../components/widgets.js';

const pageSize = 50;
const debounceDelay = 120;

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createDevicesPage({ session: { key }, signal, query }) {
  const filters = createFilters(query, signal, () => {
    pager.reset();
    loadPage();
  });
  const pager = createPager(query, loadPage);
  const body = h('tbody');
  const empty = h('p', { class: 'empty', role: 'status' });
  const exportError = h('p', { class: 'error-text', role: 'alert' });
  const jobLink = h('a', { class: 'end', hidden: true });
  const restoreScrollPosition = trackScrollPosition(body, signal);
  const renewSignal = createRenewableSignal(signal);

  function loadPage() {
    const currentSignal = renewSignal();
    jobLink.hidden = true;
    startPolling(
      currentSignal,
      3000,
      async (pollSignal) => {
        const path = buildURL('devices', { ...filters.read(), limit: String(pageSize), after: pager.cursor });
        return requestJSON(path, { signal: pollSignal });
      },
      render,
      (error) => showMessage(formatError(error)),
    );
  }

  /** @param {import('../lib/types.js').DeviceList} page */
  function render({ devices, next }) {
    if (devices.length === 0) {
      return showMessage(filters.isAnySet() || pager.cursor ? 'No device matches.' : 'There are no devices yet.');
    }
    updateChildren(body, ...devices.map(createDeviceRow));
    const skipped = pager.pageIndex * pageSize;
    pager.update(next, `Devices ${formatInteger(skipped + 1)} to ${formatInteger(skipped + devices.length)}`);
    setText(empty, '');
    updateJobLink();
    restoreScrollPosition();
  }

  /** A job selects by label alone, so the link says so while other filters hide some of its devices. */
  function updateJobLink() {
    const { q, label, show } = filters.getAppliedValues();
    jobLink.hidden = !label.trim() || !canCall(key);
    jobLink.href = buildURL('#/new-job', { label });
    setText(jobLink, q || show ? 'Run a job on all devices with these labels' : 'Run a job on these devices');
  }

  /** @param {string} text Replaces the rows. */
  function showMessage(text) {
    updateChildren(body);
    pager.update(null, '');
    setText(empty, text);
    jobLink.hidden = true;
  }

  const exportButton = createButton(
    'Export',
    async () => {
      setDisabled(exportButton, true);
      setText(exportError, '');
      try {
        const response = await requestOrThrow(buildURL('devices', { ...filters.read(), format: 'csv' }), {});
        downloadFile('devices.csv', await response.blob());
      } catch (error) {
        setText(exportError, `The export failed. ${formatError(error)}`);
      }
      setDisabled(exportButton, false);
    },
    { title: 'Every device that matches the filters, as CSV' },
  );
  exportButton.prepend(createIcon('download'));
  filters.element.append(jobLink);
  loadPage();

  return h(
    'div',
    { class: 'page' },
    createHeading(
      'Devices',
      describeScope(key),
      exportButton,
      isAdmin(key) && h('a', { class: 'button', href: '#/import' }, createIcon('upload'), 'Import'),
      isAdmin(key) && createAddButton('Add device', () => addDevice(signal)),
    ),
    exportError,
    createPendingImportNotice(),
    h(
      'section',
      { class: 'card' },
      filters.element,
      createTable('list devices', ['Device', 'Name', 'Status', 'Last seen', 'Labels', 'Profile'], body),
      empty,
      pager.element,
    ),
  );
}

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @param {() => void} onChange
 */
function createFilters(query, signal, onChange) {
  const search = h('input', {
    ...noAutocorrect,
    type: 'search',
    name: 'q',
    'aria-label': 'Search',
    'aria-keyshortcuts': '/',
    placeholder: 'Search by id or name',
    value: query.get('q') ?? '',
  });
  const label = h('input', {
    ...noAutocorrect,
    type: 'search',
    name: 'label',
    'aria-label': 'Labels',
    placeholder: 'Labels, such as site: berlin',
    value: query.get('label') ?? '',
  });
  const show = createSelect(
    'Status',
    [
      ['', 'Any status'],
      ['online', 'Online'],
      ['offline', 'Not online'],
      ...Object.entries(problemBadges).map(([problem, [, text]]) => /** @type {[string, string]} */ ([problem, text])),
    ],
    query.get('show'),
  );
  const element = h('div', { class: 'toolbar', role: 'search' }, search, label, show);
  const readControls = () => ({ q: search.value.trim(), label: label.value, show: show.value });
  let applied = readControls();
  let debounceTimer = 0;
  element.addEventListener('input', () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => {
      applied = readControls();
      updateQuery(applied);
      onChange();
    }, debounceDelay);
  });
  signal.addEventListener('abort', () => clearTimeout(debounceTimer));
  addEventListener(
    'keydown',
    (event) => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement || document.querySelector('dialog')) return;
      event.preventDefault();
      search.focus();
    },
    { signal },
  );
  return {
    element,
    getAppliedValues: () => applied,
    isAnySet: () => Object.values(applied).some(Boolean),
    /** Returns the query parameters, or throws if the labels are invalid. */
    read: () => ({
      q: applied.q,
      label: Object.entries(parseLabels(applied.label)).map(([name, value]) => `${name}:${value}`),
      online: applied.show === 'online' ? 'true' : applied.show === 'offline' ? 'false' : '',
      problem: applied.show in problemBadges ? applied.show : '',
    }),
  };
}

/** @param {import('../lib/types.js').Device} device */
const createDeviceRow = (device) =>
  createRow(
    createDeviceLink(device.id),
    device.name,
    createPresenceBadge(device),
    device.lastSeenAt && formatTimestamp(device.lastSeenAt),
    createLabelLinks(device.labels),
    device.profile,
  );

function createPendingImportNotice() {
  const pending = getPendingImport();
  const link = h('a', { href: '#/import' }, 'Return to the import');
  return pending !== null && createNotice('warn', `The tokens of ${pending.name} have not been downloaded`, link);
}

/** @param {import('../lib/types.js').Key} key */
function describeScope({ devices, labels }) {
  const patterns = devices && (devices.join(', ') || 'none');
  if (!labels || devices?.length === 0) {
    return patterns ? `This key covers ${patterns}` : 'Every registered device, and whether it can be reached';
  }
  return `This key covers ${patterns ?? 'the devices'} with ${formatLabels(labels, ' and ')}`;
}
