-- +goose Up
-- For SQLite only.

-- A listing of failed or cancelled calls in order of ending does not read the successes between them.
CREATE INDEX failures_by_end ON calls (state, ended_at, id) WHERE state IN ('failed', 'cancelled');
