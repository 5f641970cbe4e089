// The list of schedules, with their next and latest runs.

import { buildURL, requestJSON } from '../lib/api.js';
import { h, setText, updateChildren } from '../lib/dom.js';
import { formatCount, truncateMethod } from '../lib/format.js';
import { canCall } from '../lib/permissions.js';
import { createIcon } from '../components/icon.js';
import { createScheduleLink } from '../components/jobstate.js';
import { createLiveView } from '../components/liveview.js';
import { createPager } from '../components/pager.js';
import { createNextRunList, createRunStatus, createScheduleBadge, formatRunTime } from '../components/schedulestate.js';
import { createHeading, createRow, createTable } from '../components/widgets.js';

/** @typedef {import('../lib/jobtypes.js').Schedule} Schedule */

const pageSize = 25;
const listedRunCount = 3;

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createSchedulesPage({ session, signal, query }) {
  const body = h('tbody');
  const empty = h('p', { class: 'empty', role: 'status' });
  const pager = createPager(query, () => view.refresh());

  /** @param {{schedules: Schedule[], next: string | null}} page */
  function render({ schedules, next }) {
    updateChildren(body, ...schedules.map(createScheduleRow));
    pager.update(next, `${formatCount(schedules.length, 'schedule')}${next || pager.cursor ? ' on this page' : ''}`);
    setText(empty, schedules.length > 0 || pager.cursor ? '' : 'There are no schedules yet.');
  }

  const buildPath = () => buildURL('schedules', { limit: String(pageSize), after: pager.cursor });
  const view = createLiveView(
    { signal, interval: 2000, load: (loadSignal) => requestJSON(buildPath(), { signal: loadSignal }), render },
    h(
      'section',
      { class: 'card schedules' },
      createTable('list', ['Schedule', 'State', 'When', 'Next runs', 'Latest run'], body),
      empty,
      pager.element,
    ),
  );
  return h(
    'div',
    { class: 'page' },
    createHeading(
      'Schedules',
      'Each creates a job at set times, which are shown in its own time zone',
      canCall(session.key) &&
        h('a', { class: 'button primary', href: '#/edit-schedule' }, createIcon('plus'), 'New schedule'),
    ),
    view.element,
  );
}

/** @param {Schedule} schedule */
function createScheduleRow(schedule) {
  const { name, cron, timeZone, job, runs } = schedule;
  return createRow(
    h('div', {}, createScheduleLink(name), h('small', {}, truncateMethod(job.method))),
    createScheduleBadge(schedule),
    h('div', {}, h('code', {}, cron), h('small', {}, timeZone)),
    createNextRunList(schedule, listedRunCount),
    runs[0] && h('div', {}, createRunStatus(runs[0]), h('small', {}, formatRunTime(runs[0].scheduledAt, timeZone))),
  );
}
