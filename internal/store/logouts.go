package store

import (
	"context"
	"time"
)

// AddLogout implements thingsboard.LogoutStore.
func (s *Store) AddLogout(ctx context.Context, keyName, loginID string, expiresAt time.Time, maxCount int) error {
	const insert = `INSERT INTO logouts (key_name, login_id, ends_earlier, expires_at) VALUES ($1, $2, FALSE, $3)
		ON CONFLICT DO NOTHING`
	const selectOldestKept = "SELECT login_id FROM logouts WHERE key_name = $1 ORDER BY login_id DESC LIMIT 1 OFFSET $2"
	const deleteEarlier = "DELETE FROM logouts WHERE key_name = $1 AND login_id < $2"
	const endEarlier = `INSERT INTO logouts (key_name, login_id, ends_earlier, expires_at) VALUES ($1, $2, TRUE, $3)
		ON CONFLICT (key_name, login_id) DO UPDATE SET ends_earlier = TRUE, expires_at = excluded.expires_at`
	return s.write(ctx, func(tx *transaction) error {
		if err := tx.exec(ctx, "DELETE FROM logouts WHERE expires_at < $1", toUnixMicro(time.Now())); err != nil {
			return err
		}
		if err := tx.exec(ctx, insert, keyName, loginID, toUnixMicro(expiresAt)); err != nil {
			return err
		}
		oldestKeptID, err := selectOne(ctx, tx, scanOne[string], selectOldestKept, keyName, maxCount-1)
		if err != nil {
			return err
		}
		deletedCount, err := tx.execAndCount(ctx, deleteEarlier, keyName, oldestKeptID)
		if err != nil || deletedCount == 0 {
			return err
		}
		return tx.exec(ctx, endEarlier, keyName, oldestKeptID, toUnixMicro(expiresAt))
	})
}

// IsLoggedOut implements thingsboard.LogoutStore.
func (s *Store) IsLoggedOut(ctx context.Context, keyName, loginID string) (bool, error) {
	const query = `SELECT EXISTS (SELECT 1 FROM logouts WHERE key_name = $1 AND login_id = $2)
		OR EXISTS (SELECT 1 FROM logouts WHERE key_name = $1 AND login_id > $2 AND ends_earlier)`
	return selectOne(ctx, s.reader, scanOne[bool], query, keyName, loginID)
}
