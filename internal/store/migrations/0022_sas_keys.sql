-- +goose Up

-- Empty, or a JSON array with the encrypted SAS key of each of the API key's secrets.
ALTER TABLE api_keys ADD COLUMN sas_keys TEXT NOT NULL DEFAULT '';

-- PostgreSQL fixes the columns of a view when it is created.
DROP VIEW devices;
-- Up to two ciphertexts, separated by a space.
ALTER TABLE stored_devices ADD COLUMN sas_keys TEXT NOT NULL DEFAULT '';
ALTER TABLE stored_devices ADD COLUMN disabled BOOLEAN NOT NULL DEFAULT FALSE;
CREATE VIEW devices AS SELECT * FROM stored_devices
WHERE added_in + 0 <= (SELECT id FROM last_import)
    AND (removed_in + 0 = 0 OR removed_in + 0 > (SELECT id FROM last_import));

-- Finds a ciphertext, to check that a node has the secret key. Its column is short, and has no other use.
CREATE INDEX devices_with_sas_keys ON stored_devices (added_in) WHERE sas_keys <> '';
