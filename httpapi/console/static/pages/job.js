// One job: its progress by stage, its failures by cause, its results and its controls.

import { buildURL, requestOrThrow, requestText, sendJSON } from '../lib/api.js';
import { h, setText, updateChildren } from '../lib/dom.js';
import { downloadFile } from '../lib/download.js';
import { formatCount, formatInteger, formatTimestamp } from '../lib/format.js';
import { buildJobPath, formatReason } from '../lib/jobs.js';
import { canCall } from '../lib/permissions.js';
import { parseHash } from '../lib/route.js';
import { createActionBar, setVisible } from '../components/actionbar.js';
import { createIcon } from '../components/icon.js';
import { canRetry, confirmCancel, confirmResume, confirmRetry, throwReworded } from '../components/jobactions.js';
import { createJobResults, formatCause } from '../components/jobresults.js';
import {
  buildJobURL,
  createJobBadge,
  createJobLink,
  createProgress,
  createScheduleLink,
  describeJobSpec,
  formatStagePause,
  getJobTitle,
} from '../components/jobstate.js';
import { createLiveView } from '../components/liveview.js';
import {
  createBackLink,
  createBadge,
  createCard,
  createDescriptionList,
  createHeading,
  createNotice,
} from '../components/widgets.js';

/** @typedef {import('../lib/jobtypes.js').Job} Job */

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createJobPage(pageContext) {
  const { session, signal, query } = pageContext;
  const id = query.get('id') || '-';
  const controls = createJobControls(pageContext, id, () => view.refresh());
  const summary = h('span', { class: 'about' });
  const heading = createHeading('Job', summary, ...controls.buttons);
  const notices = h('div', { class: 'stack', role: 'status' });
  const stages = h('ul', { class: 'job-stages' });
  const causes = h('ul', { class: 'job-causes' });
  const causesCard = createCard('Failed and skipped, by cause', false, causes);
  const details = h('div', { class: 'body' });
  const results = createJobResults(pageContext, id);
  /** @type {ReturnType<typeof describeJobSpec> | undefined} A job's own fields never change. */
  let specEntries;
  let previousPhase = '';

  /** @param {string} json */
  function render(json) {
    /** @type {Job} */
    const job = JSON.parse(json);
    const title = /** @type {HTMLElement} */ (heading.querySelector('h1'));
    setText(title, getJobTitle(job));
    document.title = `${title.textContent} · Twoway`;
    updateChildren(summary, createJobBadge(job), h('span', {}, formatCount(job.counts.total, 'device')));
    controls.update(job, canCall(session.key));
    updateChildren(notices, ...createJobNotices(job));
    updateChildren(stages, ...createStageItems(job));
    updateChildren(causes, ...(job.causes ?? []).map((cause) => createCauseItem(id, cause)));
    causesCard.hidden = !job.causes;

    const phase = [job.state, job.stage, job.endedAt, job.retriedBy].join();
    if (phase === previousPhase) return;
    if (previousPhase) results.refresh();
    previousPhase = phase;
    const labels = job.retryOf ? undefined : job.labels; // a retry has only some of their devices
    specEntries ??= describeJobSpec({ ...job, labels, deadline: undefined }, json);
    details.replaceChildren(createDescriptionList([...specEntries, ...describeJobOrigin(job)]));
  }

  causes.addEventListener('click', (event) => {
    const link = /** @type {Element} */ (event.target).closest('a');
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const { query: cause } = parseHash(link.hash);
    results.showCause({ state: cause.get('state') ?? '', code: cause.get('code') ?? '' });
  });
  const view = createLiveView(
    {
      signal,
      interval: 1000,
      load: (loadSignal) => requestText(buildJobPath(id), { signal: loadSignal }),
      render,
      notFoundText: 'No job has this id, or this key cannot see it. Ended jobs are deleted after a while.',
    },
    controls.notice,
    notices,
    h(
      'div',
      { class: 'columns job-columns' },
      h('div', { class: 'stack' }, createCard('Progress', false, stages), causesCard),
      createCard('Details', false, details),
    ),
    results.element,
  );
  return h('div', { class: 'page' }, createBackLink('Jobs', '#/jobs'), heading, view.element);
}

/**
 * @param {import('../lib/types.js').PageContext} pageContext
 * @param {string} id
 * @param {() => void} refresh
 */
function createJobControls({ signal }, id, refresh) {
  /** @type {Job} Set before any button is visible. */
  let job;
  const { notice, createAction } = createActionBar(refresh);
  const report = createAction('CSV report', 'The report could not be downloaded', async () => {
    const response = await requestOrThrow(`${buildJobPath(id)}/results?format=csv`, {});
    downloadFile(`job-${id}.csv`, await response.blob());
  });
  const cancel = createAction('Cancel', 'The job was not cancelled', () => confirmCancel(job));
  const pause = createAction('Pause', 'The job was not paused', () =>
    sendJSON('POST', `${buildJobPath(id)}/pause`).catch(throwReworded),
  );
  const resume = createAction('Resume', 'The job was not resumed', () => confirmResume(job));
  const retry = createAction('Retry', 'The job cannot be retried', async () => {
    const retryId = await confirmRetry(job, signal);
    if (retryId && !signal.aborted) location.hash = buildJobURL(retryId);
  });
  const buttons = [report, cancel, pause, resume, retry];
  for (const button of buttons) button.hidden = true;
  report.prepend(createIcon('download'));
  resume.classList.add('primary');
  return {
    buttons,
    notice,
    /**
     * @param {Job} current
     * @param {boolean} canControl
     */
    update(current, canControl) {
      job = current;
      const isActive = job.state === 'running' || job.state === 'scheduled';
      setVisible(report, true);
      setVisible(cancel, canControl && (isActive || job.state === 'paused'));
      setVisible(pause, canControl && isActive);
      setVisible(resume, canControl && job.state === 'paused');
      setVisible(retry, canControl && canRetry(job));
      setText(retry, job.retriedBy ? 'Retry the rest' : 'Retry');
    },
  };
}

/** @param {Job} job */
function createJobNotices({ state, reason, counts, endedAt, notBefore, deadlineAt, retriedBy, inDoubtRetriedBy }) {
  const isPaused = state === 'paused';
  const tone = state === 'failed' ? 'bad' : isPaused ? 'warn' : 'plain';
  const runningText = counts.running > 0 && `Still running: ${formatCount(counts.running, 'command')}.`;
  const deadlineText = isPaused && `Its deadline still applies: ${formatTimestamp(deadlineAt)}.`;
  return [
    state === 'scheduled' && notBefore ? createNotice('plain', `Starts at ${formatTimestamp(notBefore)}`) : undefined,
    reason ? createNotice(tone, formatReason(reason), !endedAt && runningText, deadlineText) : undefined,
    retriedBy
      ? createNotice('plain', 'This job has been retried', createJobLink(retriedBy, 'Open the retry'))
      : undefined,
    inDoubtRetriedBy && inDoubtRetriedBy !== retriedBy
      ? createNotice('plain', 'The rest has been retried too', createJobLink(inDoubtRetriedBy, 'Open that retry'))
      : undefined,
  ];
}

/** @param {Job} job */
function createStageItems(job) {
  const stageCounts = job.stageCounts ?? [];
  const hasStages = stageCounts.length > 1;
  const items = stageCounts.map((counts, index) => {
    const pause = index < stageCounts.length - 1 && h('small', {}, formatStagePause(job.stages?.[index]));
    const status = describeStage(job, index + 1);
    return h(
      'li',
      {},
      h(
        'header',
        {},
        h('strong', {}, hasStages ? `Stage ${index + 1}` : 'All devices'),
        pause,
        status && h('span', { class: 'stage-status' }, status),
      ),
      createProgress(counts),
    );
  });
  const total = hasStages && h('li', {}, h('header', {}, h('strong', {}, 'All devices')), createProgress(job.counts));
  return [total, ...items];
}

/**
 * @param {Job} job
 * @param {number} stage
 */
function describeStage({ state, stage: currentStage, nextStageAt, resumeStage, counts }, stage) {
  if (state === 'paused') return stage === resumeStage ? 'Waits to be resumed' : '';
  if (state !== 'running') return '';
  if (nextStageAt) return stage === currentStage + 1 ? `Starts at ${formatTimestamp(nextStageAt)}` : '';
  if (stage !== currentStage) return '';
  return counts.running > 0 ? 'In progress' : 'Waits for devices or a limit';
}

/**
 * @param {string} id
 * @param {import('../lib/jobtypes.js').Cause} cause
 */
function createCauseItem(id, cause) {
  const { state, code, count, inDoubt } = cause;
  return h(
    'li',
    {},
    h('strong', {}, formatInteger(count)),
    h('a', { href: buildURL('#/job', { id, state, code }) }, formatCause(cause)),
    inDoubt && createBadge('warn', 'May have run'),
    !inDoubt && (state === 'skipped' ? createBadge('plain', 'Skipped') : createBadge('bad', 'Failed')),
  );
}

/**
 * @param {Job} job
 * @returns {ReturnType<typeof describeJobSpec>}
 */
const describeJobOrigin = (job) => [
  ['Created', formatTimestamp(job.createdAt)],
  ['Deadline', formatTimestamp(job.deadlineAt)],
  ['Ended', job.endedAt && formatTimestamp(job.endedAt)],
  ['Key', job.key],
  ['User', job.subject],
  ['Schedule', job.schedule && createScheduleLink(job.schedule)],
  ['Retry of', job.retryOf && createJobLink(job.retryOf, 'The earlier job')],
  ['Id', h('code', {}, job.id)],
];
