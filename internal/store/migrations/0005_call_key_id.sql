-- +goose Up

-- Identifies a persistent command's API key, whose name may be used again after its deletion. It is empty for the built-in key.
ALTER TABLE calls ADD COLUMN key_id TEXT NOT NULL DEFAULT '';

UPDATE calls SET key_id = coalesce((SELECT substr(secret_hash, 1, 16) FROM api_keys WHERE name = key_name), 'deleted')
WHERE in_outbox = TRUE AND key_name <> 'admin';

CREATE INDEX calls_by_key_id ON calls (key_id, id) WHERE in_outbox = TRUE AND key_id <> '';
