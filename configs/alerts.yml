# Prometheus alert rules. They expect the scrape job to be named twoway, as in prometheus.yml.
groups:
  - name: twoway
    rules:
      - alert: TwowayDown
        expr: up{job="twoway"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives no metrics: it is down, or its key was deleted."
      - alert: TwowayNotReady
        expr: twoway_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot carry calls. GET /readyz says why."
      - alert: TwowayUnavailable
        expr: sum by (instance) (rate(twoway_calls_total{outcome="unavailable"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps answering 503. Look at its disk, broker, Redis and database."
      - alert: TwowayCommandsInDoubt
        expr: sum(rate(twoway_calls_in_doubt_total[5m])) / sum(rate(twoway_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls get no answer, and may have run. GET /calls?state=failed lists them."
      - alert: TwowayPersistentCommandsFail
        expr: sum(increase(twoway_persistent_ended_total{outcome!~"ok|cancelled"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Persistent commands have expired or failed. GET /calls?state=failed lists them."
      - alert: TwowayNearALimit
        expr: |
          sum by (limit) (twoway_limit_used{limit=~"global|oneway"}) / max by (limit) (twoway_limit) > 0.8
          or twoway_limit_used{limit=~"globalQueue|bytes"} / twoway_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of limits.{{ $labels.limit }} is in use."
      - alert: TwowayDevicesLost
        expr: sum(twoway_devices_online) < 0.8 * sum(twoway_devices_online offset 30m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the devices have gone offline in half an hour."
      - alert: TwowayNearTheFileLimit
        expr: process_open_fds{job="twoway"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors. Raise its limit."
      - alert: TwowayLacksTheSecretKey
        expr: twoway_endpoints_undecryptable > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a missing or different secret key, and sends nothing to a {{ $labels.kind }}."
      - alert: TwowayAuditLosesLines
        expr: increase(twoway_audit_lost_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log."
