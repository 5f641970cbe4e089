// The words, links and progress bars for jobs.

import { buildURL } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { formatCount, formatInteger, formatTimestamp, truncateMethod } from '../lib/format.js';
import { trimDuration } from '../lib/jobs.js';
import { getRawField, indentJSON } from '../lib/rawjson.js';
import { createLabelLinks } from './device.js';
import { createBadge, createCodeBlock } from './widgets.js';

/** @typedef {import('../lib/jobtypes.js').Job} Job */
/** @typedef {import('../lib/jobtypes.js').JobSpec} JobSpec */
/** @typedef {import('../lib/jobtypes.js').Counts} Counts */
/** @typedef {import('./widgets.js').Tone} Tone */

const maxListedDevices = 8;

/** @type {Record<Job['state'], [Tone, string]>} */
export const jobBadges = {
  scheduled: ['plain', 'Scheduled'],
  running: ['plain', 'Running'],
  paused: ['warn', 'Paused'],
  succeeded: ['good', 'Succeeded'],
  failed: ['bad', 'Failed'],
  cancelled: ['plain', 'Cancelled'],
};

/** In the order of a progress bar. */
export const targetStates = /** @type {const} */ (['succeeded', 'failed', 'skipped', 'running', 'pending']);

/** @param {Job} job */
export function createJobBadge({ state }) {
  const badge = createBadge(...jobBadges[state]);
  badge.classList.toggle('first', state === 'running');
  return badge;
}

/** @param {string} id */
export const buildJobURL = (id) => buildURL('#/job', { id });

/**
 * @param {string} id
 * @param {string} text
 */
export const createJobLink = (id, text) => h('a', { href: buildJobURL(id) }, text);

/** @param {string} name */
export const buildScheduleURL = (name) => buildURL('#/schedule', { name });

/** @param {string} name */
export const createScheduleLink = (name) => h('a', { href: buildScheduleURL(name) }, name);

/** @param {JobSpec} spec */
export const getJobTitle = ({ name, method }) => name ?? truncateMethod(method);

/** @param {Counts} counts */
export const formatCounts = (counts) =>
  [
    `${formatInteger(counts.succeeded)} of ${formatInteger(counts.total)} succeeded`,
    ...targetStates.slice(1).flatMap((state) => (counts[state] > 0 ? `${formatInteger(counts[state])} ${state}` : [])),
  ].join(', ');

/** @param {Counts} counts */
export function createProgress(counts) {
  const segments = targetStates
    .filter((state) => counts[state] > 0)
    .map((state) => {
      const segment = h('span', { class: state });
      segment.style.flexGrow = String(counts[state]);
      return segment;
    });
  return h(
    'div',
    { class: 'job-progress' },
    h('div', { class: 'job-bar', 'aria-hidden': 'true' }, ...segments),
    h('small', {}, formatCounts(counts)),
  );
}

/**
 * @param {string[]} ids The first ones, or all.
 * @param {number} total
 */
export function formatDeviceSample(ids, total) {
  const listedIds = ids.slice(0, maxListedDevices);
  if (listedIds.length === 0 || listedIds.length === total) return listedIds.join(', ');
  return `${listedIds.join(', ')} and ${formatInteger(total - listedIds.length)} more`;
}

/** @param {JobSpec} spec */
export const createSelectorText = ({ labels, devices }) =>
  labels ? createLabelLinks(labels) : devices && formatDeviceSample(devices, devices.length);

/** @param {import('../lib/jobtypes.js').Stage | undefined} stage */
export function formatStagePause(stage) {
  if (!stage?.pause) return 'then continues at once';
  return stage.pause === 'manual' ? 'then waits to be resumed' : `then waits ${trimDuration(stage.pause)}`;
}

/** @param {JobSpec} spec */
function formatFailureLimit({ maxFailures, maxFailurePercent }) {
  const limits = [
    maxFailures && formatCount(maxFailures, 'failure'),
    maxFailurePercent && `${maxFailurePercent}% failed in the stages so far`,
  ].filter(Boolean);
  return limits.length > 0 ? limits.join(', or ') : 'None: failures do not stop the job';
}

/**
 * @param {JobSpec} spec
 * @param {string} json The text of spec, or of another object with its params.
 * @returns {[string, import('../lib/dom.js').Child][]} Entries for a description list.
 */
export function describeJobSpec(spec, json) {
  const params = getRawField(json, 'params');
  const throughputLimits = [
    spec.concurrency && `${formatInteger(spec.concurrency)} at a time`,
    spec.rate && `${spec.rate} a second`,
  ].filter(Boolean);
  return [
    ['Devices', createSelectorText(spec)],
    ['Method', h('span', {}, h('code', {}, spec.method), spec.oneway && ' (one-way)')],
    ['Params', params && params !== 'null' && createCodeBlock(indentJSON(params))],
    ['Params, as Base64', spec.paramsBase64 && createCodeBlock(spec.paramsBase64)],
    ['Starts', spec.notBefore && formatTimestamp(spec.notBefore)],
    ['Failure limit', formatFailureLimit(spec)],
    ['At most', throughputLimits.join(', ')],
    ['Timeout', spec.timeout && `${trimDuration(spec.timeout)} for each command`],
    ['Deadline', spec.deadline && `${trimDuration(spec.deadline)} after the start`],
  ];
}
