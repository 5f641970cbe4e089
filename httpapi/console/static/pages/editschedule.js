// The form that creates a schedule, or edits the one that the URL names.

import { hasErrorCode, requestJSON, requestText } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { formatCount, formatError } from '../lib/format.js';
import { guardPage } from '../lib/guard.js';
import { buildSchedulePath, encodeMembers, parseDuration, requestDryRun, trimDuration } from '../lib/jobs.js';
import { formatLabels } from '../lib/labels.js';
import { canCall } from '../lib/permissions.js';
import { getRawField } from '../lib/rawjson.js';
import { confirmAction } from '../components/dialog.js';
import { createForm } from '../components/form.js';
import { throwReworded } from '../components/jobactions.js';
import {
  createFieldCard,
  createJobFields,
  createNumberInput,
  readNumber,
  readText,
  throwJobFieldError,
} from '../components/jobfields.js';
import { createPlanPreview } from '../components/jobplan.js';
import { buildScheduleURL, describeJobSpec } from '../components/jobstate.js';
import { canChangeSchedule, createNextRunList } from '../components/schedulestate.js';
import { createDurationInput } from '../components/stagefields.js';
import {
  createBackLink,
  createDescriptionList,
  createField,
  createHeading,
  createNotice,
  noAutocorrect,
} from '../components/widgets.js';

/** @typedef {import('../lib/jobtypes.js').Schedule} Schedule */
/** @typedef {import('../lib/jobtypes.js').SchedulePlan} SchedulePlan */
/** @typedef {{method: string, path: string, body: string, jobJSON: string}} ScheduleRequest */

const cronExamples = [
  ['0 * * * *', 'Every hour'],
  ['0 3 * * *', 'Every day at 03:00'],
  ['0 22 * * MON-FRI', 'On weekdays at 22:00'],
  ['*/15 8-18 * * *', 'Every 15 minutes from 08:00 to 18:45'],
  ['0 3 L * *', 'On the last day of the month at 03:00'],
];

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createEditSchedulePage(pageContext) {
  const { session, signal, query } = pageContext;
  const name = query.get('name');
  const page = h(
    'div',
    { class: 'page narrow' },
    name ? createBackLink(name, buildScheduleURL(name)) : createBackLink('Schedules', '#/schedules'),
    createHeading(name ? `Edit ${name}` : 'New schedule', 'Nothing is saved until you confirm the preview.'),
  );
  const rejection = createNotice('plain', `This key cannot ${name ? 'change this schedule' : 'create schedules'}`);
  if (!name) {
    page.append(canCall(session.key) ? createScheduleForm(pageContext, undefined, '') : rejection);
    return page;
  }
  requestText(buildSchedulePath(name), { signal }).then(
    (json) => {
      /** @type {Schedule} */
      const schedule = JSON.parse(json);
      const canChange = canChangeSchedule(session.key, schedule);
      page.append(canChange ? createScheduleForm(pageContext, schedule, getRawField(json, 'job') ?? '') : rejection);
    },
    (error) => page.append(createNotice('bad', 'The schedule could not be loaded', formatError(error))),
  );
  return page;
}

/**
 * @param {import('../lib/types.js').PageContext} pageContext
 * @param {Schedule | undefined} schedule Undefined for a new one.
 * @param {string} jobJSON
 */
function createScheduleForm(pageContext, schedule, jobJSON) {
  const { signal } = pageContext;
  const job = schedule?.job;
  const times = createTimeFields(schedule);
  const maxDevices = createNumberInput('maxDevices', job?.maxDevices, 'no limit');
  const jobFields = createJobFields(
    pageContext,
    { ...job, labelText: job?.labels && formatLabels(job.labels), paramsText: getRawField(jobJSON, 'params') },
    createField('Device limit', maxDevices, 'A run creates no job if more match.'),
  );
  const readJob = () =>
    `{${[...jobFields.readMembers(), ...encodeMembers({ name: job?.name, maxDevices: readNumber(maxDevices) })]}}`;
  const readMembers = () => [...times.readMembers(), `"job":${readJob()}`];
  // An edit sends only what has changed, and so keeps what someone else has changed meanwhile.
  const initialMembers = schedule ? readMembers() : [];
  let isEdited = false;

  async function planSchedule() {
    const members = readMembers().filter((member) => !initialMembers.includes(member));
    if (members.length === 0) throw new Error('Nothing has been changed.');
    const method = schedule ? 'PATCH' : 'POST';
    const path = schedule ? buildSchedulePath(schedule.name) : 'schedules';
    /** @type {SchedulePlan} */
    const planned = await requestDryRun(method, path, `{${members}}`).catch(throwJobFieldError);
    return { planned, request: { method, path, body: `{${members}}`, jobJSON: readJob() } };
  }

  const form = createForm({
    content: [times.card, ...jobFields.cards],
    submitLabel: 'Preview',
    submit: planSchedule,
    async onSuccess({ planned, request }) {
      const isSaved = !signal.aborted && (await confirmSchedule(planned, request));
      if (!isSaved || signal.aborted) return;
      isEdited = false;
      location.replace(buildScheduleURL(planned.name));
    },
  });
  form.element.addEventListener('input', () => {
    isEdited = true;
  });
  guardPage(signal, () => (isEdited ? 'What you have entered may not have been saved.' : ''));
  return form.element;
}

/** @param {Schedule | undefined} schedule */
function createTimeFields(schedule) {
  const attributes = { ...noAutocorrect, required: true };
  const name = h('input', { ...attributes, name: 'name', placeholder: 'night-target' });
  const cron = h('input', { ...attributes, name: 'cron', class: 'id', list: 'cron-examples', value: schedule?.cron });
  const timeZone = h('input', {
    ...attributes,
    name: 'timeZone',
    list: 'time-zones',
    value: schedule?.timeZone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  const startingDeadline = createDurationInput('startingDeadline', schedule?.startingDeadline ?? '1h', '');
  startingDeadline.required = true;
  const example = h('code', { class: 'nowrap' }, '0 22 * * MON-FRI');
  const card = createFieldCard(
    'Times',
    !schedule && createField('Name', name, 'Letters, digits, dots, hyphens and underscores. It cannot be changed.'),
    h(
      'div',
      { class: 'fields' },
      createField('When', cron, h('span', {}, 'Minute, hour, day, month and weekday, such as ', example)),
      createField('Time zone', timeZone),
      createField('Latest start', startingDeadline, 'A run that is later than this is skipped.'),
    ),
    h('datalist', { id: 'cron-examples' }, ...cronExamples.map(([value, text]) => h('option', { value }, text))),
    h('datalist', { id: 'time-zones' }, ...Intl.supportedValuesOf('timeZone').map((value) => h('option', { value }))),
  );
  const readMembers = () =>
    encodeMembers({
      name: readText(name),
      cron: readText(cron),
      timeZone: readText(timeZone),
      startingDeadline: readText(startingDeadline),
    });
  return { card, readMembers };
}

/**
 * @param {SchedulePlan} schedule
 * @param {ScheduleRequest} request
 */
function confirmSchedule(schedule, { method, path, body, jobJSON }) {
  const deviceCount = formatCount(schedule.plan.counts.total, 'device');
  const isNew = method === 'POST';
  // The preview has shown that the name was free.
  const findCreated = () =>
    requestJSON(buildSchedulePath(schedule.name), {}).catch((error) =>
      hasErrorCode(error, 'not_found') ? undefined : throwReworded(error),
    );
  return confirmAction({
    title: `${isNew ? 'Create' : 'Save'} ${schedule.name}?`,
    content: [
      `Each run sends the command to the devices that match then: ${deviceCount} now.`,
      createOverlapWarning(schedule),
      createDescriptionList([
        ['Next runs', schedule.paused ? 'None while it is paused' : createNextRunList(schedule)],
        ...describeJobSpec(schedule.plan, jobJSON),
      ]),
      createPlanPreview(schedule.plan),
    ],
    submitLabel: `${isNew ? 'Create' : 'Save'} the schedule for ${deviceCount}`,
    cancelLabel: 'Back',
    isDestructive: false,
    submit: () => requestJSON(path, { method, body }).catch(throwReworded),
    recover: isNew ? findCreated : undefined,
  });
}

/** @param {SchedulePlan} schedule */
function createOverlapWarning({ nextRuns, plan: { deadline = '' } }) {
  const intervals = nextRuns.slice(1).map((time, index) => Date.parse(time) - Date.parse(nextRuns[index]));
  if (parseDuration(deadline) < Math.min(...intervals)) return undefined;
  return createNotice(
    'warn',
    'One offline device can make the schedule skip runs',
    `A job waits up to ${trimDuration(deadline)} for its devices, and runs are skipped until it ends. ` +
      'Go back and set a deadline that is shorter than the time between runs.',
  );
}
