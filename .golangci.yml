version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # The layers of docs/architecture.md. Each rule denies the packages of one layer to the files of the lower layers.
    depguard:
      rules:
        layer-1:
          files:
            - "!$test"
            - "${base-path}/pending/**"
            - "${base-path}/internal/base/**"
          deny:
            - pkg: github.com/twoway/twoway/rpc
            - pkg: github.com/twoway/twoway/internal/auth
            - pkg: github.com/twoway/twoway/internal/registry
        layer-2:
          files:
            - "!$test"
            - "${base-path}/{pending,rpc}/**"
            - "${base-path}/internal/{base,auth,registry}/**"
          deny:
            - pkg: github.com/twoway/twoway/internal/transport$
            - pkg: github.com/twoway/twoway/internal/record
            - pkg: github.com/twoway/twoway/internal/devicestate
            - pkg: github.com/twoway/twoway/internal/endpoint
        layer-3:
          files:
            - "!$test"
            - "${base-path}/{pending,rpc}/**"
            - "${base-path}/internal/{base,auth,registry,record,devicestate,endpoint}/**"
            - "${base-path}/internal/transport/*.go"
          deny:
            - pkg: github.com/twoway/twoway/mqttbridge
            - pkg: github.com/twoway/twoway/internal/transport/httppoll
            - pkg: github.com/twoway/twoway/internal/idempotency
            - pkg: github.com/twoway/twoway/internal/inbound
            - pkg: github.com/twoway/twoway/internal/history
            - pkg: github.com/twoway/twoway/internal/eventlog
            - pkg: github.com/twoway/twoway/internal/webhook
            - pkg: github.com/twoway/twoway/internal/outbox
            - pkg: github.com/twoway/twoway/internal/events
            - pkg: github.com/twoway/twoway/internal/audit
            - pkg: github.com/twoway/twoway/internal/metrics
            - pkg: github.com/twoway/twoway/internal/tracing
            - pkg: github.com/twoway/twoway/internal/status
        layer-4:
          files:
            - "!$test"
            - "${base-path}/{pending,rpc,mqttbridge}/**"
            - "${base-path}/internal/{base,auth,registry,record,devicestate,endpoint,idempotency,outbox,events,audit}/**"
            - "${base-path}/internal/{eventlog,history,inbound,webhook,tracing}/**"
            - "${base-path}/internal/{metrics,status,transport}/**"
          deny:
            - pkg: github.com/twoway/twoway/internal/calls
            - pkg: github.com/twoway/twoway/internal/devices$
            - pkg: github.com/twoway/twoway/internal/admin
            - pkg: github.com/twoway/twoway/internal/enrollment
            - pkg: github.com/twoway/twoway/internal/sso
        layer-5:
          files:
            - "!$test"
            - "${base-path}/internal/sso/**"
            - "${base-path}/{pending,rpc,mqttbridge}/**"
            - "${base-path}/internal/{base,auth,registry,record,devicestate,endpoint,idempotency,outbox,events,audit}/**"
            - "${base-path}/internal/{eventlog,history,inbound,webhook,tracing}/**"
            - "${base-path}/internal/{metrics,status,calls,devices,admin,enrollment,transport}/**"
          deny:
            - pkg: github.com/twoway/twoway/internal/batch
            - pkg: github.com/twoway/twoway/internal/jobs
            - pkg: github.com/twoway/twoway/internal/schedules
            - pkg: github.com/twoway/twoway/internal/devicecsv
            - pkg: github.com/twoway/twoway/internal/hubexport
        layer-6:
          files:
            - "!$test"
            - "${base-path}/internal/sso/**"
            - "${base-path}/{pending,rpc,mqttbridge}/**"
            - "${base-path}/internal/{base,auth,registry,record,devicestate,endpoint,idempotency,outbox,events,audit}/**"
            - "${base-path}/internal/{eventlog,history,inbound,webhook,tracing}/**"
            - "${base-path}/internal/{metrics,status,calls,devices,admin,enrollment,batch,jobs,schedules,devicecsv,hubexport,transport}/**"
          deny:
            - pkg: github.com/twoway/twoway/httpapi
            - pkg: github.com/twoway/twoway/internal/store
            - pkg: github.com/twoway/twoway/internal/cluster
        layer-7:
          files:
            - "!$test"
            - "${base-path}/internal/sso/**"
            - "${base-path}/{pending,rpc,mqttbridge,httpapi}/**"
            - "${base-path}/internal/{base,auth,registry,record,devicestate,endpoint,idempotency,outbox,events,audit}/**"
            - "${base-path}/internal/{eventlog,history,inbound,webhook,tracing}/**"
            - "${base-path}/internal/{metrics,status,calls,devices,admin,enrollment,batch,jobs,schedules,devicecsv,hubexport,store,cluster}/**"
            - "${base-path}/internal/transport/**"
          deny:
            - pkg: github.com/twoway/twoway/internal/config
            - pkg: github.com/twoway/twoway/internal/server
        layer-8:
          files:
            - "!$test"
            - "${base-path}/internal/sso/**"
            - "${base-path}/{pending,rpc,mqttbridge,httpapi}/**"
            - "${base-path}/internal/{base,auth,registry,record,devicestate,endpoint,idempotency,outbox,events,audit}/**"
            - "${base-path}/internal/{eventlog,history,inbound,webhook,tracing}/**"
            - "${base-path}/internal/{metrics,status,calls,devices,admin,enrollment,batch,jobs,schedules,devicecsv,hubexport,store,cluster}/**"
            - "${base-path}/internal/{config,server,transport}/**"
          deny:
            - pkg: github.com/twoway/twoway/internal/cli
        clients:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/{client,simdevice,internal/cli}/**"
          deny:
            - pkg: github.com/twoway/twoway/
          allow:
            - github.com/twoway/twoway/client
            - github.com/twoway/twoway/internal/base/
    lll:
      line-length: 120
    misspell:
      ignore-rules:
        - mosquitto
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [lll]
        source: 'help:"' # a struct tag cannot be wrapped

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/twoway/twoway

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
