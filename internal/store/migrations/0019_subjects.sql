-- +goose Up

-- The subject of the identity provider's user who has made the call or job. It is empty for an API key.
ALTER TABLE calls ADD COLUMN subject TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN subject TEXT NOT NULL DEFAULT '';

-- An idempotency key is unique for a subject, or else for an API key, whose name and id have no slash.
DROP INDEX calls_by_key;
CREATE UNIQUE INDEX calls_by_key
    ON calls ((CASE WHEN subject = '' THEN key_name ELSE '/' || subject END), idempotency_key)
    WHERE idempotency_key <> '';
DROP INDEX jobs_by_key;
CREATE UNIQUE INDEX jobs_by_key
    ON jobs ((CASE WHEN subject = '' THEN key_id ELSE '/' || subject END), idempotency_key)
    WHERE idempotency_key <> '';
