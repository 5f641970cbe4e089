-- +goose Up

-- A listing of failed or cancelled calls does not read the successes between them.
CREATE INDEX failures_by_time ON calls (in_outbox, state, created_at) WHERE state IN ('failed', 'cancelled');
CREATE INDEX failures_by_device ON calls (device, in_outbox, state, created_at) WHERE state IN ('failed', 'cancelled');
