// Says whether a command would reach a device now, and if not, what to check.

import { formatCount, formatInteger, formatSentence, formatTimestamp } from '../lib/format.js';
import { problemBadges } from './device.js';
import { createNotice } from './widgets.js';

/** @typedef {import('../lib/devices.js').DeviceReport} DeviceReport */
/** @typedef {{inFlight: number, limit: number}} GatewayLoad */

/** The part of the global limit that one of several keys may use. */
const keyShare = 0.9;

/** Matches the reasons for a disconnect that neither side has chosen. */
const lostConnectionReason = /without a DISCONNECT|sent no packet|connection failed/;

const subscriptionAdvice = 'correct its firmware, or its profile or topic here.';

/**
 * @param {DeviceReport} report
 * @param {GatewayLoad} gatewayLoad
 */
export function createStatusNotice(report, gatewayLoad) {
  if (report.problem) {
    if (report.disabled) return createNotice('plain', 'Disabled', 'It cannot log in until an admin enables it.');
    const [title, advice] = describeProblem(report);
    return createNotice(problemBadges[report.problem][0], title, formatDetail(report.detail ?? ''), advice);
  }
  const isAssumed = report.presence === 'unknown';
  const assumption = isAssumed && 'The broker has said nothing of its presence. A command times out if nobody listens.';
  const delay = describeDelay(report, gatewayLoad);
  if (delay) return createNotice('warn', 'Busy', delay, assumption);
  if (isAssumed) return createNotice('plain', 'Assumed to be reachable', assumption);
  return createNotice('good', 'Reachable', 'It is online, and has a free permit for a command.');
}

/**
 * @param {DeviceReport} report
 * @param {GatewayLoad} gatewayLoad
 */
function describeDelay({ inFlight, limit, waiting }, gatewayLoad) {
  if (waiting > 0) return `A new command would queue behind ${formatInteger(waiting)} more.`;
  if (limit && inFlight >= limit) {
    return `All of its permits are in use, by ${formatCount(inFlight, 'command')}. A new one would wait.`;
  }
  if (gatewayLoad.inFlight < keyShare * gatewayLoad.limit) return '';
  const load = `${formatCount(gatewayLoad.inFlight, 'command')} in flight`;
  return `The gateway has ${load}, and a limit of ${formatInteger(gatewayLoad.limit)}. A new one may wait.`;
}

/**
 * @param {DeviceReport} report
 * @returns {[title: string, advice: string]}
 */
function describeProblem({ problem, detail, refusedSubscriptions, lastDisconnect }) {
  if (problem === 'not_subscribed') {
    const advice = `Compare what it asked for with what it needs, and ${subscriptionAdvice}`;
    return ['Connected, but not listening for commands', advice];
  }
  if (problem === 'never_connected') return ['It has not connected', 'Its history shows any failed logins.'];
  if (problem === 'unavailable') {
    if (detail?.includes('shutting down')) return ['Not reachable during the shutdown', 'The device may be well.'];
    const advice = 'The device may be well: the fault is with the broker or the gateway, whose log has details.';
    return ['The gateway cannot tell how it is', advice];
  }
  if (refusedSubscriptions.length > 0) {
    const advice = `Some firmware then disconnects. Check the refused filter below, and ${subscriptionAdvice}`;
    return ['A subscription was refused, and it has disconnected', advice];
  }
  const advice = lostConnectionReason.test(lastDisconnect?.reason ?? '') ? 'Check its power and its network. ' : '';
  return ['It was connected, and has gone', `${advice}A persistent command waits until it is back.`];
}

/**
 * Removes the advice for a program, and shows the time as the rest of the page does.
 * @param {string} detail
 */
const formatDetail = (detail) =>
  formatSentence(
    detail
      .replace(/; (?:retry|try again) [^"]*$/, '')
      .replace(/(?<= at )\d{4}-\d\d-\d\dT[\d:]{8}(?:Z|[+-][\d:]{5})(?=:)/, formatTimestamp),
  );
