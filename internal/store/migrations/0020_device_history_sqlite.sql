-- +goose Up
-- Times are Unix microseconds.

-- The primary key keeps each share in order of age, for expiry and eviction, and makes an insert an append.
CREATE TABLE device_history (
    share       TEXT NOT NULL,
    entry_time  BIGINT NOT NULL,
    id          BIGINT NOT NULL,
    device      TEXT NOT NULL,
    is_presence BOOLEAN NOT NULL, -- reported by a bridge or an external broker
    size        BIGINT NOT NULL,  -- what the row counts against history.maxStored
    details     TEXT NOT NULL,    -- JSON
    PRIMARY KEY (share, entry_time, id)
) WITHOUT ROWID;
CREATE INDEX device_history_by_device ON device_history (device, entry_time, id);
CREATE INDEX device_history_presence ON device_history (device, entry_time, id) WHERE is_presence;

-- One row for each share in device_history.
CREATE TABLE device_history_shares (
    share TEXT PRIMARY KEY,
    size  BIGINT NOT NULL
);

-- The last sign of life, if it is later than last_seen_at. It changes often, so it has no index.
ALTER TABLE device_last_seen ADD COLUMN last_active_at BIGINT NOT NULL DEFAULT 0;

-- The history of a connection or call that started before this time is hidden.
ALTER TABLE deleted_devices ADD COLUMN deleted_at BIGINT NOT NULL DEFAULT 0;

-- To name the device of a failed login.
CREATE INDEX devices_by_username ON stored_devices (username) WHERE username <> '';
CREATE INDEX devices_by_client_id ON stored_devices (client_id) WHERE client_id <> '';
