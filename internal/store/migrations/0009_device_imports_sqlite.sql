-- +goose Up
-- For SQLite only. 0009_device_imports_postgres.sql makes the same changes in place.

-- Large imports, numbered without gaps. At most one is staging, and committing it is an update of its state.
CREATE TABLE device_imports (
    id         BIGINT PRIMARY KEY,
    state      TEXT NOT NULL,  -- staging, committed, pruning or pruned; the last two refer to its imported_changes
    owner      TEXT NOT NULL,  -- identifies the request that may stage devices
    expires_at BIGINT NOT NULL -- when it counts as abandoned or, once committed, its imported_changes may be pruned
);

-- What an import changes, for the nodes to replay. Devices are JSON, and device_before is empty for a new one.
CREATE TABLE imported_changes (
    import_id     BIGINT NOT NULL,
    device        TEXT NOT NULL,
    device_before TEXT NOT NULL,
    device_after  TEXT NOT NULL,
    PRIMARY KEY (import_id, device)
) WITHOUT ROWID;

-- A device has a second row while an import replaces it. The registry keeps tokens and UUIDs unique.
CREATE TABLE stored_devices (
    id            TEXT NOT NULL,
    token_hash    TEXT NOT NULL,
    name          TEXT NOT NULL,
    profile       TEXT NOT NULL,
    topic         TEXT NOT NULL,
    labels        TEXT NOT NULL, -- a JSON object; device_labels indexes it
    max_in_flight BIGINT NOT NULL,
    gateway       BOOLEAN NOT NULL,
    via           TEXT NOT NULL,
    uuid          TEXT NOT NULL,
    username      TEXT NOT NULL,
    client_id     TEXT NOT NULL,
    search_text   TEXT NOT NULL,             -- id and name in lower case, which SQLite can only do for ASCII
    added_in      BIGINT NOT NULL DEFAULT 0, -- the row is visible once this import is committed
    removed_in    BIGINT NOT NULL DEFAULT 0, -- and, unless this is 0, only until that one is
    PRIMARY KEY (id, added_in, removed_in)
);
INSERT INTO stored_devices SELECT *, 0, 0 FROM devices;
DROP TABLE devices;
CREATE INDEX devices_by_uuid ON stored_devices (uuid);
CREATE INDEX devices_by_name ON stored_devices (name, id) WHERE name <> '';
CREATE INDEX devices_by_topic ON stored_devices (topic) WHERE topic <> '';
CREATE INDEX devices_by_gateway ON stored_devices (via, id) WHERE via <> '';
CREATE INDEX devices_by_removal ON stored_devices (removed_in) WHERE removed_in <> 0;

-- The index of stored_devices.token_hash. It is a table so that an import can fill it separately, in order of hash.
CREATE TABLE device_tokens (
    hash_prefix     TEXT NOT NULL, -- the first 16 characters of token_hash
    device          TEXT NOT NULL,
    device_added_in BIGINT NOT NULL,
    PRIMARY KEY (hash_prefix, device, device_added_in)
) WITHOUT ROWID;
INSERT INTO device_tokens SELECT substr(token_hash, 1, 16), id, added_in FROM stored_devices ORDER BY 1;
-- +goose StatementBegin
CREATE TRIGGER delete_device_token AFTER DELETE ON stored_devices BEGIN
    DELETE FROM device_tokens
    WHERE hash_prefix = substr(old.token_hash, 1, 16) AND device = old.id AND device_added_in = old.added_in;
END;
-- +goose StatementEnd

ALTER TABLE device_labels RENAME TO old_device_labels;
CREATE TABLE device_labels (
    name     TEXT NOT NULL,
    value    TEXT NOT NULL,
    device   TEXT NOT NULL,
    added_in BIGINT NOT NULL DEFAULT 0, -- as in the device's row
    PRIMARY KEY (name, value, device, added_in)
) WITHOUT ROWID;
INSERT INTO device_labels SELECT *, 0 FROM old_device_labels;
DROP TABLE old_device_labels;

CREATE VIEW last_import AS SELECT coalesce(max(id), 0) AS id FROM device_imports WHERE state <> 'staging';

-- "+ 0" prevents the planner from choosing an index for these conditions.
CREATE VIEW devices AS SELECT * FROM stored_devices
WHERE added_in + 0 <= (SELECT id FROM last_import)
    AND (removed_in + 0 = 0 OR removed_in + 0 > (SELECT id FROM last_import));
