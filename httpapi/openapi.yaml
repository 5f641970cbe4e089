# Served as /openapi.json. The end-to-end tests check their responses against it.
openapi: 3.1.0
info:
  title: Twoway
  version: "1"
  summary: Call an MQTT device like an HTTP endpoint.
  description: Request bodies are JSON whatever Content-Type says, except that of a call with the query parameter method. Outside /api and /twins, an unknown field or query parameter is a 400.
servers: [{url: /}]
security: [{key: []}]
tags:
  - {name: Calls}
  - {name: Jobs, description: "One command for many devices, in stages."}
  - {name: Schedules, description: Jobs at the occurrences of a cron expression.}
  - {name: Devices}
  - {name: Keys}
  - {name: Sign-in, description: "The authorization code flow with PKCE, as the console uses it."}
  - {name: Webhooks, description: Endpoints that receive events.}
  - {name: Handlers, description: Endpoints that receive calls from devices.}
  - {name: Operation}
  - {name: ThingsBoard, description: ThingsBoard's RPC routes with its JSON formats.}
  - {name: Azure, description: Azure IoT Hub's route for direct methods with its JSON formats.}

components:
  securitySchemes:
    key: {type: http, scheme: bearer, description: "An API key, or a JWT of the identity provider."}
    thingsBoard: {type: apiKey, in: header, name: X-Authorization, description: "`ApiKey KEY`, `Bearer KEY`, or `Bearer TOKEN` from a login."}
    sas: {type: apiKey, in: header, name: Authorization, description: "`SharedAccessSignature sr=…&sig=…&se=…&skn=NAME`, signed with the connection string of the API key NAME."}

  schemas:
    Code:
      type: string
      enum: [invalid_request, unauthorized, forbidden, unknown_device, not_found, device_offline, too_large, device_busy, gateway_busy,
        rate_limited, device_error, bad_reply, unavailable, timeout, idempotency_conflict, not_cancellable, cancelled, no_handler, handler_error,
        precondition_failed]
    Delivery:
      type: string
      enum: [not_sent, sent, acknowledged]
      description: "`not_sent`: the command did not and will not run. `sent`: it may have run. `acknowledged`: the device acknowledged it."
    State: {type: string, enum: [queued, running, succeeded, failed, cancelled]}
    DeviceProblem:
      type: string
      enum: [never_connected, disconnected, not_subscribed, unavailable]
      description: Why a command would not be sent now.
    Problem:
      description: An error, as RFC 9457 describes it.
      type: object
      additionalProperties: false
      required: [title, status, code, detail]
      properties:
        title: &text {type: string}
        status: &count {type: integer, minimum: 0}
        code: &code {$ref: "#/components/schemas/Code"}
        detail: {type: string, description: The cause and what to do next. The text may change.}
        transactionId: &uuid {type: string, format: uuid}
        delivery: &delivery {$ref: "#/components/schemas/Delivery"}
        limit: *count
        inFlight: *count
        waiting: *count
        <<: &reply
          reply: {description: The device's reply if it is JSON.}
          replyText: {type: string, description: The reply if it is other text.}
          replyBase64: {type: string, contentEncoding: base64, description: "The reply if it is not text, or if the profile has reply.binary."}
    Call:
      type: object
      additionalProperties: false
      required: [method]
      properties: &callFields
        method: {type: string, minLength: 1, maxLength: 1024, examples: [echo]}
        params: {description: Any JSON. The device gets it byte for byte.}
        paramsBase64: &paramsBase64 {type: string, contentEncoding: base64, description: "Binary params, instead of params, for a profile with request.binary."}
        timeout: {type: [number, string], examples: [30s], description: "Milliseconds (100 or more), or text. It covers waiting, sending and the reply: 10 s by default, or 24 h if persistent."}
        wait: {type: [number, string], description: How long the call may queue for permits. Half of timeout by default.}
        weight: {type: integer, minimum: 1, description: How many of the device's permits the call holds.}
        waitForDevice: {type: boolean, description: Wait for an offline device until timeout.}
        persistent: {type: boolean, description: Store the command and send it when the device can be reached.}
        retries: {type: integer, minimum: 0, description: How many times a persistent command is sent again after a reply timeout.}
        expirationTime: {type: number, description: "When a persistent command expires, in milliseconds since 1970."}
        additionalInfo: {description: "Stored with a persistent command, and not sent."}
        notBefore: {type: [string, "null"], format: date-time, description: "A persistent command is not sent earlier, and its timeout counts from then."}
        replaceKey: {type: [string, "null"], description: "Cancels the device's unsent persistent command that has this replaceKey and API key. 1 to 255 bytes."}
    Record:
      type: object
      additionalProperties: false
      required: [transactionId, device, method, state, delivery, key, createdAt]
      properties:
        transactionId: *uuid
        device: *text
        method: *text
        direction: {type: string, enum: [inbound], description: "Present for a call from the device to a handler. Its `key` is empty, and its `delivery` refers to the handler."}
        oneway: &flag {type: boolean}
        state: &state {$ref: "#/components/schemas/State"}
        delivery: *delivery
        code: *code
        detail: *text
        key: {type: string, description: The API key's name.}
        subject: &subject {type: string, description: "The identity provider's user, if a token was used in place of the API key."}
        createdAt: &time {type: string, format: date-time}
        sentAt: *time
        endedAt: *time
        bestEffort: {type: boolean, description: The reply was matched by its timing alone.}
        deviceStatus: {type: integer, description: "The status in the reply's topic, for a profile such as azure."}
        late: {type: boolean, description: The reply arrived after a timeout or the caller's disconnect.}
        persistent: *flag
        job: {type: string, description: The id of the job that made the call.}
        traceId: {type: string, pattern: "^[0-9a-f]{32}$", description: "The trace of the request's traceparent header, or the one that the gateway started."}
        notBefore: *time
        replaceKey: *text
        replacedBy: {type: string, format: uuid, description: The later command whose replaceKey cancelled this one.}
        expiresAt: *time
        retries: *count
        attempts: *count
        params: {description: Of a persistent command.}
        paramsBase64: *paramsBase64
        additionalInfo: {description: Of a persistent command.}
        progress: {description: "The latest progress message, if it is JSON."}
        progressText: {type: string, description: "That message, if it is other text."}
        progressBase64: {type: string, description: "That message, if it is binary."}
        progressAt: *time
        <<: *reply
    BatchCall:
      description: A call to one device, or to all that have some labels.
      type: object
      additionalProperties: false
      required: [method]
      properties:
        device: *text
        labels: {type: object, additionalProperties: {type: [string, number, boolean]}}
        oneway: *flag
        <<: *callFields
    BatchResult:
      type: object
      additionalProperties: false
      required: [index, device]
      properties:
        index: {type: integer, description: The index of the input object.}
        device: *text
        transactionId: *uuid
        status: {type: integer, description: The HTTP status code of the same call outside a batch.}
        skipped: *flag
        online: {type: boolean, description: In a dry run.}
        state: *state
        code: *code
        delivery: *delivery
        detail: *text
        replayed: *flag
        bestEffort: *flag
        <<: *reply
    BatchSummary:
      type: object
      additionalProperties: false
      required: [summary]
      properties:
        summary:
          type: object
          additionalProperties: false
          required: [total, succeeded, failed, skipped]
          properties: {total: *count, succeeded: *count, failed: *count, skipped: *count, dryRun: *flag}
    BatchLine:
      description: A line of a batch's response. Each call has one as it ends, and the summary is the last.
      anyOf: [{$ref: "#/components/schemas/BatchResult"}, {$ref: "#/components/schemas/BatchSummary"}]
    JobState: {type: string, enum: [scheduled, running, paused, succeeded, failed, cancelled], description: A job has succeeded only if its command has on every device.}
    TargetState: {type: string, enum: [pending, running, succeeded, failed, skipped]}
    JobStage:
      description: Takes either count or percent further devices, online ones first.
      type: object
      additionalProperties: false
      properties:
        count: {type: integer, minimum: 1}
        percent: {type: number, maximum: 100, description: "Of all the job's devices, rounded up. Over 0."}
        pause: {type: [number, string], examples: [10m], description: "The time until the next stage, or `manual` to wait for resume."}
    JobSpec:
      description: Either labels or devices is required.
      type: object
      additionalProperties: false
      required: [method]
      properties: &jobSpecFields
        name: {type: string, maxLength: 255}
        labels: {type: object, minProperties: 1, additionalProperties: {type: [string, number, boolean]}, description: The devices that have all of these.}
        devices: {type: array, minItems: 1, items: *text, description: "Device ids. A job does not repeat them: its results list them."}
        maxDevices: {type: integer, minimum: 1, description: A job that would have more devices is a 400.}
        method: {type: string, minLength: 1, maxLength: 1024, examples: [set]}
        params: {description: "Any JSON. The devices get it byte for byte. Omitted in a list, and for a viewer."}
        paramsBase64: *paramsBase64
        oneway: *flag
        timeout: {type: [number, string], examples: [30s], description: Of each command. 10 s by default.}
        notBefore: {type: string, format: date-time, description: The job is scheduled until then.}
        deadline: {type: [number, string], examples: [7d], description: "The remaining devices are skipped this long after the creation, or after notBefore. 24 h by default."}
        stages: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/JobStage"}, description: The remaining devices form a last stage.}
        maxFailures: {type: integer, minimum: 1, description: The job stops at this many failures.}
        maxFailurePercent: {type: number, maximum: 100, description: "The same, as a share of the devices of the stages so far. Over 0."}
        concurrency: {type: integer, minimum: 1, description: "Commands that run at once: 256, or the failure budget."}
        rate: {type: number, description: Starts per second. Over 0.}
    JobCounts:
      type: object
      additionalProperties: false
      required: [total, pending, running, succeeded, failed, skipped]
      properties: {total: *count, pending: *count, running: *count, succeeded: *count, failed: *count, skipped: *count}
    Job:
      type: object
      additionalProperties: false
      required: [id, state, stage, stageSizes, counts, method, key, createdAt, deadlineAt]
      properties:
        <<:
          - &jobStatusFields
            id: *uuid
            state: &jobState {$ref: "#/components/schemas/JobState"}
            reason: {type: string, description: "Why the job is paused, failed or cancelled."}
            stage: {type: integer, minimum: 1}
            counts: &jobCounts {$ref: "#/components/schemas/JobCounts"}
            key: {type: string, description: The API key's name.}
            subject: *subject
            schedule: {type: string, description: The name of the schedule that has created the job.}
            createdAt: *time
            endedAt: {type: string, format: date-time, description: "Set once the state is final and no command is running."}
          - *jobSpecFields
        stageSizes: &stageSizes {type: array, items: *count, description: "The number of devices of each stage, including the last."}
        nextStageAt: {type: string, format: date-time, description: The end of the current pause between two stages.}
        resumeStage: {type: integer, minimum: 1, description: The stage that a paused job would continue or start.}
        stageCounts: {type: array, items: *jobCounts, description: The counts of each stage. Omitted in a list.}
        causes:
          description: The failed and skipped devices in groups, the largest first. Omitted in a list, and if there are none.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [state, code, inDoubt, count]
            properties:
              state: {type: string, enum: [failed, skipped]}
              code: *code
              inDoubt: {type: boolean, description: The commands may have run without a reply.}
              count: *count
        retryOf: {type: string, format: uuid, description: The job whose devices this one repeats.}
        retriedBy: {type: string, format: uuid, description: The job's first retry.}
        inDoubtRetriedBy: {type: string, format: uuid, description: The retry that has the commands that may have run without a reply.}
        startedAt: *time
        deadlineAt: *time
    JobEvent:
      description: A job has changed its state or stage, or has ended.
      type: object
      additionalProperties: false
      required: [id, state, stage, counts, method, key, createdAt]
      properties:
        <<: *jobStatusFields
        at: *time
        name: *text
        method: *text
        deviceScope: {type: array, items: *text, description: "The device patterns of the job's API key, if it has any."}
        labelScope: {$ref: "#/components/schemas/LabelScope"}
    JobPlan:
      description: The result of a dry run.
      type: object
      additionalProperties: false
      required: [dryRun, stageSizes, counts, online, method, targets]
      properties:
        <<: *jobSpecFields
        dryRun: *flag
        stageSizes: *stageSizes
        counts: *jobCounts
        online: {type: integer, description: The number of devices that are reachable now.}
        targets:
          description: "The first 100,000 devices. Their stages hold if none connects or disconnects."
          type: array
          items: {type: object, additionalProperties: false, required: [device, stage, online], properties: {device: *text, stage: *count, online: *flag}}
    ScheduleSpec:
      type: object
      additionalProperties: false
      required: [name, cron, job]
      properties: &scheduleSpecFields
        name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"}
        cron: &cron {type: string, examples: ["0 3 * * *"], description: "Five fields as in crontab(5), a descriptor such as `@daily`, or `@every 90m`."}
        timeZone: &timeZone {type: string, examples: [Europe/Berlin], description: An IANA time zone. UTC by default.}
        startingDeadline: &startingDeadline {type: [number, string], examples: [1h], description: "How late a run may start, from 1 s to 7 d. 1 h by default."}
        paused: *flag
        job: &jobSpec {$ref: "#/components/schemas/JobSpec"}
    ScheduleChange:
      description: An omitted field keeps its value. job replaces the whole job.
      type: object
      additionalProperties: false
      minProperties: 1
      properties: {cron: *cron, timeZone: *timeZone, startingDeadline: *startingDeadline, paused: *flag, job: *jobSpec}
    Schedule:
      type: object
      additionalProperties: false
      required: [name, id, cron, timeZone, startingDeadline, paused, job, key, createdAt, nextRuns, runs]
      properties:
        <<: *scheduleSpecFields
        id: {type: string, format: uuid, description: A name that is used again gets a new id.}
        key: {type: string, description: The name of the API key under which its jobs run.}
        subject: *subject
        createdAt: *time
        pauseReason: {type: string, description: Present if the gateway has paused the schedule.}
        nextRunAt: {type: string, format: date-time, description: Omitted while the schedule is paused.}
        nextRuns: {type: array, items: *time, description: nextRunAt and the four occurrences after it.}
        plan: {$ref: "#/components/schemas/JobPlan"}
        runs: {type: array, items: {$ref: "#/components/schemas/ScheduleRun"}, description: "The latest occurrences, newest first."}
    ScheduleRun:
      type: object
      additionalProperties: false
      required: [scheduledAt, state]
      properties:
        scheduledAt: *time
        state: {type: string, enum: [starting, started, skipped, failed], description: Whether a job was created. The job has the result.}
        jobId: *uuid
        code: *code
        reason: {type: string, description: Why there is no job.}
    JobResult:
      type: object
      additionalProperties: false
      required: [device, state, delivery]
      properties:
        device: *text
        state: &targetState {$ref: "#/components/schemas/TargetState"}
        delivery: *delivery
        code: *code
        detail: *text
        transactionId: {type: string, format: uuid, description: "The call's record has the reply. Absent if no command was started."}
        stage: *count
        endedAt: *time
    DeviceChange:
      description: An omitted field keeps its value, and null clears it. POST needs the id.
      type: object
      additionalProperties: false
      properties:
        id: {type: string, description: "Up to 128 bytes of printable UTF-8, without /, +, # or a leading $."}
        token: {type: [string, "null"], description: The device's secret. It is generated if a new device has none.}
        name: &clearable {type: [string, "null"]}
        profile: *clearable
        topic: *clearable
        labels: {type: [object, "null"], additionalProperties: {type: [string, number, boolean, "null"]}}
        maxInFlight: {type: [integer, "null"], minimum: 0}
        gateway: {type: [boolean, "null"]}
        via: *clearable
        uuid: *clearable
        username: *clearable
        clientId: *clearable
        disabled: {type: [boolean, "null"], description: A disabled device cannot log in.}
        sasKeys: {type: [array, "null"], maxItems: 2, items: *text, description: "The keys that sign an Azure device's tokens, in base64. They are never shown again."}
    Device:
      type: object
      additionalProperties: false
      required: [id, profile, labels, uuid, online]
      properties: &deviceFields
        id: *text
        name: *text
        profile: *text
        topic: {type: string, description: Replaces the id in the topics of the device's profile.}
        labels: &textByName {type: object, additionalProperties: *text}
        maxInFlight: *count
        gateway: {type: boolean, description: The device may relay for other devices.}
        via: {type: string, description: The gateway device that relays for this device.}
        uuid: {type: string, description: Empty for a device that only a route describes.}
        username: *text
        clientId: *text
        disabled: {type: boolean, description: The device cannot log in.}
        sasKeyCount: *count
        online: {type: boolean, description: Whether a command would be sent now.}
        problem: &deviceProblem {$ref: "#/components/schemas/DeviceProblem"}
        lastSeenAt: {type: string, format: date-time, description: The device's last sign of life. It is stored.}
    HistoryEntry:
      description: One event of a device. A call has the fields of its record, without detail, params and reply.
      type: object
      additionalProperties: false
      required: [at, type]
      properties:
        at: *time
        type: {type: string, enum: [connected, disconnected, login_failed, call]}
        address: *text
        protocol: *text
        via: {type: string, description: The gateway device or bridge that relays for the device.}
        reason: {type: string, description: Of a disconnect or a failed login.}
        connectedSince: *time
        transactionId: *text
        method: *text
        direction: {type: string, enum: [inbound]}
        state: {type: string, enum: [succeeded, failed, cancelled]}
        delivery: {$ref: "#/components/schemas/Delivery"}
        code: {$ref: "#/components/schemas/Code"}
        key: *text
        subject: *text
        job: *text
        traceId: *text
        createdAt: *time
        oneway: *flag
        persistent: *flag
        late: *flag
    Note:
      description: A packet or request from a device that was rejected or ignored.
      type: object
      additionalProperties: false
      required: [at, topic, reason, count]
      properties: {at: *time, topic: *text, reason: *text, count: *count}
    Diagnosis:
      type: object
      additionalProperties: false
      required: [id, profile, labels, uuid, online, subscriptions, refusedSubscriptions, refusedPublishes, unmatchedReplies, unsupported, inFlight, waiting]
      properties:
        <<: *deviceFields
        detail: {type: string, description: The error detail that a caller would receive.}
        token: {type: string, description: Only if a change has just generated it.}
        graceEndsAt: {type: string, format: date-time, description: Until when a replaced token still works.}
        revision: {type: string, description: "For If-Match. It changes with any field but the secrets. Only an admin key gets it."}
        presence: {type: string, enum: [online, offline, unknown], description: On an external broker.}
        connectedSince: *time
        address: *text
        protocol: *text
        subscriptions:
          type: array
          items: {type: object, additionalProperties: false, required: [filter, qos], properties: {filter: *text, qos: *count}}
        lastPacketAt: *time
        lastFailedLogin: {type: object, additionalProperties: false, required: [at, reason], properties: {at: *time, reason: *text}}
        lastDisconnect: {type: object, additionalProperties: false, required: [at, reason], properties: {at: *time, reason: *text}}
        refusedSubscriptions: &notes {type: array, items: {$ref: "#/components/schemas/Note"}}
        refusedPublishes: *notes
        unmatchedReplies: *notes
        unsupported: *notes
        inFlight: *count
        limit: {type: integer, minimum: 1, description: The effective limit on inFlight. Only while the device has calls.}
        waiting: *count
        queued: &queued {type: integer, minimum: 0, description: Open persistent commands. It may be omitted while the database does not respond.}
    Scope: {type: array, items: *text, description: "Patterns in which * matches any text. An omitted scope allows everything, and an empty one nothing."}
    Key:
      type: object
      additionalProperties: false
      required: [name, role]
      properties: &keyFields
        name: *text
        role: &role {type: string, enum: [admin, caller, viewer, provisioner]}
        devices: {$ref: "#/components/schemas/Scope"}
        labels: {$ref: "#/components/schemas/LabelScope"}
        methods: {$ref: "#/components/schemas/Scope"}
        rate: {type: number, minimum: 0, description: Calls per second.}
        maxInFlight: *count
        expiresAt: {type: string, format: date-time, description: From then on the key is revoked like a deleted one.}
        sas: {type: boolean, description: "The key is also a shared access policy, for /twins. It cannot be changed."}
        graceEndsAt: {type: string, format: date-time, readOnly: true, description: Until when a replaced secret still works.}
    LabelScope:
      type: object
      minProperties: 1
      maxProperties: 64
      additionalProperties: *text
      description: Only the devices that have all of these labels, in addition to any patterns in devices.
    KeyChange:
      type: object
      additionalProperties: false
      description: An omitted field stays as it is. Null removes a scope, a limit or the expiry.
      properties:
        name: {type: string, description: It cannot be changed.}
        role: *role
        devices: &scopeChange {oneOf: [{$ref: "#/components/schemas/Scope"}, {type: "null"}]}
        labels: {oneOf: [{$ref: "#/components/schemas/LabelScope"}, {type: "null"}]}
        methods: *scopeChange
        rate: {type: [number, "null"], minimum: 0}
        maxInFlight: {type: [integer, "null"], minimum: 0}
        expiresAt: {type: [string, "null"], format: date-time}
    Grace:
      type: [string, number, "null"]
      description: How long the replaced secrets still work, as milliseconds or text such as "1h". At most 366d; 0 by default.
    WebhookChange:
      type: object
      additionalProperties: false
      properties: &webhookInput
        <<: &endpointInput
          name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$", description: It cannot be changed.}
          url: {type: string, description: "http or https. A user name and password become basic authentication, and are masked in responses."}
        events: {type: [array, "null"], minItems: 1, items: &eventType {type: string, enum: [call, job, presence]}, description: Only call by default.}
        devices: {type: [array, "null"], minItems: 1, items: *text, description: Patterns in which * matches any text. Every device by default.}
    Webhook:
      type: object
      additionalProperties: false
      required: [name, id, url, events, createdAt]
      properties: &webhookFields
        <<: &endpointFields
          name: *text
          id: {type: string, description: A name that is used again gets a new id.}
          url: *text
          createdAt: *time
          graceEndsAt: {type: string, format: date-time, description: Until when a replaced secret also signs each request.}
          secretError: {type: string, description: "Why this node cannot decrypt the secret, and therefore sends nothing."}
        events: {type: array, items: *eventType}
        devices: {type: array, items: *text}
        backlog: {type: integer, minimum: 0, description: Events that are not delivered yet.}
        lastError: *text
        lastErrorAt: *time
    HandlerChange:
      type: object
      additionalProperties: false
      properties: &handlerInput
        <<: *endpointInput
        methods: {type: array, minItems: 1, items: *text, description: Patterns in which * matches any text.}
        timeout: {type: [number, string, "null"], examples: [5s], description: "Milliseconds (100 or more), or text. 5 s by default."}
    Handler:
      type: object
      additionalProperties: false
      required: [name, id, url, methods, timeout, createdAt]
      properties: &handlerFields
        <<: *endpointFields
        methods: {type: array, items: *text}
        timeout: {type: string, examples: [5s]}
    EndpointTest:
      type: object
      additionalProperties: false
      required: [ok, duration]
      properties:
        ok: {type: boolean, description: The endpoint responded with 2xx.}
        status: {type: integer, description: "The endpoint's HTTP status, if it responded."}
        body: {type: string, description: A handler's 2xx response.}
        error: *text
        duration: {type: string, examples: [1.2ms]}
    Limits:
      type: object
      additionalProperties: false
      required: [device, deviceQueue, global, oneway, globalQueue, bytes, deviceRate, overrides]
      properties:
        device: {type: integer, description: Commands in flight to one device.}
        deviceQueue: {type: integer, description: Callers waiting for one device.}
        global: {type: integer, description: Two-way commands in flight.}
        oneway: {type: integer, description: One-way commands in flight.}
        globalQueue: {type: integer, description: All callers waiting on a node.}
        bytes: {type: integer, description: Bytes of bodies in memory on a node.}
        deviceRate: {type: number, description: Commands per second to one device. 0 is no limit.}
        overrides: {type: array, items: *text, description: The names of the limits that override the config.}
    NodeStatus:
      type: object
      additionalProperties: false
      required: &nodeRequired [inFlight, waiting, pending, bytes, devicesOnline, node]
      properties: &nodeFields
        inFlight: {type: integer, description: Commands that hold permits.}
        waiting: {type: integer, description: Calls in a device's queue.}
        pending: {type: integer, description: Calls waiting for a reply or an acknowledgement.}
        bytes: {type: integer, description: Bytes of bodies in memory.}
        devicesOnline: {type: integer, description: Within the key's scope.}
        node: *text
    Status:
      type: object
      additionalProperties: false
      required: *nodeRequired
      properties:
        <<: *nodeFields
        nodes: {type: array, items: {$ref: "#/components/schemas/NodeStatus"}, description: "In a cluster, whose sums the other fields then are."}
        queued: *queued
        keepKeyedSeconds: {type: number, description: "records.keepKeyed: how long after a call's end its Idempotency-Key is kept."}
        totals:
          description: Counts since the start. A persistent command counts when it ends, and a cancelled call has not failed. A key that covers only some devices gets none.
          type: object
          additionalProperties: false
          required: [calls, failed, latency]
          properties:
            calls: *count
            failed: *count
            latency:
              type: object
              additionalProperties: false
              required: [bounds, counts]
              properties:
                bounds: {type: array, items: {type: number}, description: "The upper bound of each bucket, in seconds."}
                counts: {type: array, items: *count, description: The calls in each bucket. Not cumulative.}
    ThingsBoardId:
      type: object
      additionalProperties: false
      required: [entityType, id]
      properties: {entityType: *text, id: *text}
    ThingsBoardDevice:
      type: object
      additionalProperties: false
      required: [id, tenantId, customerId, deviceProfileId, name, type, additionalInfo]
      properties:
        id: &entity {$ref: "#/components/schemas/ThingsBoardId"}
        tenantId: *entity
        customerId: *entity
        deviceProfileId: *entity
        createdTime: {type: integer, description: "Milliseconds since 1970, if the uuid holds a time."}
        name: *text
        type: *text
        additionalInfo: {type: object, additionalProperties: false, properties: {gateway: *flag}}
    ThingsBoardCall:
      description: Other fields are ignored.
      type: object
      required: [method]
      properties:
        method: *text
        params: {description: Any JSON.}
        paramsBase64: *paramsBase64
        timeout: {type: [number, string], description: Milliseconds.}
        expirationTime: {type: [number, string], description: Milliseconds since 1970.}
        persistent: *flag
        retries: *count
        additionalInfo: {description: Stored with a persistent command.}
        requestUUID: *uuid
    ThingsBoardRpc:
      type: object
      additionalProperties: false
      required: [id, createdTime, tenantId, deviceId, expirationTime, request, response, status, additionalInfo]
      properties:
        id: *entity
        createdTime: &epoch {type: integer, description: Milliseconds since 1970.}
        tenantId: *entity
        deviceId: *entity
        expirationTime: *epoch
        request:
          type: object
          additionalProperties: false
          properties:
            id: *uuid
            tenantId: *entity
            deviceId: *entity
            oneway: *flag
            expirationTime: *epoch
            body: {type: object, additionalProperties: false, properties: {method: *text, params: {type: [string, "null"], description: JSON in a string.}, paramsBase64: *paramsBase64}}
            persisted: *flag
            retries: {type: [integer, "null"]}
        response: {description: "The reply, or null."}
        status: &rpcStatus {type: string, enum: [QUEUED, SENT, DELIVERED, SUCCESSFUL, TIMEOUT, EXPIRED, FAILED, DELETED]}
        additionalInfo: {description: "As it was given, or null."}
    ThingsBoardError:
      type: object
      additionalProperties: false
      required: [status, message, errorCode, timestamp]
      properties: {status: *count, message: *text, errorCode: *count, timestamp: *epoch}

  responses:
    Problem:
      description: An error, whose code names the cause.
      content: &problemBody {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    TryLater:
      description: A limit is reached, a dependency is unavailable, or the gateway is shutting down.
      headers: &retryAfter {Retry-After: {required: true, description: Seconds., schema: *count}}
      content: *problemBody
    Accepted:
      description: A persistent command is stored, or a one-way command is delivered.
      headers:
        Location: {required: true, description: The record., schema: *text}
        <<: &callHeaders
          X-Transaction-Id: {required: true, schema: *uuid}
          Idempotent-Replayed: {description: The response is that of an earlier request., schema: *flag}
          X-Correlation: {description: The reply is matched by its timing alone., schema: {type: string, enum: [best-effort]}}
      content: &recordBody {application/json: {schema: {$ref: "#/components/schemas/Record"}}}
    CallFailed:
      description: The call failed. Its delivery says whether it may have run.
      headers: *callHeaders
      content: *problemBody
    Diagnosis:
      description: The device and its diagnosis.
      content: {application/json: {schema: {$ref: "#/components/schemas/Diagnosis"}}}
    Limits:
      description: The effective limits.
      content: {application/json: {schema: {$ref: "#/components/schemas/Limits"}}}
    Well:
      description: The check passed.
      content: {application/json: {schema: {type: object, additionalProperties: false, required: [status], properties: {status: {type: string, enum: [ok, ready]}}}}}
    ThingsBoardError:
      description: An error. An unknown device, a forbidden request and a wrong device token have text or no body, and the gateway's own middleware responds with a problem.
      content:
        application/json: {schema: {$ref: "#/components/schemas/ThingsBoardError"}}
        text/plain: {schema: *text}
        <<: *problemBody
    ThingsBoardReply:
      description: 'The reply; no body for an empty one or a one-way command; {"rpcId":…} for a persistent command.'
      headers: &thingsBoardCallHeaders
        X-Delivery: {required: true, schema: *delivery}
        <<: *callHeaders
      content: {application/json: {}, application/octet-stream: {}}
    ThingsBoardTokens:
      description: A pair of JWTs.
      content: {application/json: {schema: {type: object, additionalProperties: false, required: [token, refreshToken], properties: {token: *text, refreshToken: *text}}}}

  parameters:
    device: {name: device, in: path, required: true, schema: *text, description: "The device's id. Under /api, its uuid works too."}
    id: {name: id, in: path, required: true, schema: *text, description: The transaction id.}
    token: {name: token, in: path, required: true, schema: *text, description: The device's token.}
    traceparent: {name: traceparent, in: header, schema: *text, description: "A W3C trace context, which the gateway continues with its tracestate. An invalid one is ignored."}
    idempotencyKey: {name: Idempotency-Key, in: header, schema: *text, description: "A repeat with the same key is not sent again, unless the first was not_sent."}
    dryRun: {name: dryRun, in: query, schema: *flag, description: Validate without any effect.}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    after: {name: after, in: query, schema: *text, description: The value of next in the previous page.}

paths:
  /twoway/{device}:
    parameters: &callParameters
      - &device {$ref: "#/components/parameters/device"}
      - &idempotencyKey {$ref: "#/components/parameters/idempotencyKey"}
      - &traceparent {$ref: "#/components/parameters/traceparent"}
    post:
      tags: [Calls]
      operationId: call
      summary: Send a command and return the reply
      parameters: &rawCallParameters
        - {name: method, in: query, schema: *text, description: "Makes the body the binary payload. The other fields of Call are then query parameters."}
        - {name: timeout, in: query, schema: {type: string}, description: With method in the query.}
        - {name: wait, in: query, schema: {type: string}, description: With method in the query.}
        - {name: weight, in: query, schema: {type: integer}, description: With method in the query.}
        - {name: waitForDevice, in: query, schema: {type: boolean}, description: With method in the query.}
        - {name: persistent, in: query, schema: {type: boolean}, description: With method in the query.}
        - {name: retries, in: query, schema: {type: integer}, description: With method in the query.}
        - {name: expirationTime, in: query, schema: {type: number}, description: With method in the query.}
        - {name: notBefore, in: query, schema: {type: string, format: date-time}, description: With method in the query.}
        - {name: replaceKey, in: query, schema: {type: string}, description: With method in the query.}
        - {name: additionalInfo, in: query, schema: *text, description: "JSON, with method in the query."}
      requestBody: &callBody
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Call"}}
          application/octet-stream: {schema: {type: string, format: binary, description: "The payload, with method in the query. It may be empty."}}
      responses:
        "200":
          description: >-
            The reply's bytes, unchanged. With `Accept: text/event-stream`, server-sent events with JSON data: each `progress`
            (transactionId, device, method, progress, progressAt), and then one `result`. That is a Record with the `status`
            of the response without a stream and, where they apply, replayed, retryAfter, limit, inFlight, waiting, replyBytes and replyIsJson.
          headers:
            X-Transaction-Id: {description: Absent only if a stream with an Idempotency-Key starts before its first event., schema: *uuid}
            Idempotent-Replayed: {description: The response is that of an earlier request., schema: *flag}
            X-Device-Status: {description: "The status in the reply's topic, for a profile such as azure.", schema: {type: integer}}
            X-Correlation: {description: The reply is matched by its timing alone., schema: {type: string, enum: [best-effort]}}
          content: {application/json: {}, application/octet-stream: {}, text/event-stream: {schema: *text}}
        <<: &callResponses
          "202": {$ref: "#/components/responses/Accepted"}
          "400": &problem {$ref: "#/components/responses/Problem"}
          "401": *problem
          "403": *problem
          "404": &callFailed {$ref: "#/components/responses/CallFailed"}
          "409": *callFailed
          "413": *callFailed
          "422": *callFailed
          "429": &tryLater {$ref: "#/components/responses/TryLater"}
          "502": *callFailed
          "503": *tryLater
          "504": *callFailed
  /oneway/{device}:
    parameters: *callParameters
    post:
      tags: [Calls]
      operationId: send
      summary: Send a command that needs no reply
      parameters: *rawCallParameters
      requestBody: *callBody
      responses: *callResponses
  /batch:
    post:
      tags: [Calls]
      operationId: runBatch
      summary: Call many devices
      parameters:
        - *idempotencyKey
        - *traceparent
        - &dryRun {$ref: "#/components/parameters/dryRun"}
        - {name: maxFailures, in: query, schema: &positive {type: integer, minimum: 1}, description: Start no more calls once this many that were sent have failed.}
        - {name: concurrency, in: query, schema: *positive, description: "Concurrent calls: 256, or maxFailures."}
      requestBody:
        required: true
        description: One BatchCall, an array of them, or one on each line.
        content:
          application/json: {schema: {oneOf: [&batchCall {$ref: "#/components/schemas/BatchCall"}, {type: array, items: *batchCall}]}}
          application/x-ndjson: {schema: *text}
      responses:
        "200":
          description: >-
            Text with one BatchLine on each line, which is not one JSON value. Read it as text or as a stream;
            in openapi-fetch, pass `parseAs: "text"` or `parseAs: "stream"`.
          content: {application/x-ndjson: {schema: *text}}
        <<: &bodyErrors {"400": *problem, "401": *problem, "403": *problem, "413": *problem, "429": *tryLater, "503": *tryLater}
  /calls:
    get:
      tags: [Calls]
      operationId: listCalls
      summary: List records, newest first
      parameters:
        - {name: device, in: query, schema: *text}
        - {name: state, in: query, schema: *state}
        - {name: method, in: query, schema: *text}
        - {name: persistent, in: query, schema: *flag}
        - {name: idempotencyKey, in: query, schema: *text, description: "The calls with this Idempotency-Key, of any API key."}
        - {name: job, in: query, schema: *text}
        - {name: since, in: query, schema: *time, description: The earliest createdAt.}
        - {name: until, in: query, schema: *time, description: Only calls that were created earlier.}
        - {name: direction, in: query, schema: {type: string, enum: [inbound, outbound]}, description: "Only calls from devices, or only commands."}
        - {name: endedAfter, in: query, schema: *time, description: "Only calls that have ended later, in the order of their endedAt."}
        - {name: endedBefore, in: query, schema: *time, description: "Only calls that have ended earlier. Without endedAfter, the latest endedAt comes first."}
        - &limit {$ref: "#/components/parameters/limit"}
        - &after {$ref: "#/components/parameters/after"}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [calls, next]
                properties:
                  calls: {type: array, items: {$ref: "#/components/schemas/Record"}}
                  next: &next {type: [string, "null"], description: "Null on the last page. An earlier page may be short, or even empty."}
        <<: &errors {"400": *problem, "401": *problem, "403": *problem, "429": *tryLater, "503": *tryLater}
    delete:
      tags: [Calls]
      operationId: cancelDeviceCalls
      summary: Cancel a device's unsent calls
      description: Persistent commands that were sent are not sent again. Calls of methods outside the key's scope are not affected.
      parameters: [{name: device, in: query, required: true, schema: *text}]
      responses:
        "200":
          description: How many calls became cancelled.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [cancelled], properties: {cancelled: *count}}}}
        <<: *errors
  /calls/{id}:
    parameters: [&id {$ref: "#/components/parameters/id"}]
    get:
      tags: [Calls]
      operationId: getCall
      summary: Read a call's record
      parameters: [{name: wait, in: query, schema: {type: string, examples: [30s]}, description: How long to wait for a final state.}]
      responses: {"200": {description: The record., content: *recordBody}, "404": *problem, <<: *errors}
    delete:
      tags: [Calls]
      operationId: cancelCall
      summary: Cancel a call that is still queued
      responses: {"200": {description: The cancelled record., content: *recordBody}, "404": *problem, "409": *problem, <<: *errors}
  /calls/{id}/reply:
    parameters: [*id]
    get:
      tags: [Calls]
      operationId: getCallReply
      summary: Read the exact bytes of a call's reply
      description: A call without a reply is a 404, and a viewer gets 403.
      parameters: [{name: wait, in: query, schema: {type: string, examples: [30s]}, description: How long to wait for a final state.}]
      responses:
        "200": {description: The reply., content: {application/json: {schema: {}}, application/octet-stream: {}}}
        "404": *problem
        <<: *errors
  /events:
    get:
      tags: [Calls]
      operationId: streamEvents
      summary: Stream completed calls, jobs, presence and packets
      parameters:
        - {name: device, in: query, schema: *text, description: "Only this device, with its packets."}
        - {name: states, in: query, schema: {type: boolean}, description: Add the changes to open calls.}
        - {name: Last-Event-ID, in: header, schema: {type: string, pattern: "^[0-9]*$"}, description: "Replay the events with an id that follow this one, or all with 0."}
      responses:
        "200":
          headers: {Last-Event-ID: {schema: *text, description: The id after which the stream starts.}}
          description: >-
            Server-sent events with JSON data: `call` (a Record), `presence` (device, at, online),
            `state` (the Record of an open call; only with states),
            `progress` (transactionId, device, method, progress, progressAt),
            `job` (a JobEvent; not with device),
            `packet` (device, at, direction, type, topic, size, payload or payloadBase64), `gap` (code, reason) and `end` (reason).
            A `job` event has an id, and so has the `call` event of a persistent command or of a call with an Idempotency-Key.
          content: {text/event-stream: {schema: *text}}
        <<: *errors

  /jobs:
    post:
      tags: [Jobs]
      operationId: createJob
      summary: Start a job
      parameters:
        - &jobIdempotencyKey {name: Idempotency-Key, in: header, schema: *text, description: A repeat with the same key returns the first job.}
        - *traceparent
        - *dryRun
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/JobSpec"}}}}
      responses: &jobCreationResponses
        "200": {description: A dry run., content: {application/json: {schema: {$ref: "#/components/schemas/JobPlan"}}}}
        "201":
          description: The new job.
          headers:
            Location: {required: true, description: The job., schema: *text}
            Idempotent-Replayed: {description: An earlier request has created the job., schema: *flag}
          content: &jobBody {application/json: {schema: &job {$ref: "#/components/schemas/Job"}}}
        "422": *problem
        <<: *bodyErrors
    get:
      tags: [Jobs]
      operationId: listJobs
      summary: List jobs, newest first
      parameters: [{name: state, in: query, schema: *jobState}, {name: schedule, in: query, schema: *text}, *limit, *after]
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema: {type: object, additionalProperties: false, required: [jobs, next], properties: {jobs: {type: array, items: *job}, next: *next}}
        <<: *errors
  /jobs/{id}:
    parameters: &jobId [{name: id, in: path, required: true, schema: *text, description: The job's id.}]
    get:
      tags: [Jobs]
      operationId: getJob
      summary: Read a job
      parameters: [{name: wait, in: query, schema: {type: string, examples: [30s]}, description: How long to wait for its end.}]
      responses: {"200": {description: The job., content: *jobBody}, "404": *problem, <<: *errors}
  /jobs/{id}/results:
    parameters: *jobId
    get:
      tags: [Jobs]
      operationId: listJobResults
      summary: List or export a job's results, in order of device id
      parameters:
        - {name: state, in: query, schema: *targetState}
        - {name: code, in: query, schema: *code}
        - {name: format, in: query, schema: {type: string, enum: [json, csv]}, description: "csv exports all that match, and takes no limit or after."}
        - *limit
        - *after
      responses:
        "200":
          description: A page, or an export.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [results, next]
                properties: {results: {type: array, items: {$ref: "#/components/schemas/JobResult"}}, next: *next}
            text/csv: {}
        "404": *problem
        <<: *errors
  /jobs/{id}/pause:
    parameters: *jobId
    post:
      tags: [Jobs]
      operationId: pauseJob
      summary: Start no more commands until resume
      responses: &jobActionResponses {"200": {description: The job., content: *jobBody}, "404": *problem, "409": *problem, <<: *bodyErrors}
  /jobs/{id}/resume:
    parameters: *jobId
    post:
      tags: [Jobs]
      operationId: resumeJob
      summary: Continue a paused job
      parameters: [{name: stage, in: query, schema: {type: integer, minimum: 1}, description: A paused job whose resumeStage differs is a 409.}]
      responses: *jobActionResponses
  /jobs/{id}/cancel:
    parameters: *jobId
    post: {tags: [Jobs], operationId: cancelJob, summary: Skip a job's pending devices, responses: *jobActionResponses}
  /jobs/{id}/retry:
    parameters: *jobId
    post:
      tags: [Jobs]
      operationId: retryJob
      summary: Start a job for the skipped and failed devices of one that has ended
      description: It omits the devices of an earlier retry of this job, and is a 409 if that leaves none.
      parameters:
        - *jobIdempotencyKey
        - *traceparent
        - *dryRun
        - {name: includeInDoubt, in: query, schema: *flag, description: Also repeat the commands that may have run without a reply.}
      responses: {"404": *problem, "409": *problem, <<: *jobCreationResponses}

  /schedules:
    post:
      tags: [Schedules]
      operationId: createSchedule
      summary: Create a schedule, which acts under the caller's key
      parameters: [*dryRun]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ScheduleSpec"}}}}
      responses:
        "201":
          description: The new schedule.
          headers: {Location: {required: true, description: The schedule., schema: *text}}
          content: &scheduleBody {application/json: {schema: &schedule {$ref: "#/components/schemas/Schedule"}}}
        "200": {description: "A dry run, with plan.", content: *scheduleBody}
        "404": *problem
        <<: *bodyErrors
    get:
      tags: [Schedules]
      operationId: listSchedules
      summary: List schedules, in order of name
      parameters: [*limit, *after]
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [schedules, next], properties: {schedules: {type: array, items: *schedule}, next: *next}}}}
        <<: *errors
  /schedules/{name}:
    parameters: [{name: name, in: path, required: true, schema: *text}]
    get:
      tags: [Schedules]
      operationId: getSchedule
      summary: Read a schedule and its latest runs
      responses: {"200": &scheduleResponse {description: The schedule., content: *scheduleBody}, "404": *problem, <<: *errors}
    patch:
      tags: [Schedules]
      operationId: patchSchedule
      summary: Edit, pause or resume a schedule
      parameters: [*dryRun]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ScheduleChange"}}}}
      responses: {"200": *scheduleResponse, "404": *problem, "409": *problem, <<: *bodyErrors}
    delete:
      tags: [Schedules]
      operationId: deleteSchedule
      summary: Delete a schedule, but not its jobs
      responses: {"204": {description: The schedule is deleted.}, "404": *problem, <<: *errors}

  /devices:
    get:
      tags: [Devices]
      operationId: listDevices
      summary: List or export devices, in order of id
      parameters:
        - {name: label, in: query, schema: {type: array, items: {type: string, examples: ["site:berlin"]}}, description: With all of these labels.}
        - {name: online, in: query, schema: *flag}
        - {name: problem, in: query, schema: *deviceProblem}
        - {name: q, in: query, schema: *text, description: Text in the id or name.}
        - {name: format, in: query, schema: {type: string, enum: [json, csv]}, description: "csv exports all that match, and takes no limit or after."}
        - *limit
        - *after
      responses:
        "200":
          description: A page, or an export.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [devices, next]
                properties: {devices: {type: array, items: {$ref: "#/components/schemas/Device"}}, next: *next}
            text/csv: {}
        <<: *errors
    post:
      tags: [Devices]
      operationId: saveDevices
      summary: Create or update devices, all or none
      description: A provisioner key only creates devices, within its scope. An Azure IoT Hub's devices.txt is recognized under any media type.
      parameters:
        - *dryRun
        - {name: createOnly, in: query, schema: *flag, description: Reject the request if one of its devices exists.}
        - name: X-Token-Seed
          in: header
          schema: {type: string, minLength: 26, maxLength: 256}
          description: A random secret that determines the generated tokens. A repeat with the same seed returns them again.
      requestBody:
        required: true
        content:
          application/json: {schema: {oneOf: [&change {$ref: "#/components/schemas/DeviceChange"}, {type: array, items: *change}]}}
          text/csv: {schema: *text, example: "id,token,label.site\nlamp-1,a-secret,berlin\n"}
      responses:
        "200":
          description: What was done, or would be.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [created, updated, unchanged, replacedTokens, tokens, ignoredColumns]
                properties:
                  created: *count
                  updated: *count
                  unchanged: *count
                  replacedTokens: {type: integer, minimum: 0, description: The existing devices whose token or SAS key is replaced.}
                  idColumn: {type: string, description: The header of the CSV column that holds the ids.}
                  tokens: {description: "The generated tokens by device id. They are returned only once.", <<: *textByName}
                  ignoredColumns: {type: array, items: *text}
                  warnings: {type: array, items: *text, description: What an Azure IoT Hub's export has that is not imported.}
                  dryRun: *flag
                  generatedTokens: {type: integer, minimum: 0, description: In a dry run.}
                  replacedTokenIds: {type: array, items: *text, description: "In a dry run, the first 100 devices of replacedTokens."}
                  sample:
                    description: In a dry run, the first five devices of each action, as the import would leave them.
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [id, action, changedFields, profile, labels]
                      properties:
                        id: *text
                        action: {type: string, enum: [created, updated, unchanged]}
                        changedFields: {type: array, items: *text}
                        name: *text
                        profile: *text
                        labels: *textByName
        <<: *bodyErrors
  /devices/{device}:
    parameters: [*device]
    get:
      tags: [Devices]
      operationId: getDevice
      summary: Read a device and its diagnosis
      responses: {"200": &diagnosis {$ref: "#/components/responses/Diagnosis"}, "404": *problem, <<: *errors}
    patch:
      tags: [Devices]
      operationId: patchDevice
      summary: Change a device
      parameters: [{name: If-Match, in: header, schema: *text, description: The revision that the device must still have.}]
      requestBody: {required: true, content: {application/json: {schema: *change}}}
      responses: {"200": *diagnosis, "404": *problem, "412": *problem, <<: *bodyErrors}
    delete:
      tags: [Devices]
      operationId: deleteDevice
      summary: Delete a device and close its connections
      responses: &deletion {"204": {description: Deleted.}, "404": *problem, <<: *errors}
  /devices/{device}/history:
    parameters: [*device]
    get:
      tags: [Devices]
      operationId: listDeviceHistory
      summary: List a device's connections, failed logins and calls, newest first
      parameters:
        - {name: since, in: query, schema: *time, description: The earliest at.}
        - {name: until, in: query, schema: *time, description: Only earlier entries.}
        - *limit
        - *after
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [entries, omitted, next]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/HistoryEntry"}}
                  omitted:
                    description: The events that a rate limit has kept out of the time that this page covers.
                    type: object
                    additionalProperties: false
                    required: [calls, connections, failedLogins]
                    properties: {calls: *count, connections: *count, failedLogins: *count}
                  next: *next
        "404": *problem
        <<: *errors
  /devices/{device}/token:
    parameters: [*device]
    post:
      tags: [Devices]
      operationId: replaceToken
      summary: Generate or set a new token
      requestBody: {content: {application/json: {schema: {type: object, additionalProperties: false, properties: {token: *text, grace: &grace {$ref: "#/components/schemas/Grace"}}}}}}
      responses:
        "200":
          description: The response has the token only if it was generated.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [id], properties: {id: *text, token: *text}}}}
        "404": *problem
        <<: *bodyErrors

  /keys:
    get:
      tags: [Keys]
      operationId: listKeys
      summary: List API keys
      responses:
        "200":
          description: The keys, without their secrets.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [keys], properties: {keys: {type: array, items: &key {$ref: "#/components/schemas/Key"}}}}}}
        <<: *errors
    post:
      tags: [Keys]
      operationId: createKey
      summary: Create an API key
      requestBody: {required: true, content: {application/json: {schema: *key}}}
      responses:
        "201": &keyWithSecret
          description: The key with its secret, which is never shown again.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [key, name, role], properties: {key: *text, connectionString: {type: string, description: "For Azure's service SDKs, if the key has sas."}, <<: *keyFields}}}}
        <<: *bodyErrors
  /keys/{name}:
    parameters: [{name: name, in: path, required: true, schema: *text}]
    delete:
      tags: [Keys]
      operationId: deleteKey
      summary: Revoke an API key
      responses: *deletion
    patch:
      tags: [Keys]
      operationId: updateKey
      summary: Change an API key's role, scope, limits or expiry
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/KeyChange"}}}}
      responses:
        "200": {description: The changed key., content: {application/json: {schema: *key}}}
        "404": *problem
        <<: *bodyErrors
  /keys/{name}/usage:
    parameters: [{name: name, in: path, required: true, schema: *text}]
    get:
      tags: [Keys]
      operationId: getKeyUsage
      summary: Count the stored work that deleting an API key would end
      responses:
        "200":
          description: Open persistent commands, the devices that they are for, open jobs, and schedules that are not paused.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [commands, devices, jobs, schedules], properties: {commands: *count, devices: *count, jobs: *count, schedules: *count}}}}
        "404": *problem
        <<: *errors
  /keys/{name}/rotate:
    parameters: [{name: name, in: path, required: true, schema: *text}]
    post:
      tags: [Keys]
      operationId: rotateKey
      summary: Give an API key a new secret
      requestBody: &rotation {content: {application/json: {schema: {type: object, additionalProperties: false, properties: {grace: *grace}}}}}
      responses:
        "200": *keyWithSecret
        "404": *problem
        <<: *bodyErrors

  /webhooks:
    get:
      tags: [Webhooks]
      operationId: listWebhooks
      summary: List webhooks, in order of name
      parameters: [*limit, *after]
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [webhooks, next], properties: {webhooks: {type: array, items: &webhook {$ref: "#/components/schemas/Webhook"}}, next: *next}}}}
        <<: *errors
    post:
      tags: [Webhooks]
      operationId: createWebhook
      summary: Create a webhook
      requestBody: {required: true, content: {application/json: {schema: {type: object, additionalProperties: false, required: [name, url], properties: *webhookInput}}}}
      responses:
        "201": &webhookWithSecret
          description: The webhook with its secret, which is never shown again.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [secret, name, id, url, events, createdAt]
                properties:
                  secret: &signingSecret {type: string, description: A Standard Webhooks secret that starts with whsec_.}
                  <<: *webhookFields
        <<: *bodyErrors
  /webhooks/{name}:
    parameters: &endpointName [{name: name, in: path, required: true, schema: *text}]
    get:
      tags: [Webhooks]
      operationId: getWebhook
      summary: Read a webhook
      responses: {"200": &webhookResponse {description: The webhook., content: {application/json: {schema: *webhook}}}, "404": *problem, <<: *errors}
    patch:
      tags: [Webhooks]
      operationId: patchWebhook
      summary: Change a webhook
      requestBody: {required: true, description: null restores a field's default., content: {application/json: {schema: {$ref: "#/components/schemas/WebhookChange"}}}}
      responses: {"200": *webhookResponse, "404": *problem, <<: *bodyErrors}
    delete:
      tags: [Webhooks]
      operationId: deleteWebhook
      summary: Delete a webhook
      responses: *deletion
  /webhooks/{name}/rotate:
    parameters: *endpointName
    post:
      tags: [Webhooks]
      operationId: rotateWebhook
      summary: Give a webhook a new signing secret
      requestBody: *rotation
      responses: {"200": *webhookWithSecret, "404": *problem, <<: *bodyErrors}
  /webhooks/{name}/test:
    parameters: *endpointName
    post:
      tags: [Webhooks]
      operationId: testWebhook
      summary: Post one event of the type test
      responses:
        "200": &endpointTest {description: "The result, also if the request failed.", content: {application/json: {schema: {$ref: "#/components/schemas/EndpointTest"}}}}
        "404": *problem
        <<: *bodyErrors

  /handlers:
    get:
      tags: [Handlers]
      operationId: listHandlers
      summary: List handlers, in order of name
      parameters: [*limit, *after]
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [handlers, next], properties: {handlers: {type: array, items: &handler {$ref: "#/components/schemas/Handler"}}, next: *next}}}}
        <<: *errors
    post:
      tags: [Handlers]
      operationId: createHandler
      summary: Create a handler
      requestBody: {required: true, content: {application/json: {schema: {type: object, additionalProperties: false, required: [name, url, methods], properties: *handlerInput}}}}
      responses:
        "201": &handlerWithSecret
          description: The handler with its secret, which is never shown again.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [secret, name, id, url, methods, timeout, createdAt]
                properties:
                  secret: *signingSecret
                  <<: *handlerFields
        <<: *bodyErrors
  /handlers/{name}:
    parameters: *endpointName
    get:
      tags: [Handlers]
      operationId: getHandler
      summary: Read a handler
      responses: {"200": &handlerResponse {description: The handler., content: {application/json: {schema: *handler}}}, "404": *problem, <<: *errors}
    patch:
      tags: [Handlers]
      operationId: patchHandler
      summary: Change a handler
      requestBody: {required: true, description: null restores a field's default., content: {application/json: {schema: {$ref: "#/components/schemas/HandlerChange"}}}}
      responses: {"200": *handlerResponse, "404": *problem, <<: *bodyErrors}
    delete:
      tags: [Handlers]
      operationId: deleteHandler
      summary: Delete a handler
      responses: *deletion
  /handlers/{name}/rotate:
    parameters: *endpointName
    post:
      tags: [Handlers]
      operationId: rotateHandler
      summary: Give a handler a new signing secret
      requestBody: *rotation
      responses: {"200": *handlerWithSecret, "404": *problem, <<: *bodyErrors}
  /handlers/{name}/test:
    parameters: *endpointName
    post:
      tags: [Handlers]
      operationId: testHandler
      summary: Post one call that is marked as a test
      requestBody:
        content: {application/json: {schema: {type: object, additionalProperties: false, properties: {device: *text, method: {type: string, default: twoway.test}, params: {description: Any JSON.}}}}}
      responses:
        "200": *endpointTest
        "404": *problem
        <<: *bodyErrors

  /limits:
    get:
      tags: [Operation]
      operationId: getLimits
      summary: Read the limits on work in flight
      responses: {"200": &limits {$ref: "#/components/responses/Limits"}, <<: *errors}
    patch:
      tags: [Operation]
      operationId: patchLimits
      summary: Change limits at once
      requestBody:
        required: true
        description: A value overrides the config until null clears it.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                device: &setting {type: [number, string, "null"]}
                deviceQueue: *setting
                global: *setting
                oneway: *setting
                globalQueue: *setting
                bytes: *setting
                deviceRate: *setting
      responses: {"200": *limits, <<: *bodyErrors}
  /status:
    get:
      tags: [Operation]
      operationId: getStatus
      summary: Read the current load
      responses: {"200": {description: The status., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}, <<: *errors}
  /metrics:
    get:
      tags: [Operation]
      operationId: getMetrics
      summary: Read this node's Prometheus metrics
      description: Requires a key that covers every device.
      responses: {"200": {description: In the format that Accept requests., content: {text/plain: {}, application/vnd.google.protobuf: {}}}, <<: *errors}
  /healthz:
    get:
      operationId: getHealth
      <<: &health
        tags: [Operation]
        summary: Check that the process responds
        security: []
        responses: {"200": &well {$ref: "#/components/responses/Well"}, "403": *problem}
    head: {operationId: headHealth, <<: *health}
  /readyz:
    get:
      operationId: getReadiness
      <<: &readiness
        tags: [Operation]
        summary: Check that the node can serve calls
        security: []
        responses: {"200": *well, "403": *problem, "503": *tryLater}
    head: {operationId: headReadiness, <<: *readiness}
  /oidc/authorize:
    post:
      <<: &signIn {tags: [Sign-in], security: []}
      operationId: beginSignIn
      summary: Get the URL of the identity provider's login page
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [redirectUri]
              properties:
                redirectUri: &redirectUri {type: string, description: A URL that is registered at the provider.}
                forceLogin: {type: boolean, description: Require credentials even if the browser has a session at the provider.}
      responses:
        "200":
          description: Send the browser to `url`, and keep `verifier` secret.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [url, verifier], properties: {url: *text, verifier: *text}}}}
        <<: &signInFailures {"400": *problem, "401": *problem, "403": *problem, "404": *problem, "413": *problem, "429": *tryLater, "503": *tryLater}
  /oidc/token:
    post:
      <<: *signIn
      operationId: completeSignIn
      summary: Exchange the provider's code for a session token
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [redirectUri, code, state, verifier]
              properties: {redirectUri: *redirectUri, code: *text, state: *text, verifier: *text}
      responses:
        "200":
          description: A bearer token that expires with the ID token.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [token, expiresAt], properties: {token: *text, expiresAt: *time}}}}
        <<: *signInFailures
    delete:
      tags: [Sign-in]
      operationId: signOut
      summary: Revoke the session token in the Authorization header, and all others of its user
      responses: *deletion
  /openapi.json:
    get:
      tags: [Operation]
      operationId: getOpenAPI
      summary: Read this document
      security: []
      responses: {"200": {description: OpenAPI 3.1., content: {application/json: {}}}, "403": *problem, "503": *tryLater}

  /twins/{device}/methods:
    parameters: *callParameters
    post:
      operationId: invokeDeviceMethod
      summary: Send a command and return the reply with the device's status
      tags: [Azure]
      security: [{sas: []}, {key: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: Other members are ignored.
              required: [methodName]
              properties:
                methodName: *text
                payload: {description: Any JSON.}
                connectTimeoutInSeconds: {type: [number, "null"], minimum: 0, maximum: 300, default: 0, description: The wait for an offline device.}
                responseTimeoutInSeconds: {type: [number, "null"], minimum: 0, maximum: 300, default: 30, description: The wait for the reply. 0 is the default.}
      responses:
        "200":
          description: The device has replied, with any status.
          headers: *callHeaders
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [status, payload]
                properties:
                  status: {type: integer, description: "The device's own, or else 200, and 500 for a reply that reports an error."}
                  payload: {description: "The reply; a string if it is text but not JSON; null if it is empty or binary."}
                  payloadBase64: {type: string, description: A binary reply.}
        "400": &hubError
          description: An error. The status is 429 or 503 only if the command has not run.
          headers:
            X-Delivery: {required: true, schema: *delivery}
            iothub-errorcode: {required: true, schema: *text}
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [Message, ExceptionMessage]
                properties:
                  Message: {type: string, description: "JSON with errorCode, trackingId, message, info and timestampUtc."}
                  ExceptionMessage: *text
        "401": *hubError
        "404": *hubError
        "409": *hubError
        "413": *hubError
        "429": *hubError
        "502": *hubError
        "503": *hubError
        "504": *hubError
  /twins/{device}/modules/{module}/methods:
    parameters: [*device, {name: module, in: path, required: true, schema: *text}]
    post:
      tags: [Azure]
      operationId: invokeModuleMethod
      summary: Reject a command, because the gateway has no modules
      security: [{sas: []}, {key: []}]
      responses: {"400": *hubError, "401": *hubError, "404": *hubError, "503": *hubError, "504": *hubError}
  /api/rpc/twoway/{device}:
    post:
      operationId: thingsBoardCall
      summary: Send a command and return the reply
      <<: &rpc
        tags: [ThingsBoard]
        security: &thingsBoardKey [{thingsBoard: []}, {key: []}]
        parameters: *callParameters
        requestBody: &rpcBody {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ThingsBoardCall"}}}}
        responses:
          "504": {description: No reply arrived within the timeout or the device stayed offline., headers: *thingsBoardCallHeaders}
          "409": &failure {$ref: "#/components/responses/ThingsBoardError"}
          <<: &rpcResponses
            "200": {$ref: "#/components/responses/ThingsBoardReply"}
            "400": *failure
            "401": *failure
            "403": *failure
            "404": *failure
            "406": {description: The reply is not JSON., headers: *thingsBoardCallHeaders}
            "413": *failure
            "422": *failure
            "429": *failure
            "502": *failure
            "503": *failure
  /api/rpc/oneway/{device}:
    post: {operationId: thingsBoardSend, summary: Send a command that needs no reply, <<: *rpc}
  /api/plugins/rpc/twoway/{device}:
    post:
      operationId: thingsBoardPluginCall
      summary: Send a command and return the reply, with the older statuses
      <<: &pluginRpc
        tags: [ThingsBoard]
        security: *thingsBoardKey
        parameters: *callParameters
        requestBody: *rpcBody
        responses:
          "408": {description: No reply arrived within the timeout., headers: *thingsBoardCallHeaders}
          "409": {$ref: "#/components/responses/ThingsBoardError", description: "The device stayed offline (no body), or the call was cancelled."}
          <<: *rpcResponses
  /api/plugins/rpc/oneway/{device}:
    post: {operationId: thingsBoardPluginSend, summary: Send a one-way command with the older statuses, <<: *pluginRpc}
  /api/rpc/persistent/{id}:
    parameters: [*id]
    get:
      <<: &script {tags: [ThingsBoard], security: *thingsBoardKey}
      operationId: thingsBoardGetPersistent
      summary: Read a persistent command
      responses:
        "200": {description: The command., content: {application/json: {schema: &persistent {$ref: "#/components/schemas/ThingsBoardRpc"}}}}
        <<: &failures {"400": *failure, "401": *failure, "403": *failure, "404": *failure, "429": *failure, "503": *failure}
    delete:
      <<: *script
      operationId: thingsBoardDeletePersistent
      summary: Cancel a persistent command and hide it from these routes
      responses: {"200": {description: The command is hidden.}, <<: *failures}
  /api/rpc/persistent/device/{device}:
    get:
      <<: *script
      operationId: thingsBoardListPersistent
      summary: List a device's persistent commands
      parameters:
        - *device
        - {name: pageSize, in: query, required: true, schema: *positive}
        - {name: page, in: query, required: true, schema: *count}
        - {name: rpcStatus, in: query, schema: *rpcStatus}
        - {name: sortProperty, in: query, schema: {type: string, enum: [id, createdTime, expirationTime]}}
        - {name: sortOrder, in: query, schema: {type: string, enum: [ASC, DESC]}}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [data, totalPages, totalElements, hasNext]
                properties: {data: {type: array, items: *persistent}, totalPages: *count, totalElements: *count, hasNext: *flag}
        <<: *failures
  /api/device/{device}:
    get:
      <<: *script
      operationId: thingsBoardGetDevice
      summary: Read a device
      parameters: [*device]
      responses: &deviceResponses
        "200": {description: The device., content: {application/json: {schema: &deviceEntity {$ref: "#/components/schemas/ThingsBoardDevice"}}}}
        <<: *failures
  /api/tenant/devices:
    get:
      <<: *script
      operationId: thingsBoardFindDevice
      summary: List devices, or find one by its name or id
      parameters:
        - {name: deviceName, in: query, schema: *text, description: Selects one device. Without it pageSize and page are required.}
        - {name: pageSize, in: query, schema: *positive}
        - {name: page, in: query, schema: *count}
        - {name: textSearch, in: query, schema: *text, description: Part of the name or id.}
        - {name: type, in: query, schema: *text, description: Every device has the type default.}
        - {name: sortProperty, in: query, schema: {type: string, enum: [id, name, createdTime, type, label, deviceProfileName, customerTitle]}}
        - {name: sortOrder, in: query, schema: {type: string, enum: [ASC, DESC]}}
      responses:
        "200":
          description: The device, or a page.
          content:
            application/json:
              schema:
                oneOf:
                  - *deviceEntity
                  - type: object
                    additionalProperties: false
                    required: [data, totalPages, totalElements, hasNext]
                    properties: {data: {type: array, items: *deviceEntity}, totalPages: *count, totalElements: *count, hasNext: *flag}
        <<: *failures
  /api/tenant/device:
    get:
      <<: *script
      operationId: thingsBoardFindOneDevice
      summary: Find a device by its name or id
      parameters: [{name: deviceName, in: query, required: true, schema: *text}]
      responses: *deviceResponses
  /api/auth/user:
    get:
      <<: *script
      operationId: thingsBoardGetUser
      summary: Describe the caller as a ThingsBoard user
      responses:
        "200":
          description: A user with the name of the API key, or the subject of a single sign-on token.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [id, tenantId, customerId, email, name, authority, additionalInfo]
                properties: {id: *entity, tenantId: *entity, customerId: *entity, email: *text, name: *text, authority: *text, additionalInfo: {type: object, additionalProperties: false}}
        <<: *failures
  /api/auth/logout:
    post:
      <<: *script
      operationId: thingsBoardLogOut
      summary: End all tokens of the caller's login
      responses: {"200": {description: "The login has ended, or the caller has none."}, <<: *failures}
  /api/auth/login:
    post:
      <<: &keyless {tags: [ThingsBoard], security: []}
      operationId: thingsBoardLogIn
      summary: Exchange an API key, as the password, for tokens
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [password], properties: {username: *text, password: *text}}}}}
      responses: &tokens
        "200": {$ref: "#/components/responses/ThingsBoardTokens"}
        <<: &bodyFailures {"400": *failure, "401": *failure, "403": *failure, "413": *failure, "429": *failure, "503": *failure}
  /api/auth/token:
    post:
      <<: *keyless
      operationId: thingsBoardRefresh
      summary: Exchange a refresh token for new tokens
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [refreshToken], properties: {refreshToken: *text}}}}}
      responses: *tokens
  /api/v1/provision:
    post:
      <<: *keyless
      operationId: deviceProvision
      summary: Exchange a provisioner key's name and secret for credentials, as a new device
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [provisionDeviceKey, provisionDeviceSecret]
              properties:
                provisionDeviceKey: *text
                provisionDeviceSecret: *text
                deviceName: {type: string, description: The new device's id. It is random by default.}
                credentialsType: {type: string, enum: [ACCESS_TOKEN, MQTT_BASIC]}
                token: *text
                clientId: *text
                username: *text
                password: *text
                gateway: {type: boolean}
      responses:
        "200":
          description: The device's credentials, or why none was created.
          content: &provisioningResult
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [status]
                properties:
                  status: {type: string, enum: [SUCCESS, NOT_FOUND, FAILURE]}
                  credentialsType: {type: string, enum: [ACCESS_TOKEN, MQTT_BASIC]}
                  credentialsValue: {description: "The token, or an object with clientId, userName and password."}
                  errorMsg: *text
        "400": {description: The body is not such an object., content: {application/json: {}}}
        "413": *failure
        "429": {description: Too many attempts., content: *provisioningResult}
        "503": {description: The database is unavailable., content: {application/json: {}}}
  /api/v1/{token}/rpc:
    parameters: [&token {$ref: "#/components/parameters/token"}]
    get:
      <<: *keyless
      operationId: devicePoll
      summary: Wait for a command, as a device
      parameters: [{name: timeout, in: query, schema: {type: integer, default: 60000}, description: Milliseconds.}]
      responses:
        "200":
          description: A command.
          content: {application/json: {schema: {type: object, additionalProperties: false, required: [id, method], properties: {id: *count, method: *text, params: {description: Any JSON.}}}}}
        "408": {description: No command arrived within the timeout.}
        <<: *failures
    post:
      <<: *keyless
      operationId: deviceCallServer
      summary: Call the server, as a device
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [method], properties: {method: *text, params: {description: Any JSON.}}}}}
      responses:
        "200":
          description: The response body of the method's handler, or `{"error":{"code":…}}` with `no_handler`, `timeout`, `handler_error` or `rate_limited`.
          content: {application/json: {}}
        "400": {description: The body is not such an object., content: {application/json: {}}}
        "413": {description: The body is too large., content: {application/json: {}}}
        <<: {"401": *failure, "403": *failure, "429": *failure, "503": *failure}
  /api/v1/{token}/rpc/{id}:
    parameters: [*token, {name: id, in: path, required: true, schema: *text, description: The command's id.}]
    post:
      operationId: deviceReply
      summary: Reply to a command, as a device
      <<: &upload
        tags: [ThingsBoard]
        security: []
        requestBody: {content: {application/json: {}}}
        responses: {"200": {description: Accepted.}, <<: *bodyFailures}
  /api/v1/{token}/telemetry:
    parameters: [*token]
    post: {operationId: deviceTelemetry, summary: Republish telemetry on the bundled broker, <<: *upload}
  /api/v1/{token}/attributes:
    parameters: [*token]
    post: {operationId: deviceAttributes, summary: Republish attributes on the bundled broker, <<: *upload}
    get:
      <<: *keyless
      operationId: deviceGetAttributes
      summary: Request attributes, as a device
      responses: {"200": {description: "An empty object, since no attributes are stored.", content: {application/json: {}}}, <<: *failures}
  /api/v1/{token}/attributes/updates:
    get:
      <<: *keyless
      operationId: devicePollAttributes
      summary: Wait for an attribute update, as a device
      parameters: [*token, {name: timeout, in: query, schema: {type: integer, default: 60000}, description: Milliseconds.}]
      responses: {"408": {description: The timeout has passed. No update is ever sent.}, <<: *failures}
  /api/v1/{token}/claim:
    parameters: [*token]
    post: {operationId: deviceClaim, summary: Accept and discard a claim, <<: *upload}
