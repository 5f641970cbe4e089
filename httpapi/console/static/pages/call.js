// The record of one call, which follows the call until its outcome cannot change.

import { createChildController, startPolling } from '../lib/abort.js';
import { buildURL } from '../lib/api.js';
import { fetchRecord, formatPayload, isInDoubt, isOpen } from '../lib/callrecord.js';
import { h, updateChildren } from '../lib/dom.js';
import { formatError, formatTime } from '../lib/format.js';
import { takeOpenedRecord } from '../lib/openedrecord.js';
import { deriveRecordOutcome } from '../lib/outcome.js';
import { createCallLink, createOutcomeBadge, formatCallDuration, formatDelivery } from '../components/callstate.js';
import { createCancelButton } from '../components/cancelcall.js';
import { createDeviceLink } from '../components/device.js';
import { createOutcomeNotice, createPayloadBlock, createProgressBlock } from '../components/outcome.js';
import { createBackLink, createDescriptionList, createHeading, createNotice } from '../components/widgets.js';

/** @typedef {import('../lib/types.js').Call} Call */

const pollInterval = 1000;
const transactionIdPattern = /^[\da-f-]{32,36}$/i;
const missingRecordText =
  'The id may be wrong, or outside this key’s scope. Records of ordinary calls are also dropped for newer ones, and ' +
  'at a restart, so this does not mean that a command did not run.';

const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });

/** @param {string | undefined} time */
const formatFullTime = (time) => time && timeFormat.format(new Date(time));

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createCallPage({ session, signal, query }) {
  const id = query.get('id') ?? '';
  const actions = h('div', { class: 'actions' });
  const warning = h('div', { role: 'alert' });
  const card = h('section', { class: 'card body', 'aria-label': 'Record' });
  const polling = createChildController(signal);
  let record = takeOpenedRecord(id);
  let readAt = Date.now();

  /** @param {HTMLElement} [notice] Says why the record, if there is one, may be outdated. */
  function render(notice) {
    const call = record?.call;
    updateChildren(warning, notice);
    updateChildren(
      actions,
      call && !notice && createOutcomeBadge(call),
      call && !notice && createCancelButton(session, call),
    );
    updateChildren(card, ...(record ? createRecordSections(record) : []));
    card.classList.toggle('stale', Boolean(notice));
  }

  const describeAge = () => record && `What is shown is as of ${formatTime(readAt)}.`;
  /** @param {import('../lib/callrecord.js').CallRecord | undefined} loaded */
  function showRecord(loaded) {
    if (!loaded || !(isOpen(loaded.call) || isInDoubt(loaded.call))) polling.abort();
    if (!loaded) {
      const notice = record
        ? createNotice('warn', 'The gateway no longer has this record', describeAge())
        : createNotice('plain', 'No record of this call', missingRecordText);
      return render(notice);
    }
    record = loaded;
    readAt = Date.now();
    render();
  }
  startPolling(
    polling.signal,
    pollInterval,
    async (pollSignal) => (transactionIdPattern.test(id) ? fetchRecord(id, pollSignal) : undefined),
    showRecord,
    (error) => render(createNotice('warn', 'The record could not be read', formatError(error), describeAge())),
  );

  return h(
    'div',
    { class: 'page narrow record' },
    createBackLink('Calls', '#/calls'),
    createHeading('Call', h('code', {}, id), actions),
    warning,
    card,
  );
}

/** @param {Call} call */
function formatKind({ direction, oneway, persistent }) {
  if (direction === 'inbound') return 'From the device to a handler';
  return (oneway ? 'One-way' : 'Two-way') + (persistent ? ', persistent' : '');
}

/** @param {import('../lib/callrecord.js').CallRecord} record */
function createRecordSections(record) {
  const { call, json } = record;
  const outcome = deriveRecordOutcome(record);
  const isInbound = call.direction === 'inbound';
  return [
    !isInbound && h('div', { role: 'status' }, createOutcomeNotice(outcome)),
    createDescriptionList([
      ['Device', createDeviceLink(call.device)],
      ['Method', h('code', {}, call.method)],
      ['Kind', formatKind(call)],
      ['Delivery', formatDelivery(call)],
      ['Error', isInbound && call.detail],
      ['Match', call.bestEffort && 'By timing alone: the firmware does not say which command a reply is for'],
      ['Began', formatFullTime(call.createdAt)],
      ['Not before', formatFullTime(call.notBefore)],
      ['Sent', formatFullTime(call.sentAt)],
      ['Ended', formatFullTime(call.endedAt)],
      ['Expires', isOpen(call) && formatFullTime(call.expiresAt)],
      ['Took', formatCallDuration(call)],
      ['Attempts', call.persistent && `${call.attempts} of at most ${(call.retries ?? 0) + 1}`],
      ['Replace key', call.replaceKey],
      ['Replaced by', call.replacedBy && createCallLink(call.replacedBy, call.replacedBy)],
      ['Job', call.job && h('a', { class: 'id', href: buildURL('#/job', { id: call.job }) }, call.job)],
      ['Key', call.key],
      ['User', call.subject],
      ['Trace', call.traceId && h('code', {}, call.traceId)],
    ]),
    createPayloadBlock('Params', formatPayload(json, 'params')),
    createProgressBlock({ ...outcome, progress: formatPayload(json, 'progress') }),
    createPayloadBlock('Reply', outcome.reply),
  ];
}
