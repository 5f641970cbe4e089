// The dialogs that resume, cancel and retry a job.

import { buildURL, requestJSON, sendJSON } from '../lib/api.js';
import { h, setChildren } from '../lib/dom.js';
import { formatCount } from '../lib/format.js';
import { buildJobPath, formatReason, requestDryRun } from '../lib/jobs.js';
import { confirmAction, showFormDialog } from './dialog.js';
import { FieldError } from './form.js';
import { createPlanPreview } from './jobplan.js';
import { createCheckbox, createNotice } from './widgets.js';

/** @typedef {import('../lib/jobtypes.js').Job} Job */
/** @typedef {import('../lib/jobtypes.js').JobPlan} JobPlan */

/**
 * @param {Job} job
 * @returns {Promise<Job>}
 */
const fetchJob = ({ id }) => requestJSON(buildJobPath(id), {});

/**
 * @param {unknown} error
 * @returns {never}
 */
export function throwReworded(error) {
  if (error instanceof Error) error.message = formatReason(error.message);
  throw error;
}

/**
 * Returns the index after the last stage that runs without another resume.
 * @param {Job} job
 * @param {number} stage
 */
function findResumeEnd({ stages = [], stageSizes }, stage) {
  const manualIndex = stages.findIndex(({ pause }, index) => index >= stage - 1 && pause === 'manual');
  return manualIndex < 0 ? stageSizes.length : Math.min(manualIndex + 1, stageSizes.length);
}

/** @param {Job} job */
export function confirmResume(job) {
  const stage = job.resumeStage ?? job.stage;
  const endStage = findResumeEnd(job, stage);
  const count = (job.stageCounts ?? []).slice(0, endStage).reduce((sum, { pending }) => sum + pending, 0);
  const isLast = endStage === job.stageSizes.length;
  return confirmAction({
    title: stage > job.stage ? `Start stage ${stage}?` : 'Resume the job?',
    content: [
      `The command goes to ${formatCount(count, 'more device')}` +
        (isLast ? '.' : `, and the job then waits again after stage ${endStage}.`),
      job.counts.failed > 0 && createNotice('warn', `It has failed on ${formatCount(job.counts.failed, 'device')}`),
    ],
    submitLabel: `Resume for ${formatCount(count, 'device')}`,
    isDestructive: false,
    // With stage, a repeated request cannot pass the next manual pause.
    submit: () =>
      sendJSON('POST', buildURL(`${buildJobPath(job.id)}/resume`, { stage: String(stage) })).catch(throwReworded),
    async recover() {
      const current = await fetchJob(job);
      return current.resumeStage === stage ? undefined : current;
    },
  });
}

/** @param {Job} job */
export function confirmCancel({ id, state, counts }) {
  const pendingCount = formatCount(counts.pending, 'device');
  return confirmAction({
    title: 'Cancel the job?',
    content: [
      state === 'running'
        ? `Up to ${pendingCount} will be skipped. The job goes on until you confirm.`
        : `${pendingCount} will be skipped.`,
      'Commands that were sent run to their end, and nothing is undone.',
    ],
    submitLabel: 'Cancel the job',
    cancelLabel: 'Keep the job',
    submit: () => sendJSON('POST', `${buildJobPath(id)}/cancel`).catch(throwReworded),
  });
}

/** @param {Job} job */
const countInDoubt = ({ causes = [] }) => causes.reduce((sum, { inDoubt, count }) => sum + (inDoubt ? count : 0), 0);

/**
 * Reports whether the job has ended with failed or skipped devices that no retry has.
 * @param {Job} job
 */
export function canRetry(job) {
  if (job.retriedBy) return !job.inDoubtRetriedBy && countInDoubt(job) > 0;
  return Boolean(job.endedAt) && job.state !== 'succeeded';
}

/**
 * Rejects if the preview fails.
 * @param {Job} job
 * @param {AbortSignal} signal
 * @returns {Promise<string | undefined>} The id of the new job, unless the dialog was cancelled.
 */
export async function confirmRetry(job, signal) {
  const path = `${buildJobPath(job.id)}/retry`;
  const inDoubtCount = countInDoubt(job);
  /** @type {(includeInDoubt: boolean) => Promise<JobPlan | undefined>} */
  const fetchPlan = (includeInDoubt) =>
    requestDryRun('POST', path, '{}', { includeInDoubt: String(includeInDoubt) }).catch((error) =>
      error.message.startsWith('the job has no skipped or failed device') ? undefined : throwReworded(error),
    );
  const [safePlan, fullPlan] = await Promise.all([
    job.retriedBy ? undefined : fetchPlan(false),
    inDoubtCount > 0 ? fetchPlan(true) : undefined,
  ]);
  if (signal.aborted) return undefined;
  if (!safePlan && !fullPlan) throw new Error('None of its failed or skipped devices is available to this key now.');

  const includeInDoubt = h('input', { type: 'checkbox', name: 'includeInDoubt' });
  const preview = h('div');
  const getPlan = () => (includeInDoubt.checked ? fullPlan : safePlan);
  function showPlan() {
    const plan = getPlan();
    setChildren(preview, plan ? createPlanPreview(plan) : h('p', {}, 'No other device is left to retry.'));
  }
  includeInDoubt.addEventListener('input', showPlan);
  showPlan();
  return showFormDialog({
    title: 'Retry the job?',
    content: [
      'A new job sends the same command to the failed and skipped devices.',
      job.retriedBy && 'The devices of the earlier retry are left out.',
      fullPlan &&
        createNotice(
          'warn',
          `The command may have run on ${formatCount(inDoubtCount, 'device')}`,
          'No reply came, so a retry could run it twice. Such devices are left out unless you include them.',
        ),
      fullPlan && createCheckbox('Include the devices on which it may have run', includeInDoubt),
      preview,
    ],
    submitLabel: 'Start the retry',
    isDestructive: false,
    async submit() {
      if (!getPlan()) throw new FieldError('includeInDoubt', 'Without them, there is no device to retry.');
      // The key depends only on what this page shows, so a reload or a second tab creates no second job.
      const headers = { 'Idempotency-Key': `console-retry-${job.id}-${job.retriedBy ?? 'first'}` };
      if ((await fetchJob(job)).retriedBy !== job.retriedBy) {
        throw new Error('The job has been retried meanwhile. Close this dialog to see that retry.');
      }
      const url = buildURL(path, { includeInDoubt: String(includeInDoubt.checked) });
      /** @type {Job} */
      const retry = await sendJSON('POST', url, {}, { headers }).catch(throwReworded);
      return retry.id;
    },
    async recover() {
      const current = await fetchJob(job);
      return job.retriedBy ? current.inDoubtRetriedBy : current.retriedBy;
    },
  });
}
