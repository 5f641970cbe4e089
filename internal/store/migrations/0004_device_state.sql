-- +goose Up
-- What outlives a device's connection. Times are Unix microseconds.
-- There are no foreign keys, because PostgreSQL's registry writer updates a device by deleting and inserting its row.

-- Devices that have connected to the bundled broker, or polled over HTTP.
CREATE TABLE device_last_seen (
    device       TEXT PRIMARY KEY,
    last_seen_at BIGINT NOT NULL, -- written at the first connection, and when direct_only becomes true
    direct_only  BOOLEAN NOT NULL -- the device has used an API that no external broker can carry
);
CREATE INDEX device_last_seen_by_time ON device_last_seen (last_seen_at, device);

-- Devices' persistent MQTT sessions. They hold subscriptions, and never messages.
CREATE TABLE device_sessions (
    device         TEXT NOT NULL,
    client_id_hash TEXT NOT NULL,   -- some devices use their token as the client id
    device_uuid    TEXT NOT NULL,
    generation     BIGINT NOT NULL, -- increases with each connection; a write with a lower one is ignored
    expires_at     BIGINT NOT NULL,
    subscriptions  TEXT NOT NULL,   -- a JSON array, oldest first
    PRIMARY KEY (device, client_id_hash)
);
CREATE INDEX device_sessions_by_expiry ON device_sessions (expires_at);

-- Sub-devices that a ThingsBoard gateway has connected, and not disconnected since.
CREATE TABLE connected_sub_devices (
    device  TEXT PRIMARY KEY,
    gateway TEXT NOT NULL
);
CREATE INDEX connected_sub_devices_by_gateway ON connected_sub_devices (gateway);

-- Registrations of sub-devices that are in progress, and count against mqtt.maxSubDevices.
CREATE TABLE sub_device_reservations (
    gateway    TEXT NOT NULL,
    device     TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (gateway, device)
);
