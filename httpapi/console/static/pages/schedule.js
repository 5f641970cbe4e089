// One schedule: its next and latest runs, its job and its controls.

import { buildURL, hasErrorCode, requestJSON, requestText, sendJSON } from '../lib/api.js';
import { h, setText, updateChildren } from '../lib/dom.js';
import { formatCount, formatTimestamp } from '../lib/format.js';
import { buildSchedulePath, formatReason, requestDryRun, trimDuration } from '../lib/jobs.js';
import { getRawField } from '../lib/rawjson.js';
import { createActionBar, setVisible } from '../components/actionbar.js';
import { confirmAction } from '../components/dialog.js';
import { throwReworded } from '../components/jobactions.js';
import { createJobBadge, describeJobSpec, formatCounts, formatStagePause } from '../components/jobstate.js';
import { createLiveView } from '../components/liveview.js';
import {
  canChangeSchedule,
  createNextRunList,
  createRunStatus,
  createScheduleBadge,
  formatRunTime,
} from '../components/schedulestate.js';
import {
  createBackLink,
  createCard,
  createDescriptionList,
  createHeading,
  createNotice,
  createRow,
  createTable,
  showToast,
} from '../components/widgets.js';

/** @typedef {import('../lib/jobtypes.js').Job} Job */
/** @typedef {import('../lib/jobtypes.js').Schedule} Schedule */
/** @typedef {import('../lib/jobtypes.js').SchedulePlan} SchedulePlan */

const maxJobCount = 50;

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createSchedulePage({ session, signal, query }) {
  const name = query.get('name') || '-';
  const path = buildSchedulePath(name);
  const { notice, createAction } = createActionBar(() => view.refresh());
  const remove = createAction('Delete', 'The schedule was not deleted', async () => {
    const isDeleted = await confirmDelete(name, signal);
    if (!isDeleted || signal.aborted) return;
    showToast(`The schedule ${name} was deleted.`);
    location.hash = '#/schedules';
  });
  const edit = h('a', { class: 'button', href: buildURL('#/edit-schedule', { name }) }, 'Edit');
  const pause = createAction('Pause', 'The schedule was not paused', () => sendJSON('PATCH', path, { paused: true }));
  const resume = createAction('Resume', 'The schedule cannot be resumed', () => confirmResume(name, signal));
  const controls = [edit, pause, resume, remove];
  const summary = h('span', { class: 'about' });
  const notices = h('div', { role: 'status' });
  const times = h('div', { class: 'body' });
  const details = h('div', { class: 'body' });
  const runs = h('tbody');
  const empty = h('p', { class: 'empty' });

  /** @param {AbortSignal} loadSignal */
  async function load(loadSignal) {
    const json = await requestText(path, { signal: loadSignal });
    const jobsPath = buildURL('jobs', { schedule: name, limit: String(maxJobCount) });
    /** @type {{jobs: Job[]}} */
    const { jobs } = await requestJSON(jobsPath, { signal: loadSignal });
    return { json, jobs };
  }

  /** @param {{json: string, jobs: Job[]}} loaded */
  function render({ json, jobs }) {
    /** @type {Schedule} */
    const schedule = JSON.parse(json);
    const canChange = canChangeSchedule(session.key, schedule);
    const isOrphaned = Boolean(schedule.pauseReason?.startsWith('its API key'));
    setVisible(remove, canChange);
    setVisible(edit, canChange && !isOrphaned);
    setVisible(pause, canChange && !schedule.paused);
    setVisible(resume, canChange && schedule.paused && !isOrphaned);
    updateChildren(summary, createScheduleBadge(schedule));
    updateChildren(notices, schedule.paused && createPauseNotice(schedule));
    updateChildren(times, createDescriptionList(describeTimes(schedule)));
    updateChildren(details, createDescriptionList(describeJob(schedule, getRawField(json, 'job') ?? '')));
    updateChildren(runs, ...schedule.runs.map((run) => createRunRow(schedule, run, jobs)));
    setText(empty, schedule.runs.length > 0 ? '' : 'It has not run yet.');
  }

  const view = createLiveView(
    { signal, interval: 2000, load, render, notFoundText: 'No schedule has this name, or this key cannot see it.' },
    notice,
    notices,
    h('div', { class: 'columns job-columns' }, createCard('Times', false, times), createCard('Job', false, details)),
    createCard(
      'Latest runs',
      h('a', { href: buildURL('#/jobs', { schedule: name }) }, 'All of its jobs'),
      createTable('list schedule-runs', ['Due', 'Run', 'Result of the job'], runs),
      empty,
    ),
  );
  for (const control of controls) control.hidden = true;
  resume.classList.add('primary');
  return h(
    'div',
    { class: 'page' },
    createBackLink('Schedules', '#/schedules'),
    createHeading(name, summary, ...controls),
    view.element,
  );
}

/** @param {Schedule} schedule */
const createPauseNotice = ({ pauseReason }) =>
  createNotice(
    'warn',
    'The schedule is paused',
    pauseReason && formatReason(pauseReason),
    'It creates no jobs, and does not make up for the times that pass. Jobs that it has created go on.',
  );

/**
 * @param {Schedule} schedule
 * @returns {ReturnType<typeof describeJobSpec>}
 */
const describeTimes = (schedule) => [
  ['When', h('code', {}, schedule.cron)],
  ['Time zone', schedule.timeZone],
  ['Next runs', schedule.nextRuns.length > 0 && createNextRunList(schedule)],
  ['Latest start', `${trimDuration(schedule.startingDeadline)} after the time`],
  ['Created', formatTimestamp(schedule.createdAt)],
];

/**
 * @param {Schedule} schedule
 * @param {string} jobJSON
 * @returns {ReturnType<typeof describeJobSpec>}
 */
function describeJob({ job, key, subject }, jobJSON) {
  const stages = job.stages?.map((stage) => {
    const size = stage.count ? formatCount(stage.count, 'device') : `${stage.percent}%`;
    return h('li', {}, `${size}, ${formatStagePause(stage)}`);
  });
  return [
    ...describeJobSpec(job, jobJSON),
    ['Stages', stages && h('ul', {}, ...stages, h('li', {}, 'The remaining devices'))],
    ['Device limit', job.maxDevices ? `No job if more than ${formatCount(job.maxDevices, 'device')} match` : ''],
    ['Key', key],
    ['User', subject],
  ];
}

/**
 * @param {Schedule} schedule
 * @param {import('../lib/jobtypes.js').ScheduleRun} run
 * @param {Job[]} jobs
 */
function createRunRow({ timeZone }, run, jobs) {
  const job = jobs.find(({ id }) => id === run.jobId);
  return createRow(
    formatRunTime(run.scheduledAt, timeZone),
    createRunStatus(run),
    job && h('div', {}, createJobBadge(job), h('small', {}, formatCounts(job.counts))),
  );
}

/**
 * Returns the schedule as if it were active, or undefined if it could create no job now.
 * @param {string} name
 * @returns {Promise<SchedulePlan | undefined>}
 */
const fetchPlan = (name) =>
  requestDryRun('PATCH', buildSchedulePath(name), '{"paused":false}').catch((error) =>
    error.status >= 400 && error.status < 500 && error.status !== 429 ? undefined : throwReworded(error),
  );

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function confirmResume(name, signal) {
  const schedule = await fetchPlan(name);
  if (signal.aborted) return false;
  return confirmAction({
    title: `Resume ${name}?`,
    content: schedule
      ? [
          `Each run sends the command to the devices that match then: ` +
            `${formatCount(schedule.plan.counts.total, 'device')} now.`,
          createDescriptionList([['Next runs', createNextRunList(schedule)]]),
        ]
      : ['It could not create its job now, for example because no device matches. Its runs fail until that changes.'],
    submitLabel: 'Resume the schedule',
    isDestructive: false,
    submit: () => sendJSON('PATCH', buildSchedulePath(name), { paused: false }).catch(throwReworded),
  });
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function confirmDelete(name, signal) {
  const schedule = await fetchPlan(name);
  if (signal.aborted) return false;
  return confirmAction({
    title: `Delete ${name}?`,
    content: [
      schedule && `${formatCount(schedule.plan.counts.total, 'device')} will no longer get its command.`,
      'The record of its runs is deleted too. Jobs that it has created go on.',
    ],
    submitLabel: 'Delete the schedule',
    submit: () =>
      sendJSON('DELETE', buildSchedulePath(name)).catch((error) => {
        if (!hasErrorCode(error, 'not_found')) throwReworded(error);
      }),
  });
}
