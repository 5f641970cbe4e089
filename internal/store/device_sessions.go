package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"time"

	"github.com/twoway/twoway/internal/devicestate"
)

// LoadSession implements devicestate.Store.
func (s *Store) LoadSession(ctx context.Context, key devicestate.SessionKey) (*devicestate.Session, error) {
	const query = `SELECT generation, expires_at, subscriptions FROM device_sessions
		WHERE device = $1 AND client_id_hash = $2 AND device_uuid = $3`
	return selectOne(ctx, s.reader, func(rows *sql.Rows) (*devicestate.Session, error) {
		session := &devicestate.Session{SessionKey: key}
		var expiresAt int64
		var subscriptions []byte
		if err := rows.Scan(&session.Generation, &expiresAt, &subscriptions); err != nil {
			return nil, err
		}
		session.ExpiresAt = fromUnixMicro(expiresAt)
		return session, json.Unmarshal(subscriptions, &session.Subscriptions)
	}, query, key.DeviceID, formatHash(key.ClientIDHash), key.DeviceUUID)
}

// SaveSessions implements devicestate.Store.
func (s *Store) SaveSessions(ctx context.Context, sessions []*devicestate.Session) error {
	const upsert = `INSERT INTO device_sessions
			(device, device_uuid, client_id_hash, generation, expires_at, subscriptions)
		SELECT id, uuid, CAST($3 AS TEXT), CAST($4 AS BIGINT), CAST($5 AS BIGINT), CAST($6 AS TEXT)
		FROM devices WHERE id = $1 AND uuid = $2
		ON CONFLICT (device, client_id_hash) DO UPDATE SET device_uuid = excluded.device_uuid,
			generation = excluded.generation, expires_at = excluded.expires_at, subscriptions = excluded.subscriptions
		WHERE excluded.generation >= device_sessions.generation`
	const deleteExcess = `DELETE FROM device_sessions WHERE device = $1 AND client_id_hash NOT IN
		(SELECT client_id_hash FROM device_sessions WHERE device = $1 ORDER BY expires_at DESC LIMIT $2)`
	return writeEach(ctx, s, sessions, func(tx *transaction, session *devicestate.Session) error {
		subscriptions, err := json.Marshal(session.Subscriptions)
		if err != nil {
			return err
		}
		err = tx.exec(ctx, upsert, session.DeviceID, session.DeviceUUID, formatHash(session.ClientIDHash),
			session.Generation, toUnixMicro(session.ExpiresAt), string(subscriptions))
		if err != nil {
			return err
		}
		return tx.exec(ctx, deleteExcess, session.DeviceID, devicestate.MaxSessionsPerDevice)
	})
}

// DeleteExpiredSessions implements devicestate.Store.
func (s *Store) DeleteExpiredSessions(ctx context.Context, before time.Time) (rowCount int64, err error) {
	const deletePage = `DELETE FROM device_sessions WHERE expires_at < $1 AND (device, client_id_hash) IN
		(SELECT device, client_id_hash FROM device_sessions WHERE expires_at < $1 LIMIT 1000)`
	err = s.write(ctx, func(tx *transaction) (err error) {
		rowCount, err = tx.execAndCount(ctx, deletePage, toUnixMicro(before))
		return err
	})
	return rowCount, err
}
