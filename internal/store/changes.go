package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"fmt"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

const (
	changeColumns  = "version, origin, subject, import_id, device_before, device_after"
	changePageSize = 1000

	// Each write prunes a bounded part, so that none exceeds its timeout.
	pruneChanges = `DELETE FROM changes WHERE version IN
		(SELECT version FROM changes WHERE made_at < now() - interval '1 hour' AND version < $1
			ORDER BY made_at LIMIT 10000)`
)

// LatestChange implements registry.ChangeLog.
func (s *Store) LatestChange(ctx context.Context) (version int64, err error) {
	return selectLatestVersion(ctx, s.reader)
}

func selectLatestVersion(ctx context.Context, db preparer) (version int64, err error) {
	if !db.isPostgres() {
		return 0, nil
	}
	return selectOne(ctx, db, scanOne[int64], "SELECT version FROM changes ORDER BY version DESC LIMIT 1")
}

// Changes implements registry.ChangeReader.
func (s *Store) Changes(ctx context.Context, after int64) ([]registry.Change, error) {
	return changeReader{s.reader}.Changes(ctx, after)
}

// FindImportedChanges implements registry.ChangeReader.
func (s *Store) FindImportedChanges(ctx context.Context, importID int64, ids []string) ([]registry.Change, error) {
	return changeReader{s.reader}.FindImportedChanges(ctx, importID, ids)
}

type changeReader struct{ db preparer }

// Changes implements registry.ChangeReader.
func (r changeReader) Changes(ctx context.Context, after int64) ([]registry.Change, error) {
	if !r.db.isPostgres() {
		return nil, nil
	}
	const query = "SELECT " + changeColumns + " FROM changes WHERE version > $1 ORDER BY version LIMIT "
	return selectAll(ctx, r.db, scanChange, fmt.Sprint(query, changePageSize), after)
}

func scanChange(rows *sql.Rows) (c registry.Change, err error) {
	var before, after []byte
	if err := rows.Scan(&c.Version, &c.Origin, &c.Kind, &c.ImportID, &before, &after); err != nil {
		return c, err
	}
	c.Before, err = decodeDevice(before)
	if err == nil {
		c.After, err = decodeDevice(after)
	}
	return c, err
}

// loggedDevice is read by the previous release too: a field may be added, but none renamed.
type loggedDevice struct {
	Device         *registry.Device          `json:"device"`
	TokenHash      []byte                    `json:"tokenHash"`
	PreviousTokens auth.PreviousSecrets      `json:"previousTokens,omitempty"`
	SASKeys        registry.EncryptedSASKeys `json:"sasKeys,omitempty"`
}

func encodeDevice(device *registry.Device) (string, error) {
	if device == nil {
		return "", nil
	}
	text, err := json.Marshal(loggedDevice{device, device.TokenHash[:], device.PreviousTokens, device.SASKeys})
	return string(text), err
}

func decodeDevice(text []byte) (*registry.Device, error) {
	if len(text) == 0 {
		return nil, nil
	}
	logged := loggedDevice{Device: &registry.Device{}}
	if err := json.Unmarshal(text, &logged); err != nil {
		return nil, err
	}
	copy(logged.Device.TokenHash[:], logged.TokenHash)
	logged.Device.PreviousTokens = logged.PreviousTokens
	logged.Device.SASKeys = logged.SASKeys
	if len(logged.Device.Labels) == 0 {
		logged.Device.Labels = nil
	}
	return logged.Device, nil
}
