-- +goose Up
-- For PostgreSQL only. 0010_call_options_sqlite.sql explains the columns and indexes.

ALTER TABLE calls
    ADD COLUMN not_before BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN replace_key TEXT COLLATE "C" NOT NULL DEFAULT '',
    ADD COLUMN job TEXT COLLATE "C" NOT NULL DEFAULT '';

CREATE INDEX outbox_by_device ON calls
    (device, (CASE WHEN not_before > created_at THEN not_before ELSE created_at END), created_at, not_before)
    WHERE in_outbox = TRUE;
CREATE INDEX outbox_by_not_before ON calls (not_before, device) WHERE in_outbox = TRUE;
CREATE INDEX outbox_by_replace_key ON calls (device, key_name, replace_key, created_at)
    WHERE in_outbox = TRUE AND replace_key <> '';
CREATE INDEX calls_by_job ON calls (job, in_outbox, created_at) WHERE job <> '';

-- The JSON operators reject details that contain \u0000. The pattern cannot match in a string, whose quotes are escaped.
CREATE INDEX calls_by_end ON calls (CAST(substring(details FROM '"endedAt":([0-9]+)') AS BIGINT), id)
    WHERE state IN ('succeeded', 'failed', 'cancelled');
