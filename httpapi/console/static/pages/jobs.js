// The list of jobs, newest first.

import { buildURL, requestJSON } from '../lib/api.js';
import { h, setText, updateChildren } from '../lib/dom.js';
import { formatInteger, formatTimestamp, truncateMethod } from '../lib/format.js';
import { canCall } from '../lib/permissions.js';
import { updateQuery } from '../lib/route.js';
import { createIcon } from '../components/icon.js';
import { createJobBadge, createJobLink, createProgress, getJobTitle, jobBadges } from '../components/jobstate.js';
import { createLiveView } from '../components/liveview.js';
import { createOpenCreationNotice, guardCreation } from '../components/opencreation.js';
import { createPager } from '../components/pager.js';
import { createHeading, createRow, createSelect, createTable } from '../components/widgets.js';

/** @typedef {import('../lib/jobtypes.js').Job} Job */

const pageSize = 25;

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createJobsPage({ session, signal, query }) {
  const schedule = query.get('schedule') ?? '';
  /** @type {[string, string][]} */
  const stateOptions = Object.entries(jobBadges).map(([value, [, text]]) => [value, text]);
  const state = createSelect('State', [['', 'Any state'], ...stateOptions], query.get('state'));
  const body = h('tbody');
  const empty = h('p', { class: 'empty', role: 'status' });
  const pager = createPager(query, () => view.refresh());

  /** @param {{jobs: Job[], next: string | null}} page */
  function render({ jobs, next }) {
    const firstNumber = pager.pageIndex * pageSize + 1;
    const range = `Jobs ${formatInteger(firstNumber)} to ${formatInteger(firstNumber + jobs.length - 1)}`;
    const isFiltered = state.value || schedule || pager.cursor;
    const emptyText = isFiltered ? 'No job matches.' : 'There are no jobs yet.';
    updateChildren(body, ...jobs.map(createJobRow));
    pager.update(next, jobs.length > 0 ? range : '');
    setText(empty, jobs.length > 0 ? '' : emptyText);
  }

  const buildPath = () => buildURL('jobs', { state: state.value, schedule, limit: `${pageSize}`, after: pager.cursor });
  const view = createLiveView(
    { signal, interval: 2000, load: (loadSignal) => requestJSON(buildPath(), { signal: loadSignal }), render },
    h(
      'section',
      { class: 'card' },
      h('div', { class: 'toolbar' }, state, schedule && h('a', { href: '#/jobs' }, 'Show all jobs')),
      createTable('list jobs', ['Job', 'State', 'Progress', 'Created', 'By'], body),
      empty,
      pager.element,
    ),
  );
  state.addEventListener('input', () => {
    updateQuery({ state: state.value });
    pager.reset();
    view.refresh();
  });
  guardCreation(session);

  return h(
    'div',
    { class: 'page' },
    createHeading(
      'Jobs',
      schedule ? `Created by the schedule ${schedule}` : 'One command for many devices, in stages',
      canCall(session.key) && h('a', { class: 'button primary', href: '#/new-job' }, createIcon('plus'), 'New job'),
    ),
    createOpenCreationNotice(signal, view.refresh)?.element,
    view.element,
  );
}

/** @param {Job} job */
function createJobRow(job) {
  const stageCount = job.stageSizes.length;
  const notes = [job.name && truncateMethod(job.method), job.retryOf && 'a retry', job.retriedBy && 'retried'];
  const note = notes.filter(Boolean).join(' · ');
  return createRow(
    h('div', {}, createJobLink(job.id, getJobTitle(job)), note && h('small', {}, note)),
    h('div', {}, createJobBadge(job), stageCount > 1 && h('small', {}, `Stage ${job.stage} of ${stageCount}`)),
    createProgress(job.counts),
    formatTimestamp(job.createdAt),
    job.schedule ? `Schedule ${job.schedule}` : (job.subject ?? job.key),
  );
}
