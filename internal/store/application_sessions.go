package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// selectApplicationSessions takes the current time as $1.
const selectApplicationSessions = "SELECT id, key_name, key_id, client_id_hash, holder, state, subscriptions, " +
	isKeyRevoked + " FROM application_sessions "

func scanApplicationSession(rows *sql.Rows) (*brokerstate.Session, error) {
	var session brokerstate.Session
	var clientIDHash string
	var state, subscriptions []byte
	err := rows.Scan(&session.ID, &session.Key.Name, &session.Key.ID, &clientIDHash, &session.Holder,
		&state, &subscriptions, &session.IsOrphan)
	if err != nil {
		return nil, err
	}
	session.ClientIDHash, err = parseHash(clientIDHash)
	return &session,
		errors.Join(err, json.Unmarshal(state, &session.State), json.Unmarshal(subscriptions, &session.Subscriptions))
}

// FindApplicationSession implements brokerstate.Store.
func (s *Store) FindApplicationSession(
	ctx context.Context, key brokerstate.Key, clientIDHash auth.Hash,
) (*brokerstate.Session, error) {
	const query = selectApplicationSessions + "WHERE key_name = $2 AND client_id_hash = $3 AND key_id = $4 LIMIT 1"
	return selectOne(ctx, s.reader, scanApplicationSession, query,
		toUnixMicro(time.Now()), key.Name, formatHash(clientIDHash), key.ID)
}

// ListUnheldSessions implements brokerstate.Store.
func (s *Store) ListUnheldSessions(ctx context.Context, afterID string, maxCount int) ([]*brokerstate.Session, error) {
	const query = selectApplicationSessions +
		"WHERE id > $2 AND holder NOT IN (SELECT holder FROM session_holder_leases) ORDER BY id LIMIT $3"
	return selectAll(ctx, s.reader, scanApplicationSession, query, toUnixMicro(time.Now()), afterID, maxCount)
}

// ClaimApplicationSession implements brokerstate.Store.
func (s *Store) ClaimApplicationSession(
	ctx context.Context, session *brokerstate.Session, holder string,
) (stored *brokerstate.Session, err error) {
	const claim = "UPDATE application_sessions SET holder = $1 WHERE id = $2 AND holder IN ($3, '') AND holder <> $1"
	err = s.write(ctx, func(tx *transaction) (err error) {
		if err := tx.exec(ctx, claim, holder, session.ID, session.Holder); err != nil {
			return err
		}
		stored, err = selectOne(ctx, tx, scanApplicationSession, selectApplicationSessions+"WHERE id = $2",
			toUnixMicro(time.Now()), session.ID)
		return err
	})
	return stored, err
}

// ListQueuedMessages implements brokerstate.Store.
func (s *Store) ListQueuedMessages(ctx context.Context, sessionID string) ([]*brokerstate.QueuedMessage, error) {
	const query = "SELECT sequence, details, payload FROM queued_messages WHERE session_id = $1 ORDER BY sequence"
	return selectAll(ctx, s.reader, func(rows *sql.Rows) (*brokerstate.QueuedMessage, error) {
		var m brokerstate.QueuedMessage
		var details []byte
		if err := rows.Scan(&m.Sequence, &details, &m.Payload); err != nil {
			return nil, err
		}
		return &m, json.Unmarshal(details, &m)
	}, query, sessionID)
}

// RenewHolderLease implements brokerstate.Store.
func (s *Store) RenewHolderLease(ctx context.Context, holder string, expiresAt, deleteBefore time.Time) error {
	const upsert = `INSERT INTO session_holder_leases (holder, expires_at) VALUES ($1, $2)
		ON CONFLICT (holder) DO UPDATE SET expires_at = excluded.expires_at`
	return s.write(ctx, func(tx *transaction) error {
		if err := tx.exec(ctx, upsert, holder, toUnixMicro(expiresAt)); err != nil {
			return err
		}
		return tx.exec(ctx, "DELETE FROM session_holder_leases WHERE expires_at < $1", toUnixMicro(deleteBefore))
	})
}

// DeleteHolderLease implements brokerstate.Store.
func (s *Store) DeleteHolderLease(ctx context.Context, holder string) error {
	return s.write(ctx, func(tx *transaction) error {
		return tx.exec(ctx, "DELETE FROM session_holder_leases WHERE holder = $1", holder)
	})
}
