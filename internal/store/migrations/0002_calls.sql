-- +goose Up
-- Persistent commands, and calls that have an idempotency key. Times are Unix microseconds.
CREATE TABLE calls (
    id              TEXT PRIMARY KEY,
    device          TEXT NOT NULL,
    created_at      BIGINT NOT NULL,  -- also the order of a device's queue
    key_name        TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    in_outbox       BOOLEAN NOT NULL, -- a persistent command that is not final
    sender          TEXT NOT NULL,    -- the node whose attempt is in flight, if one is
    state           TEXT NOT NULL,
    wire_id         TEXT NOT NULL,    -- set while a reply may still come
    due_at          BIGINT NOT NULL,
    details         TEXT NOT NULL,    -- JSON: all that no query needs
    additional_info BYTEA,
    reply           BYTEA,
    params          BYTEA
);
CREATE INDEX calls_by_device ON calls (device, in_outbox, created_at);
CREATE INDEX calls_by_time ON calls (in_outbox, created_at);
CREATE INDEX calls_by_due ON calls (due_at);
CREATE INDEX calls_by_sender ON calls (sender) WHERE sender <> '';
CREATE INDEX calls_by_wire_id ON calls (device, wire_id) WHERE wire_id <> '';
CREATE UNIQUE INDEX calls_by_key ON calls (key_name, idempotency_key) WHERE idempotency_key <> '';
