// The form for a job, and its preview.

import { RequestError } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { formatCount, formatInteger } from '../lib/format.js';
import { guardPage } from '../lib/guard.js';
import { getOpenCreation, startCreation } from '../lib/jobcreation.js';
import { encodeMembers, requestDryRun } from '../lib/jobs.js';
import { canCall } from '../lib/permissions.js';
import { showFormDialog } from '../components/dialog.js';
import { FieldError, createForm } from '../components/form.js';
import { createFieldCard, createJobFields, readText, throwJobFieldError } from '../components/jobfields.js';
import { createPlanPreview } from '../components/jobplan.js';
import { describeJobSpec } from '../components/jobstate.js';
import { createOpenCreationNotice, guardCreation, showCreatedJob } from '../components/opencreation.js';
import {
  createBackLink,
  createDescriptionList,
  createField,
  createHeading,
  createNotice,
} from '../components/widgets.js';

/** @typedef {import('../lib/jobtypes.js').JobPlan} JobPlan */

/** @param {import('../lib/types.js').PageContext} pageContext */
export function createNewJobPage(pageContext) {
  const { session, signal, query } = pageContext;
  const page = h(
    'div',
    { class: 'page narrow' },
    createBackLink('Jobs', '#/jobs'),
    createHeading('New job', 'One command for many devices. Nothing is sent until you confirm the preview.'),
  );
  if (!canCall(session.key)) {
    page.append(createNotice('plain', 'This key cannot create jobs'));
    return page;
  }
  const name = h('input', { name: 'name', autocomplete: 'off', placeholder: 'optional' });
  const notBefore = h('input', { type: 'datetime-local', name: 'notBefore' });
  const fields = createJobFields(pageContext, { labelText: query.get('label') ?? '', devices: query.getAll('device') });
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  let isEdited = false;

  async function planJob() {
    const startTime = notBefore.value ? new Date(notBefore.value) : undefined;
    if (startTime && startTime < new Date()) throw new FieldError('notBefore', 'This time has passed.');
    const members = [...fields.readMembers(), ...encodeMembers({ name: readText(name), notBefore: startTime })];
    /** @type {JobPlan} */
    const plan = await requestDryRun('POST', 'jobs', `{${members}}`).catch(throwJobFieldError);
    // The job cannot reach more devices than were confirmed.
    return { plan, body: `{${[...members, `"maxDevices":${plan.counts.total}`]}}` };
  }

  const form = createForm({
    content: [
      ...fields.cards,
      createFieldCard(
        'Name and start',
        h(
          'div',
          { class: 'fields' },
          createField('Name', name),
          createField('Start', notBefore, `In ${timeZone}. Leave it empty to start at once.`),
        ),
      ),
    ],
    submitLabel: 'Preview',
    submit: planJob,
    async onSuccess({ plan, body }) {
      if (signal.aborted) return;
      const outcome = await confirmJob(plan, body);
      if (!outcome?.job) return showOpenCreation()?.focus();
      isEdited = false;
      showCreatedJob(signal, outcome.job.id);
    },
  });

  /** Replaces the form, so that the same job cannot be started anew. */
  function showOpenCreation() {
    page.querySelector('.open-creation')?.remove();
    const notice = createOpenCreationNotice(signal, () => {
      form.element.hidden = false;
    });
    if (!notice) return undefined;
    isEdited = false;
    form.element.hidden = true;
    page.append(notice.element);
    return notice.retryButton;
  }

  form.element.addEventListener('input', () => {
    isEdited = true;
  });
  guardPage(signal, () => (isEdited ? 'The job has not been started.' : ''));
  guardCreation(session);
  page.append(form.element);
  showOpenCreation();
  return page;
}

/**
 * Resolves with undefined if the dialog is cancelled, and without a job if the outcome is unknown.
 * @param {JobPlan} plan
 * @param {string} body
 */
function confirmJob(plan, body) {
  const deviceCount = formatCount(plan.counts.total, 'device');
  return showFormDialog({
    title: `Send this command to ${deviceCount}?`,
    content: [createDescriptionList(describeJobSpec(plan, body)), createPlanPreview(plan)],
    submitLabel: `Start the job for ${deviceCount}`,
    cancelLabel: 'Back',
    isGuarded: false, // guardCreation covers the request
    async submit() {
      if (getOpenCreation()) return {};
      try {
        return { job: await startCreation(body) };
      } catch (error) {
        if (!(error instanceof RequestError && error.message.startsWith('maxDevices'))) throw error;
        const count = formatInteger(plan.counts.total);
        throw new Error(`More than ${count} devices match now, so no job was created. Go back and preview it again.`);
      }
    },
  });
}
