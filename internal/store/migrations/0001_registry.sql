-- +goose Up
CREATE TABLE devices (
    id            TEXT PRIMARY KEY,
    token_hash    TEXT NOT NULL UNIQUE,
    name          TEXT NOT NULL,
    profile       TEXT NOT NULL,
    topic         TEXT NOT NULL,
    labels        TEXT NOT NULL, -- a JSON object; device_labels indexes it
    max_in_flight BIGINT NOT NULL,
    gateway       BOOLEAN NOT NULL,
    via           TEXT NOT NULL,
    uuid          TEXT NOT NULL UNIQUE,
    username      TEXT NOT NULL,
    client_id     TEXT NOT NULL,
    search_text   TEXT NOT NULL  -- id and name in lower case, which SQLite can only do for ASCII
);
CREATE INDEX devices_by_name ON devices (name, id) WHERE name <> '';
CREATE INDEX devices_by_topic ON devices (topic) WHERE topic <> '';
CREATE INDEX devices_by_gateway ON devices (via, id) WHERE via <> '';

CREATE TABLE device_labels (
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    device TEXT NOT NULL,
    PRIMARY KEY (name, value, device)
);

CREATE TABLE api_keys (
    name        TEXT PRIMARY KEY,
    secret_hash TEXT NOT NULL UNIQUE,
    definition  TEXT NOT NULL -- JSON: role, scopes and limits
);

CREATE TABLE limit_overrides (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- A row outlives its device, so that one registered again does not reuse ids.
CREATE TABLE wire_ids (
    device   TEXT PRIMARY KEY,
    reserved BIGINT NOT NULL
);

CREATE TABLE salts (
    name TEXT PRIMARY KEY,
    salt TEXT NOT NULL
);
