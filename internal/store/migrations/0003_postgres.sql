-- +goose Up
-- For PostgreSQL only.

-- Text orders by its bytes, as in SQLite, whatever the database's collation.
ALTER TABLE devices
    ALTER id TYPE TEXT COLLATE "C",
    ALTER token_hash TYPE TEXT COLLATE "C",
    ALTER name TYPE TEXT COLLATE "C",
    ALTER topic TYPE TEXT COLLATE "C",
    ALTER via TYPE TEXT COLLATE "C",
    ALTER uuid TYPE TEXT COLLATE "C";
ALTER TABLE device_labels
    ALTER name TYPE TEXT COLLATE "C",
    ALTER value TYPE TEXT COLLATE "C",
    ALTER device TYPE TEXT COLLATE "C";
ALTER TABLE wire_ids
    ALTER device TYPE TEXT COLLATE "C";
ALTER TABLE calls
    ALTER id TYPE TEXT COLLATE "C",
    ALTER device TYPE TEXT COLLATE "C",
    ALTER key_name TYPE TEXT COLLATE "C",
    ALTER idempotency_key TYPE TEXT COLLATE "C",
    ALTER sender TYPE TEXT COLLATE "C",
    ALTER wire_id TYPE TEXT COLLATE "C";

-- What the nodes have changed in the registry. Versions have no gaps, and the newest row is never pruned.
CREATE TABLE changes (
    version       BIGINT PRIMARY KEY,
    made_at       TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp(),
    origin        TEXT NOT NULL,
    subject       TEXT NOT NULL,
    device_before TEXT NOT NULL, -- JSON, or empty
    device_after  TEXT NOT NULL
);
CREATE INDEX changes_by_time ON changes (made_at);
