package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"fmt"

	"github.com/pressly/goose/v3"
	"golang.org/x/text/unicode/norm"
)

// newNormalizeLabelsMigration converts stored labels and search text to Unicode NFC, which SQL cannot do in SQLite.
// As a released migration, it uses no query that other code may change.
func newNormalizeLabelsMigration() *goose.Migration {
	const version = 6
	return goose.NewGoMigration(version, &goose.GoFunc{RunTx: normalizeAllLabels}, nil)
}

type deviceText struct{ id, labels, searchText string }

func normalizeAllLabels(ctx context.Context, tx *sql.Tx) error {
	devices, err := findUnnormalized(ctx, tx)
	if err != nil {
		return err
	}
	for _, device := range devices {
		if err := normalizeDevice(ctx, tx, device); err != nil {
			return fmt.Errorf("normalizing the labels of device %q: %w", device.id, err)
		}
	}
	return nil
}

func findUnnormalized(ctx context.Context, tx *sql.Tx) (devices []deviceText, err error) {
	rows, err := tx.QueryContext(ctx, "SELECT id, labels, search_text FROM devices")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err reports any failure
	for rows.Next() {
		var device deviceText
		if err := rows.Scan(&device.id, &device.labels, &device.searchText); err != nil {
			return nil, err
		}
		if !norm.NFC.IsNormalString(device.labels) || !norm.NFC.IsNormalString(device.searchText) {
			devices = append(devices, device)
		}
	}
	return devices, rows.Err()
}

func normalizeDevice(ctx context.Context, tx *sql.Tx, device deviceText) error {
	var stored map[string]string
	if err := json.Unmarshal([]byte(device.labels), &stored); err != nil {
		return err
	}
	normalized := make(map[string]string, len(stored))
	for name, value := range stored {
		const deleteLabel = "DELETE FROM device_labels WHERE name = $1 AND value = $2 AND device = $3"
		if _, err := tx.ExecContext(ctx, deleteLabel, name, value, device.id); err != nil {
			return err
		}
		// A name that would replace another label of the device keeps its form, so that no value is lost.
		normalizedName := norm.NFC.String(name)
		_, isStored := stored[normalizedName]
		_, isTaken := normalized[normalizedName]
		if isStored || isTaken {
			normalizedName = name
		}
		normalized[normalizedName] = norm.NFC.String(value)
	}
	for name, value := range normalized {
		const insertLabel = "INSERT INTO device_labels (name, value, device) VALUES ($1, $2, $3)"
		if _, err := tx.ExecContext(ctx, insertLabel, name, value, device.id); err != nil {
			return err
		}
	}
	labels, err := json.Marshal(normalized)
	if err != nil {
		return err
	}
	const update = "UPDATE devices SET labels = $1, search_text = $2 WHERE id = $3"
	_, err = tx.ExecContext(ctx, update, string(labels), norm.NFC.String(device.searchText), device.id)
	return err
}
