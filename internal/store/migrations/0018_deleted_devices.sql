-- +goose Up
-- The ids of deleted devices, which a client certificate may not register again.
CREATE TABLE deleted_devices (
    id TEXT PRIMARY KEY
);

-- Earlier formats have no record of a deletion, but these rows outlive their device.
INSERT INTO deleted_devices (id)
SELECT device FROM (SELECT device FROM wire_ids UNION SELECT device FROM calls) used
WHERE NOT EXISTS (SELECT 1 FROM devices WHERE devices.id = used.device);
