# Every setting, at its default. Copy the lines that you change into a file of your own:
#   gateway serve --config FILE
# Sizes take units such as 64KiB or 1MiB; durations need one of ms, s, m, h.

data: ./data          # the database and admin.key
node: ""              # this gateway's name in /status; the host's name if empty
shutdownGrace: 20s    # how long calls in flight get after SIGTERM
maxStrangers: 10000   # connections to any port that are not yet authenticated; beyond it, some are closed
trustedProxies: []    # CIDRs whose X-Forwarded-For, and with mqtt.proxyProtocol PROXY header, is used: docs/cluster.md

# A cluster needs both, and then uses no data directory: docs/cluster.md.
redis: ""             # redis://host:6379
database: ""          # postgres://user@host/twoway

log:
  level: info         # debug adds a line for each call, without params or replies
  format: text        # or json

audit:
  file: ""            # who called what and who changed what, as JSON lines: docs/monitoring.md

# Work in flight. PATCH /limits changes these while running, and then overrides this file.
# If there are several API keys, each leaves a part of the shared ones to the others: docs/api.md.
limits:
  device: 4           # commands in flight to one device, unless it has a maxInFlight
  deviceQueue: 64     # callers waiting for one device
  global: 10000       # two-way commands in flight
  oneway: 10000       # one-way commands in flight
  globalQueue: 50000  # all callers waiting, for whatever reason
  bytes: 256MiB       # bodies, unread responses and unread events held at once
  deviceRate: 0       # commands a second admitted for one device; 0 is no limit

calls:
  timeout: 10s
  maxTimeout: 10m

sizes:
  body: 1MiB          # of a call, and of any request that has no limit of its own
  reply: 1MiB
  nesting: 256        # levels of JSON in params
  import: 64MiB       # POST /devices
  batch: 32MiB
  batchCalls: 100000

persistent:
  timeout: 24h
  maxTimeout: 720h
  maxDelay: 8784h     # how far ahead notBefore may be: 366 days
  maxQueued: 1000     # open commands of one device
  maxRetries: 100
  attempt: 30s        # how long one attempt holds its permits; progress restarts it
  backoff: 5s         # before the first resend where presence is unknown; it doubles up to an hour
  replyGrace: 5s      # after a start, how long a command that the stop interrupted waits for its reply

records:
  count: 20000        # ordinary calls kept of each outcome: succeeded, sent but failed, not sent
  bytes: 64MiB        # half for the first of those, and a quarter for each of the others
  keepPersistent: 168h  # after the command has ended
  keepKeyed: 24h      # calls with an Idempotency-Key
  maxStored: 16GiB    # stored data at which calls that need storing get 503; a large key or device gets it from 3/4

events:
  maxStreams: 100
  maxUnread: 8MiB     # a reader that is further behind is disconnected
  keep: 168h          # entries of the event log
  maxStored: 4GiB     # above it, the key with the most bytes in the event log loses its oldest entries

# Each device's connections, failed logins and calls: docs/history.md.
history:
  maxRate: 200        # ordinary calls a second that one node stores, failures first; the others are counted
  keep: 168h
  maxStored: 2GiB     # above it, the source with the most bytes loses its oldest entries

# Webhooks and handlers: docs/webhooks.md.
endpoints:
  maxWebhooks: 100
  maxHandlers: 100
  maxSize: 16KiB      # of one endpoint's URL and patterns
  maxTimeout: 1m      # of a handler

webhooks:
  timeout: 10s        # of one attempt
  retryFor: 72h       # from an event's first failed attempt
  maxInFlight: 64     # concurrent requests to one webhook

# Calls from devices to handlers, on each node: docs/handlers.md.
inbound:
  device: 16          # in flight from one device
  global: 1000        # in flight from all; the last quarter is for devices that have none in flight
  maxRequest: 256KiB  # a device's payload
  maxResult: 256KiB   # a handler's response body
  repeatWindow: 5m    # how long after its result a retransmitted message is recognized

# Jobs: docs/jobs.md.
jobs:
  maxOpen: 1000       # that have not ended
  maxOpenPerKey: 250
  maxTargets: 2000000 # devices of one job
  maxStoredTargets: 10000000 # of one key's jobs; beyond it, the key's oldest ended jobs are deleted
  maxDeadline: 2160h
  keep: 720h          # how long a job and its results are retained after its end

# Cron schedules: docs/jobs.md.
schedules:
  maxCount: 1000
  maxPerKey: 100
  maxSize: 64KiB      # of one schedule's method, params and targets
  keepRuns: 20        # the latest runs that each schedule shows

# Devices that a provisioner key or a client certificate creates: docs/access.md.
enrollment:
  rate: 50            # a second on each node, for each key and for all certificates; 0 is no limit
  maxDevices: 2000000 # registered devices, beyond which only an admin key creates more
  maxDeletedIds: 1000000 # stored exactly; earlier ones move to a filter of a fixed size
  connectionTimeout: 1m # how long an MQTT connection for ThingsBoard's provisioning stays open

http:
  addr: 127.0.0.1:8080
  headerTimeout: 10s
  bodyTimeout: 30s    # for the whole request to arrive
  writeTimeout: 30s   # for the caller to read a response
  idleTimeout: 2m
  maxHeader: 32KiB
  maxLogouts: 10000   # of ThingsBoard's routes, stored for each API key; a further one also ends its oldest logins
  tls:                # PEM files, read again on SIGHUP: docs/tls.md
    cert: ""          # with a cert and key, addr speaks only HTTPS
    key: ""
    clientCA: ""      # every caller then needs a certificate from it, as well as an API key

# Single sign-on: docs/sso.md.
oidc:
  issuer: ""          # off if empty
  clientId: ""        # of the console
  clientSecret: ""    # empty for a public client
  audience: ""        # of bearer tokens; clientId if empty
  claim: groups
  scope: ""           # that the console requests besides openid; if empty, profile and the claim's name
  ca: ""              # the system's CA pool if empty
  refreshInterval: 5m # of the provider's signing keys
  # keys: {operators: pumps, admins: admin}  # from a group to the name of an API key

# The bundled broker. With broker.url it is off, unless addr or tls is given.
mqtt:
  # addr: 127.0.0.1:1883
  tls:
    addr: ""          # if empty, TLS takes over mqtt.addr, or else 127.0.0.1:8883
    cert: ""
    key: ""
    clientCA: ""      # a certificate from it logs in the device whose id is its Common Name
    autoRegister: false # and registers that device if it is new: docs/tls.md
    webSocketCertificates: false # also over WebSocket; the HTTPS port then asks for an optional certificate
  webSocket: true     # at /mqtt and /$iothub/websocket on the HTTP port
  proxyProtocol: false  # accept a PROXY v1 or v2 header from trustedProxies, before TLS
  connectTimeout: 10s
  ackTimeout: 30s     # a connection that neither acknowledges nor replies to a command, or reads nothing, is closed
  sessionExpiry: 24h  # the longest that a device's or an application's session outlives its connection
  maxConnect: 16KiB
  maxMessage: 1MiB    # of anything but a reply
  maxUnsent: 8MiB     # to one connection, which is then closed
  maxUnsentTotal: 256MiB  # beyond it, connections with over 64 KiB unsent are closed; one device or key may use half
  maxConnections: 200000  # and at most nine tenths of the limit on open files
  maxConnectionsEach: 10000 # of one API key, and at most half of maxConnections
  maxSubscriptions: 1000  # of one connection
  maxFiltersTotal: 500000 # subscriptions of all, apart from those to commands; one device or key may use half
  maxSessions: 2000       # applications' sessions that outlive their connection
  maxSessionsEach: 1000   # of one API key, and at most half of maxSessions
  maxRetained: 256MiB     # counting about 0.5 KiB for each level of each topic
  maxRetainedEach: 16MiB  # of one device or API key, and at most half of maxRetained
  maxSubDevices: 10000    # that one ThingsBoard gateway may register, over all its connections and nodes

# An external broker: docs/external-broker.md.
broker:
  url: ""             # mqtt://, mqtts://, ws:// or wss://
  # username: twoway
  # passwordFile: /etc/twoway/broker.password
  # qos: 0
  clientId: ""        # random if empty
  ca: ""              # the system's CA pool if empty
  cert: ""
  key: ""
  version: auto       # 5 if the broker has it, else 3.1.1
  timeout: 10s        # for each response from the broker, and each write to it
  alpn: []            # TLS application protocols; AWS IoT Core on port 443 needs x-amzn-mqtt-ca
  maxPacket: 0        # the broker's packet limit; with 0 the gateway uses the announced one, or probes it
  maxUnsent: 256MiB   # commands that the broker has yet to read
  maxTracedPacket: 1KiB  # a command that would exceed it omits traceparent; at most your devices' Maximum Packet Size

presence:
  settleTime: 1s      # on an external broker, how long commands wait after a device has published online

# Custom profiles: docs/profiles.md.
# profiles:
#   boiler:
#     request:  {topic: "plant/{device}/cmd", body: '{"op":{method},"args":{params},"meta":{"ref":{id}}}'}
#     reply:    {topic: "plant/{device}/ack", id: meta.ref, result: data, error: {path: status, equals: failed}}
#     presence: {topic: "plant/{device}/state", online: up, offline: down}

# Devices on an external broker that need no registration.
# routes:
#   - {match: "shelly*", profile: shelly}
