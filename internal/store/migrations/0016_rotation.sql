-- +goose Up

-- A key's id is the key_id of other tables. It was derived from the secret, which a rotation now replaces.
ALTER TABLE api_keys ADD COLUMN id TEXT NOT NULL DEFAULT '';
UPDATE api_keys SET id = substr(secret_hash, 1, 16);
-- As in definition, in Unix microseconds. 0 is never.
ALTER TABLE api_keys ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;
-- Empty, or a JSON array of the hashes that rotations have replaced, with the ends of their grace periods.
ALTER TABLE api_keys ADD COLUMN previous_secrets TEXT NOT NULL DEFAULT '';

-- Like api_keys.previous_secrets. PostgreSQL fixes the columns of a view when it is created.
DROP VIEW devices;
ALTER TABLE stored_devices ADD COLUMN previous_tokens TEXT NOT NULL DEFAULT '';
CREATE VIEW devices AS SELECT * FROM stored_devices
WHERE added_in + 0 <= (SELECT id FROM last_import)
    AND (removed_in + 0 = 0 OR removed_in + 0 > (SELECT id FROM last_import));

-- The index of stored_devices.previous_tokens. A row may be outdated, so a lookup checks the device.
CREATE TABLE previous_device_tokens (
    previous_hash TEXT NOT NULL,
    device        TEXT NOT NULL,
    PRIMARY KEY (previous_hash, device)
);
CREATE INDEX previous_device_tokens_by_device ON previous_device_tokens (device);
