package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"maps"
	"slices"

	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// ChangeApplicationSessions implements brokerstate.Store.
func (s *Store) ChangeApplicationSessions(
	ctx context.Context, holder string, changes []*brokerstate.SessionChange,
) (lostIDs []string, err error) {
	err = s.write(ctx, func(tx *transaction) error {
		holders, err := lockApplicationSessions(ctx, tx, changes)
		if err != nil {
			return err
		}
		rows := sessionChangeRows{sessions: map[string][]any{}}
		for _, change := range changes {
			if _, exists := holders[change.SessionID]; !exists && change.IsNew {
				holders[change.SessionID] = holder
			}
			if actual, exists := holders[change.SessionID]; !exists || actual != holder {
				lostIDs = append(lostIDs, change.SessionID)
			} else if err := rows.addChange(holder, change); err != nil {
				return err
			}
		}
		return rows.write(ctx, tx)
	})
	return lostIDs, err
}

// lockApplicationSessions returns the holder of each changed session that exists, by id.
func lockApplicationSessions(
	ctx context.Context, tx *transaction, changes []*brokerstate.SessionChange,
) (holders map[string]string, err error) {
	var ids []string
	for _, change := range changes {
		ids = append(ids, change.SessionID)
	}
	holders = map[string]string{}
	query := "SELECT id, holder FROM application_sessions WHERE " + buildInList(tx, "id", "$1") +
		" ORDER BY id" + tx.forUpdate()
	err = selectEach(ctx, tx, func(rows *sql.Rows) (row [2]string, err error) {
		err = rows.Scan(&row[0], &row[1])
		return row, err
	}, func(row [2]string) bool {
		holders[row[0]] = row[1]
		return true
	}, query, encodeList(tx, ids))
	return holders, err
}

// sessionChangeRows holds the arguments of each statement of ChangeApplicationSessions.
type sessionChangeRows struct {
	sessions                          map[string][]any // the latest row, by id
	added, removed, released, deleted [][]any
}

func (r *sessionChangeRows) addChange(holder string, change *brokerstate.SessionChange) error {
	id := change.SessionID
	if change.Session != nil {
		row, err := encodeApplicationSession(holder, change.Session)
		if err != nil {
			return err
		}
		r.sessions[id] = row
	}
	for _, m := range change.Added {
		details, err := json.Marshal(m)
		if err != nil {
			return err
		}
		r.added = append(r.added, []any{id, m.Sequence, string(details), toNullableBlob(m.Payload)})
	}
	for _, sequence := range change.RemovedSequences {
		r.removed = append(r.removed, []any{id, sequence})
	}
	if change.IsReleased {
		r.released = append(r.released, []any{id})
	}
	if change.IsDeleted {
		r.deleted = append(r.deleted, []any{id})
	}
	return nil
}

// encodeApplicationSession encodes unchanged subscriptions as "".
func encodeApplicationSession(holder string, session *brokerstate.Session) (row []any, err error) {
	state, err := json.Marshal(session.State)
	var subscriptions []byte
	if err == nil && session.Subscriptions != nil {
		subscriptions, err = json.Marshal(session.Subscriptions)
	}
	return []any{
		session.ID, session.Key.Name, session.Key.ID, formatHash(session.ClientIDHash), holder,
		string(state), string(subscriptions),
	}, err
}

func (r *sessionChangeRows) write(ctx context.Context, tx *transaction) error {
	const upsert = `INSERT INTO application_sessions
			(id, key_name, key_id, client_id_hash, holder, state, subscriptions) {rows}
		ON CONFLICT (id) DO UPDATE SET state = excluded.state,
			subscriptions = COALESCE(NULLIF(excluded.subscriptions, ''), application_sessions.subscriptions)`
	const insert = "INSERT INTO queued_messages (session_id, sequence, details, payload) {rows} ON CONFLICT DO NOTHING"
	for _, statement := range []struct {
		query, columnTypes string
		rows               [][]any
	}{
		{upsert, "text text text text text text text", slices.Collect(maps.Values(r.sessions))},
		{insert, "text bigint text bytea", r.added},
		{"DELETE FROM queued_messages WHERE (session_id, sequence) IN ({rows})", "text bigint", r.removed},
		{"UPDATE application_sessions SET holder = '' WHERE id IN ({rows})", "text", r.released},
		{"DELETE FROM queued_messages WHERE session_id IN ({rows})", "text", r.deleted},
		{"DELETE FROM application_sessions WHERE id IN ({rows})", "text", r.deleted},
	} {
		if err := tx.execForRows(ctx, statement.query, statement.columnTypes, statement.rows); err != nil {
			return err
		}
	}
	return nil
}
