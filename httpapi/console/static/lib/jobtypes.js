// The types of the API's jobs and schedules, as far as the console reads them.

/** @typedef {'pending' | 'running' | 'succeeded' | 'failed' | 'skipped'} TargetState */
/** @typedef {Record<TargetState | 'total', number>} Counts */
/** @typedef {{count?: number, percent?: number, pause?: string}} Stage */
/** @typedef {{state: TargetState, code: string, inDoubt: boolean, count: number}} Cause */

/**
 * JSON params are not here. They are read as text, which keeps every digit.
 * @typedef {object} JobSpec
 * @property {string} [name]
 * @property {Record<string, string>} [labels]
 * @property {string[]} [devices]
 * @property {number} [maxDevices]
 * @property {string} method
 * @property {string} [paramsBase64]
 * @property {boolean} [oneway]
 * @property {string} [timeout]
 * @property {string} [notBefore]
 * @property {string} [deadline]
 * @property {Stage[]} [stages]
 * @property {number} [maxFailures]
 * @property {number} [maxFailurePercent]
 * @property {number} [concurrency]
 * @property {number} [rate]
 */

/**
 * @typedef {object} JobStatus
 * @property {string} id
 * @property {'scheduled' | 'running' | 'paused' | 'succeeded' | 'failed' | 'cancelled'} state
 * @property {string} [reason]
 * @property {Counts} counts
 * @property {number} stage
 * @property {number[]} stageSizes
 * @property {Counts[]} [stageCounts] Not in a list.
 * @property {Cause[]} [causes] Not in a list.
 * @property {string} [nextStageAt]
 * @property {number} [resumeStage]
 * @property {string} key
 * @property {string} [subject]
 * @property {string} [schedule]
 * @property {string} [retryOf]
 * @property {string} [retriedBy]
 * @property {string} [inDoubtRetriedBy]
 * @property {string} createdAt
 * @property {string} deadlineAt
 * @property {string} [endedAt]
 */

/** @typedef {JobSpec & JobStatus} Job */
/** @typedef {{device: string, stage: number, online: boolean}} PlannedTarget */
/** @typedef {JobSpec & {counts: Counts, stageSizes: number[], online: number, targets: PlannedTarget[]}} JobPlan */

/**
 * @typedef {object} JobResult
 * @property {string} device
 * @property {TargetState} state
 * @property {import('./types.js').Delivery} delivery
 * @property {string} [code]
 * @property {string} [detail]
 * @property {string} [transactionId]
 * @property {number} [stage]
 * @property {string} [endedAt]
 */

/**
 * @typedef {object} ScheduleRun
 * @property {string} scheduledAt
 * @property {'starting' | 'started' | 'skipped' | 'failed'} state
 * @property {string} [jobId]
 * @property {string} [reason]
 */

/**
 * @typedef {object} Schedule
 * @property {string} name
 * @property {string} cron
 * @property {string} timeZone
 * @property {string} startingDeadline
 * @property {boolean} paused
 * @property {string} [pauseReason]
 * @property {string[]} nextRuns
 * @property {JobSpec} job
 * @property {string} key
 * @property {string} [subject]
 * @property {string} createdAt
 * @property {ScheduleRun[]} runs
 */

/** @typedef {Schedule & {plan: JobPlan}} SchedulePlan */

export {};
