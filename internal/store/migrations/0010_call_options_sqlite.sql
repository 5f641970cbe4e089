-- +goose Up
-- For SQLite only.

-- These columns repeat fields of details, for the indexes.
ALTER TABLE calls ADD COLUMN not_before BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN replace_key TEXT NOT NULL DEFAULT '';
ALTER TABLE calls ADD COLUMN job TEXT NOT NULL DEFAULT '';

-- The order of a device's queue. With not_before in the index, a deferred command is skipped without reading its row.
CREATE INDEX outbox_by_device ON calls
    (device, (CASE WHEN not_before > created_at THEN not_before ELSE created_at END), created_at, not_before)
    WHERE in_outbox = TRUE;
CREATE INDEX outbox_by_not_before ON calls (not_before, device) WHERE in_outbox = TRUE;
CREATE INDEX outbox_by_replace_key ON calls (device, key_name, replace_key, created_at)
    WHERE in_outbox = TRUE AND replace_key <> '';
CREATE INDEX calls_by_job ON calls (job, in_outbox, created_at) WHERE job <> '';

-- Unlike a stored column, this needs no rewrite of the existing rows. Each write computes it, so the condition saves
-- parsing the details of an open call.
ALTER TABLE calls ADD COLUMN ended_at BIGINT
    GENERATED ALWAYS AS (CASE WHEN state <> 'queued' AND state <> 'running' THEN details ->> 'endedAt' END) VIRTUAL;
CREATE INDEX calls_by_end ON calls (ended_at, id) WHERE state IN ('succeeded', 'failed', 'cancelled');
