-- +goose Up
-- Times are Unix microseconds.

CREATE TABLE event_log (
    position   BIGINT PRIMARY KEY,
    size       BIGINT NOT NULL, -- what the row counts against events.maxStored
    event_time BIGINT NOT NULL,
    key_name   TEXT NOT NULL,
    type       TEXT NOT NULL,
    device     TEXT NOT NULL,
    payload    BYTEA            -- for a call, its columns as a CBOR map; otherwise JSON
);

-- At most one row. Its lock serializes the writers of event_log and event_log_shares.
CREATE TABLE event_log_state (
    id              BIGINT PRIMARY KEY,
    head            BIGINT NOT NULL,
    deleted_through BIGINT NOT NULL,
    size            BIGINT NOT NULL
);

-- One row for each key_name in event_log.
CREATE TABLE event_log_shares (
    key_name        TEXT PRIMARY KEY,
    size            BIGINT NOT NULL,
    deleted_through BIGINT NOT NULL -- the key has no entry at or before this position
);

-- The entries that have no position yet.
CREATE TABLE pending_events (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    size       BIGINT NOT NULL,
    event_time BIGINT NOT NULL,
    key_name   TEXT NOT NULL,
    type       TEXT NOT NULL,
    device     TEXT NOT NULL,
    payload    BYTEA
);
