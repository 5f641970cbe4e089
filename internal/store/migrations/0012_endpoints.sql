-- +goose Up
-- Webhooks and handlers. A name that is used again gets a new id.
CREATE TABLE endpoints (
    id         TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL, -- JSON, with the URL's credentials masked
    ciphertext TEXT NOT NULL, -- of the signing secret and the URL's credentials
    UNIQUE (kind, name)
);
