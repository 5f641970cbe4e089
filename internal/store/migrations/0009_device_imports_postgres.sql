-- +goose Up
-- For PostgreSQL only. 0009_device_imports_sqlite.sql explains the columns.

CREATE TABLE device_imports (
    id         BIGINT PRIMARY KEY,
    state      TEXT NOT NULL,
    owner      TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE imported_changes (
    import_id     BIGINT NOT NULL,
    device        TEXT COLLATE "C" NOT NULL,
    device_before TEXT NOT NULL,
    device_after  TEXT NOT NULL,
    PRIMARY KEY (import_id, device)
);

ALTER TABLE changes ADD COLUMN import_id BIGINT NOT NULL DEFAULT 0;

ALTER TABLE devices RENAME TO stored_devices;
ALTER TABLE stored_devices
    ADD COLUMN added_in BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN removed_in BIGINT NOT NULL DEFAULT 0,
    DROP CONSTRAINT devices_pkey,
    DROP CONSTRAINT devices_token_hash_key,
    DROP CONSTRAINT devices_uuid_key,
    ADD PRIMARY KEY (id, added_in, removed_in);
CREATE INDEX devices_by_token ON stored_devices (token_hash);
CREATE INDEX devices_by_uuid ON stored_devices (uuid);
CREATE INDEX devices_by_removal ON stored_devices (removed_in) WHERE removed_in <> 0;

ALTER TABLE device_labels
    ADD COLUMN added_in BIGINT NOT NULL DEFAULT 0,
    DROP CONSTRAINT device_labels_pkey,
    ADD PRIMARY KEY (name, value, device, added_in);

CREATE VIEW last_import AS SELECT coalesce(max(id), 0) AS id FROM device_imports WHERE state <> 'staging';

CREATE VIEW devices AS SELECT * FROM stored_devices
WHERE added_in + 0 <= (SELECT id FROM last_import)
    AND (removed_in + 0 = 0 OR removed_in + 0 > (SELECT id FROM last_import));
