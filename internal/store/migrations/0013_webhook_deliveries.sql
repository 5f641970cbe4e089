-- +goose Up
-- Times are Unix microseconds.

-- Tasks that one node of a cluster runs at a time.
CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    holder     TEXT NOT NULL,
    expires_at BIGINT NOT NULL -- on the database's clock
);

CREATE TABLE webhook_checkpoints (
    webhook_id    TEXT PRIMARY KEY,
    fencing_token TEXT NOT NULL, -- of the only worker that may write this row and the webhook's retries
    checkpoint    TEXT NOT NULL  -- JSON
);

-- The events at or before a checkpoint's position that are not delivered yet.
CREATE TABLE webhook_retries (
    webhook_id      TEXT NOT NULL,
    position        BIGINT NOT NULL, -- in event_log
    failure_count   BIGINT NOT NULL,
    first_failed_at BIGINT NOT NULL,
    due_at          BIGINT NOT NULL,
    PRIMARY KEY (webhook_id, position)
);
CREATE INDEX webhook_retries_by_due_at ON webhook_retries (webhook_id, due_at);
