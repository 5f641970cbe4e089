// The sections of the navigation, and the page for each path.

import { createCallPage } from './pages/call.js';
import { createCallsPage } from './pages/calls.js';
import { createDevicePage } from './pages/device.js';
import { createDevicesPage } from './pages/devices.js';
import { createEditSchedulePage } from './pages/editschedule.js';
import { createHandlersPage, createWebhooksPage } from './pages/endpoints.js';
import { createImportPage } from './pages/import.js';
import { createJobPage } from './pages/job.js';
import { createJobsPage } from './pages/jobs.js';
import { createKeysPage } from './pages/keys.js';
import { createLimitsPage } from './pages/limits.js';
import { createNewJobPage } from './pages/newjob.js';
import { createOverviewPage } from './pages/overview.js';
import { createSchedulePage } from './pages/schedule.js';
import { createSchedulesPage } from './pages/schedules.js';

/** @typedef {{name: import('./components/icon.js').IconName, title: string, isAdminOnly?: boolean}} Section */

/** @type {Section[]} */
export const sections = [
  { name: 'overview', title: 'Overview' },
  { name: 'devices', title: 'Devices' },
  { name: 'calls', title: 'Calls' },
  { name: 'jobs', title: 'Jobs' },
  { name: 'schedules', title: 'Schedules' },
  { name: 'limits', title: 'Limits' },
  { name: 'keys', title: 'Keys', isAdminOnly: true },
  { name: 'webhooks', title: 'Webhooks', isAdminOnly: true },
  { name: 'handlers', title: 'Handlers', isAdminOnly: true },
];

/** @typedef {{section: string, createPage: (context: import('./lib/types.js').PageContext) => HTMLElement}} Route */

/** @type {Map<string, Route>} */
export const routes = new Map([
  ['#/devices', { section: 'devices', createPage: createDevicesPage }],
  ['#/device', { section: 'devices', createPage: createDevicePage }],
  ['#/import', { section: 'devices', createPage: createImportPage }],
  ['#/calls', { section: 'calls', createPage: createCallsPage }],
  ['#/call', { section: 'calls', createPage: createCallPage }],
  ['#/jobs', { section: 'jobs', createPage: createJobsPage }],
  ['#/job', { section: 'jobs', createPage: createJobPage }],
  ['#/new-job', { section: 'jobs', createPage: createNewJobPage }],
  ['#/schedules', { section: 'schedules', createPage: createSchedulesPage }],
  ['#/schedule', { section: 'schedules', createPage: createSchedulePage }],
  ['#/edit-schedule', { section: 'schedules', createPage: createEditSchedulePage }],
  ['#/limits', { section: 'limits', createPage: createLimitsPage }],
  ['#/keys', { section: 'keys', createPage: createKeysPage }],
  ['#/webhooks', { section: 'webhooks', createPage: createWebhooksPage }],
  ['#/handlers', { section: 'handlers', createPage: createHandlersPage }],
]);

/**
 * @param {string} path
 * @returns {Route}
 */
export const findRoute = (path) => routes.get(path) ?? { section: 'overview', createPage: createOverviewPage };
