-- +goose Up
-- Cron schedules. A name that is used again gets a new id.
CREATE TABLE schedules (
    id           TEXT PRIMARY KEY,
    name         TEXT NOT NULL UNIQUE,
    key_name     TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    revision     BIGINT NOT NULL,
    paused       BOOLEAN NOT NULL,
    pause_reason TEXT NOT NULL,
    due_at       BIGINT NOT NULL, -- in Unix microseconds; 0 if nothing is to be done
    status       TEXT NOT NULL,   -- JSON, with the next occurrence and the latest runs
    definition   TEXT NOT NULL    -- JSON, with the cron expression and the job
);
CREATE INDEX schedules_by_due_at ON schedules (due_at);
