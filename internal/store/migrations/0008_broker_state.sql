-- +goose Up
-- The bundled broker's state. Times are Unix microseconds. A key_id is the first 16 characters of the key's
-- secret_hash, or empty for the built-in key.

CREATE TABLE retained_messages (
    topic       TEXT PRIMARY KEY,
    revision    BIGINT NOT NULL, -- increases in the order of the commits; each node reads what follows its last one
    retained_at BIGINT NOT NULL, -- a write with an earlier one is ignored
    delete_at   BIGINT NOT NULL, -- 0 for never
    owner       TEXT NOT NULL,   -- the device that owns the topic, or empty
    device      TEXT NOT NULL,   -- the publisher, or empty if it is a key
    key_name    TEXT NOT NULL,
    key_id      TEXT NOT NULL,
    details     TEXT NOT NULL,   -- JSON
    payload     BYTEA            -- NULL records a deletion
);
CREATE INDEX retained_messages_by_revision ON retained_messages (revision);
CREATE INDEX retained_messages_by_owner ON retained_messages (owner);
CREATE INDEX retained_messages_by_expiry ON retained_messages (delete_at) WHERE delete_at > 0;

-- At most one row. Its lock serializes the writers of retained_messages.
CREATE TABLE retained_revision (
    id       BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL
);

CREATE TABLE application_sessions (
    id             TEXT PRIMARY KEY,
    key_name       TEXT NOT NULL,
    key_id         TEXT NOT NULL,
    client_id_hash TEXT NOT NULL,
    holder         TEXT NOT NULL, -- the cluster node that may write the session, or empty
    state          TEXT NOT NULL, -- JSON
    subscriptions  TEXT NOT NULL  -- a JSON array, oldest first
);
CREATE INDEX application_sessions_by_name ON application_sessions (key_name, client_id_hash);

CREATE TABLE queued_messages (
    session_id TEXT NOT NULL,
    sequence   BIGINT NOT NULL,
    details    TEXT NOT NULL, -- JSON
    payload    BYTEA,
    PRIMARY KEY (session_id, sequence)
);

-- The cluster nodes whose sessions no other node adopts.
CREATE TABLE session_holder_leases (
    holder     TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
