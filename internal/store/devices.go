package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"encoding/json/v2"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

const (
	deviceColumns = "id, token_hash, name, profile, topic, labels, " +
		"max_in_flight, gateway, via, uuid, username, client_id, previous_tokens, sas_keys, disabled"
	labelColumns  = "name, value, device, added_in"
	selectDevices = "SELECT " + deviceColumns + " FROM devices "
)

type deviceReader struct{ db preparer }

// Device implements registry.DeviceReader.
func (r deviceReader) Device(ctx context.Context, id string) (*registry.Device, error) {
	return selectOne(ctx, r.db, scanDevice, selectDevices+"WHERE id = $1", id)
}

// DeviceByToken implements registry.DeviceReader.
func (r deviceReader) DeviceByToken(ctx context.Context, token auth.Hash) (*registry.Device, error) {
	query := "SELECT " + deviceColumns + buildTokenMatch(r.db, "devices", "$1")
	device, err := selectOne(ctx, r.db, scanDevice, query, formatHash(token))
	if device != nil || err != nil {
		return device, err
	}
	return findByPreviousToken(ctx, r.db, "devices", token)
}

// DeviceByUUID implements registry.DeviceReader.
func (r deviceReader) DeviceByUUID(ctx context.Context, uuid string) (*registry.Device, error) {
	return selectOne(ctx, r.db, scanDevice, selectDevices+"WHERE uuid = $1", uuid)
}

func scanDevice(rows *sql.Rows) (*registry.Device, error) {
	var d registry.Device
	var token, labels, previousTokens string
	err := rows.Scan(&d.ID, &token, &d.Name, &d.Profile, &d.Topic, &labels,
		&d.MaxInFlight, &d.Gateway, &d.Via, &d.UUID, &d.Username, &d.ClientID, &previousTokens, &d.SASKeys, &d.Disabled)
	if err != nil {
		return nil, err
	}
	d.PreviousTokens, err = decodeOptionalJSON[auth.PreviousSecrets](previousTokens)
	if err != nil {
		return nil, err
	}
	d.TokenHash, err = parseHash(token)
	if err != nil || labels == "{}" {
		return &d, err
	}
	return &d, json.Unmarshal([]byte(labels), &d.Labels)
}

// insertDeviceRows inserts the devices that changes create or update. They are visible from import addedIn on.
func (w *registryWriter) insertDeviceRows(ctx context.Context, addedIn int64, changes []registry.Change) error {
	var deviceRows, labelRows [][]any
	for _, c := range changes {
		d := c.After
		if d == nil {
			continue
		}
		labels, errLabels := json.Marshal(d.Labels)
		previousTokens, errTokens := encodeOptionalJSON(d.PreviousTokens)
		if err := cmp.Or(errLabels, errTokens); err != nil {
			return err
		}
		searchText := norm.NFC.String(strings.ToLower(d.ID + "\n" + d.Name))
		deviceRows = append(deviceRows, []any{
			d.ID, formatHash(d.TokenHash), d.Name, d.Profile, d.Topic, string(labels),
			d.MaxInFlight, d.Gateway, d.Via, d.UUID, d.Username, d.ClientID, previousTokens, string(d.SASKeys), d.Disabled,
			searchText, addedIn,
		})
		for name, value := range d.Labels {
			labelRows = append(labelRows, []any{name, value, d.ID, addedIn})
		}
	}
	if err := w.tx.insertRows(ctx, "stored_devices", deviceColumns+", search_text, added_in", deviceRows); err != nil {
		return err
	}
	if err := w.tx.insertRows(ctx, "device_labels", labelColumns, labelRows); err != nil {
		return err
	}
	if w.tokenBuffer != nil {
		w.tokenBuffer.addEntries(listTokenEntries(changes))
		return nil
	}
	return insertTokenEntries(ctx, w.tx, addedIn, listTokenEntries(changes))
}

// deleteDeviceRows deletes the rows of stored_devices that match condition, with their labels.
func deleteDeviceRows(ctx context.Context, tx *transaction, condition string, args ...any) error {
	labels := "json_each(d.labels)"
	if tx.postgres {
		labels = "json_each_text(CAST(d.labels AS JSON))"
	}
	deleteLabels := "DELETE FROM device_labels WHERE (" + labelColumns + ") IN (SELECT l.key, l.value, d.id, d.added_in " +
		"FROM (SELECT id, added_in, labels FROM stored_devices WHERE " + condition + ") d, " + labels + " l)"
	if err := tx.exec(ctx, deleteLabels, args...); err != nil {
		return err
	}
	return tx.exec(ctx, "DELETE FROM stored_devices WHERE "+condition, args...)
}

func formatHash(hash auth.Hash) string { return hex.EncodeToString(hash[:]) }

func parseHash(text string) (hash auth.Hash, err error) {
	decoded, err := hex.DecodeString(text)
	copy(hash[:], decoded)
	return hash, err
}
