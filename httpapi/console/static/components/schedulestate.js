// The words for a schedule and its runs. Times are in the schedule's time zone.

import { h } from '../lib/dom.js';
import { formatReason } from '../lib/jobs.js';
import { isAdmin } from '../lib/permissions.js';
import { createJobLink } from './jobstate.js';
import { createBadge } from './widgets.js';

/** @typedef {import('../lib/jobtypes.js').Schedule} Schedule */
/** @typedef {import('../lib/jobtypes.js').ScheduleRun} ScheduleRun */

/** @type {Map<string, Intl.DateTimeFormat>} By time zone. */
const runTimeFormats = new Map();

/** @param {string} timeZone */
function createRunTimeFormat(timeZone) {
  /** @type {Intl.DateTimeFormatOptions} */
  const options = {
    weekday: 'short',
    day: 'numeric',
    month: 'short',
    year: 'numeric',
    hour: '2-digit',
    minute: '2-digit',
    second: '2-digit',
    hourCycle: 'h23',
    timeZoneName: 'short',
  };
  try {
    return new Intl.DateTimeFormat(undefined, { ...options, timeZone });
  } catch {
    return new Intl.DateTimeFormat(undefined, { ...options, timeZone: 'UTC' }); // the browser lacks this zone
  }
}

/**
 * @param {string} time
 * @param {string} timeZone
 */
export function formatRunTime(time, timeZone) {
  const format = runTimeFormats.get(timeZone) ?? createRunTimeFormat(timeZone);
  runTimeFormats.set(timeZone, format);
  return format.format(new Date(time)).replace(/(?<=\d\d:\d\d):00\b/, '');
}

/**
 * @param {Schedule} schedule
 * @param {number} [maxCount]
 */
export const createNextRunList = ({ nextRuns, timeZone }, maxCount) =>
  h(
    'ul',
    { class: 'next-runs' },
    ...nextRuns.slice(0, maxCount).map((time) => h('li', {}, formatRunTime(time, timeZone))),
  );

/** @param {Schedule} schedule */
export const createScheduleBadge = ({ paused }) =>
  paused ? createBadge('warn', 'Paused') : createBadge('good', 'Active');

/**
 * A started run says nothing about its job's result, so it has no tone.
 * @param {ScheduleRun} run
 */
export function createRunStatus({ state, jobId, reason }) {
  if (jobId) return createJobLink(jobId, 'Job started');
  const badge = {
    skipped: createBadge('warn', 'Skipped'),
    failed: createBadge('bad', 'No job created'),
  }[/** @type {string} */ (state)];
  return h('div', {}, badge ?? createBadge('plain', 'Starting'), reason && h('small', {}, formatReason(reason)));
}

/**
 * @param {import('../lib/types.js').Key} key
 * @param {Schedule} schedule
 */
export const canChangeSchedule = (key, schedule) => isAdmin(key) || key.name === schedule.key;
