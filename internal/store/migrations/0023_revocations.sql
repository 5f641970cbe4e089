-- +goose Up
-- Times are Unix microseconds.

-- Orders the deletions, so that the oldest can be moved to deleted_id_filter without a scan.
ALTER TABLE deleted_devices ADD COLUMN deletion_number BIGINT NOT NULL DEFAULT 0;
UPDATE deleted_devices SET deletion_number = numbered.deletion_number
FROM (SELECT id, row_number() OVER (ORDER BY deleted_at) AS deletion_number FROM deleted_devices) AS numbered
WHERE numbered.id = deleted_devices.id;
CREATE INDEX deleted_devices_by_number ON deleted_devices (deletion_number);

-- A blocked Bloom filter of the ids that no longer fit in deleted_devices.
CREATE TABLE deleted_id_filter (
    block      BIGINT PRIMARY KEY,
    bits       BIGINT NOT NULL,
    deleted_at BIGINT NOT NULL -- the latest of the block's ids
);

-- The logins of ThingsBoard's routes that have ended, until their tokens expire.
CREATE TABLE logouts (
    key_name     TEXT NOT NULL,
    login_id     TEXT NOT NULL,    -- a version 7 UUID
    ends_earlier BOOLEAN NOT NULL, -- all earlier logins of the key have ended too
    expires_at   BIGINT NOT NULL,
    PRIMARY KEY (key_name, login_id)
);
CREATE INDEX logouts_by_expiry ON logouts (expires_at);
CREATE INDEX logouts_ending_earlier ON logouts (key_name, login_id) WHERE ends_earlier;
