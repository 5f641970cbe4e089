-- +goose Up
-- For PostgreSQL only.

-- A listing of failed or cancelled calls in order of ending does not read the successes between them.
CREATE INDEX failures_by_end ON calls (state, CAST(substring(details FROM '"endedAt":([0-9]+)') AS BIGINT), id)
    WHERE state IN ('failed', 'cancelled');
