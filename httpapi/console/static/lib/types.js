// The types of the API's responses, as far as the console reads them, and of the state that pages share.

/**
 * @typedef {object} Key
 * @property {string} name
 * @property {'admin' | 'caller' | 'viewer' | 'provisioner'} role
 * @property {string[]} [devices]
 * @property {Record<string, string>} [labels]
 * @property {string[]} [methods]
 * @property {number} [rate]
 * @property {number} [maxInFlight]
 * @property {string} [expiresAt]
 * @property {string} [graceEndsAt]
 * @property {boolean} [sas]
 * @property {{subject: string, name?: string}} [user] Only after a sign-in through the identity provider.
 */

/** @typedef {'not_sent' | 'sent' | 'acknowledged'} Delivery */

/** @typedef {{code: string, detail: string, delivery?: Delivery}} Problem */

/** @typedef {'never_connected' | 'disconnected' | 'not_subscribed' | 'unavailable'} OfflineReason */

/**
 * @typedef {object} Device
 * @property {string} id
 * @property {string} [name]
 * @property {string} profile
 * @property {string} [topic]
 * @property {string} [via]
 * @property {Record<string, string>} labels
 * @property {number} [maxInFlight]
 * @property {boolean} [disabled]
 * @property {string} [lastSeenAt]
 * @property {boolean} online
 * @property {OfflineReason} [problem] Only if it is not online.
 */

/** @typedef {{devices: Device[], next: string | null}} DeviceList */

/** @typedef {{at: string, topic: string, reason: string, count: number}} DiagnosticEvent */

/**
 * @typedef {object} Diagnosis
 * @property {string} [detail]
 * @property {string} [presence]
 * @property {string} [connectedSince]
 * @property {string} [address]
 * @property {string} [protocol]
 * @property {{at: string, reason: string}} [lastDisconnect]
 * @property {{filter: string, qos: number}[]} subscriptions
 * @property {DiagnosticEvent[]} refusedSubscriptions
 * @property {DiagnosticEvent[]} refusedPublishes
 * @property {DiagnosticEvent[]} unmatchedReplies
 * @property {DiagnosticEvent[]} unsupported
 * @property {number} inFlight
 * @property {number} waiting
 */

/**
 * @typedef {object} Call
 * @property {string} transactionId
 * @property {string} device
 * @property {string} method
 * @property {'queued' | 'running' | 'succeeded' | 'failed' | 'cancelled'} state
 * @property {Delivery} delivery
 * @property {string} key
 * @property {string} [subject]
 * @property {string} createdAt
 * @property {string} [notBefore]
 * @property {string} [endedAt]
 * @property {string} [code]
 * @property {string} [detail]
 * @property {'inbound'} [direction]
 * @property {boolean} [oneway]
 * @property {boolean} [persistent]
 * @property {boolean} [late]
 * @property {boolean} [bestEffort]
 * @property {string} [sentAt]
 * @property {string} [progressAt]
 * @property {string} [job]
 * @property {string} [traceId]
 * @property {string} [expiresAt] Like the rest, only of a persistent command.
 * @property {number} [attempts]
 * @property {number} [retries]
 * @property {string} [replaceKey]
 * @property {string} [replacedBy]
 */

/**
 * @typedef {object} Packet
 * @property {string} at
 * @property {'in' | 'out'} direction
 * @property {string} type
 * @property {string} [topic]
 * @property {number} [size]
 * @property {string} [payload]
 * @property {string} [payloadBase64]
 */

/** @typedef {{calls: number, failed: number, latency: {bounds: number[], counts: number[]}}} Totals */

/**
 * @typedef {object} Status
 * @property {number} inFlight
 * @property {number} waiting
 * @property {number} devicesOnline
 * @property {string} node
 * @property {number} [queued]
 * @property {number} keepKeyedSeconds
 * @property {Totals} [totals]
 * @property {{node: string}[]} [nodes]
 */

/** @typedef {'device' | 'deviceQueue' | 'deviceRate' | 'global' | 'oneway' | 'globalQueue' | 'bytes'} LimitName */

/** @typedef {Record<LimitName, number> & {overrides: string[]}} Limits */

/**
 * The state between sign-in and sign-out.
 * @typedef {object} Session
 * @property {Key} key
 * @property {AbortSignal} signal
 * @property {import('./monitor.js').Monitor} monitor
 * @property {import('./attempts.js').AttemptStore} attempts
 * @property {import('./upload.js').Upload} [upload]
 */

/**
 * The state of one page view.
 * @typedef {{session: Session, signal: AbortSignal, query: URLSearchParams}} PageContext
 */

export {};
