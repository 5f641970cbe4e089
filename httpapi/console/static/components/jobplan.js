// The preview of a job: its stages, and the devices of each.

import { h } from '../lib/dom.js';
import { createCSVBlob, downloadFile } from '../lib/download.js';
import { formatCount, formatInteger } from '../lib/format.js';
import { formatDeviceSample, formatStagePause } from './jobstate.js';
import { createButton } from './widgets.js';

/** @typedef {import('../lib/jobtypes.js').JobPlan} JobPlan */

/** @param {JobPlan} plan */
export function createPlanPreview(plan) {
  const { counts, stageSizes, targets } = plan;
  const offlineCount = counts.total - plan.online;
  let firstIndex = 0;
  const stages = stageSizes.map((size, index) => {
    const ids = targets.slice(firstIndex, firstIndex + size).map(({ device }) => device);
    firstIndex += size;
    const pause = index < stageSizes.length - 1 ? `, ${formatStagePause(plan.stages?.[index])}` : '';
    return h(
      'li',
      {},
      h('p', {}, stageSizes.length > 1 && h('strong', {}, `Stage ${index + 1}: `), formatCount(size, 'device') + pause),
      h('small', { class: 'id' }, formatDeviceSample(ids, size)),
    );
  });
  const isComplete = targets.length === counts.total;
  const downloadLabel = isComplete ? 'Download the list' : `Download the first ${formatInteger(targets.length)}`;
  return h(
    'div',
    { class: 'job-plan' },
    h(
      'header',
      {},
      h('h3', {}, `${formatCount(counts.total, 'device')}, ${formatInteger(plan.online)} online now`),
      createButton(downloadLabel, () => downloadTargets(plan), { class: 'button small' }),
    ),
    h('ul', {}, ...stages),
    offlineCount > 0 &&
      h(
        'small',
        {},
        'Online devices go first, so the stages change if devices connect or disconnect. ',
        'The job waits for an offline device until its deadline, and then skips it.',
      ),
  );
}

/** @param {JobPlan} plan */
function downloadTargets({ targets }) {
  const rows = targets.map(({ device, stage, online }) => [device, String(stage), String(online)]);
  downloadFile('job-preview.csv', createCSVBlob([['device', 'stage', 'online'], ...rows]));
}
