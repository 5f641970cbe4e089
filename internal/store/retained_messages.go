package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"time"

	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// SaveRetained implements brokerstate.Store.
func (s *Store) SaveRetained(ctx context.Context, messages []*brokerstate.Retained) error {
	const reserveRevisions = `INSERT INTO retained_revision (id, revision) VALUES (1, $1)
		ON CONFLICT (id) DO UPDATE SET revision = retained_revision.revision + excluded.revision RETURNING revision`
	const upsert = `INSERT INTO retained_messages
			(revision, topic, retained_at, delete_at, owner, device, key_name, key_id, details, payload) {rows}
		ON CONFLICT (topic) DO UPDATE SET revision = excluded.revision, retained_at = excluded.retained_at,
			delete_at = excluded.delete_at, owner = excluded.owner, device = excluded.device,
			key_name = excluded.key_name, key_id = excluded.key_id, details = excluded.details, payload = excluded.payload
		WHERE excluded.retained_at > retained_messages.retained_at`
	rows := make([][]any, len(messages))
	for i, m := range messages {
		details, err := json.Marshal(&m.Message)
		if err != nil {
			return err
		}
		rows[i] = []any{
			nil, m.Topic, toUnixMicro(m.RetainedAt), toUnixMicro(m.DeleteAt), m.OwnerID, m.DeviceID, m.Key.Name, m.Key.ID,
			string(details), toNullableBlob(m.Payload),
		}
	}
	return s.write(ctx, func(tx *transaction) error {
		lastRevision, err := selectOne(ctx, tx, scanOne[int64], reserveRevisions, len(rows))
		if err != nil {
			return err
		}
		for i, row := range rows {
			row[0] = lastRevision - int64(i)
		}
		return tx.execForRows(ctx, upsert, "bigint text bigint bigint text text text text text bytea", rows)
	})
}

func toNullableBlob(blob []byte) any {
	if len(blob) == 0 {
		return nil
	}
	return blob
}

// EachRetained implements brokerstate.Store.
func (s *Store) EachRetained(
	ctx context.Context, afterRevision int64, maxCount int, visit func(*brokerstate.Retained),
) error {
	const query = `SELECT revision, retained_at, delete_at, device, key_name, key_id, details, payload,
			` + isKeyRevoked + ` OR (device <> '' AND NOT EXISTS (SELECT 1 FROM devices WHERE id = device))
		FROM retained_messages WHERE revision > $2 ORDER BY revision LIMIT $3`
	return selectEach(ctx, s.reader, scanRetained, func(m *brokerstate.Retained) bool {
		visit(m)
		return true
	}, query, toUnixMicro(time.Now()), afterRevision, maxCount)
}

func scanRetained(rows *sql.Rows) (*brokerstate.Retained, error) {
	var m brokerstate.Retained
	var retainedAt, deleteAt int64
	var details []byte
	err := rows.Scan(&m.Revision, &retainedAt, &deleteAt, &m.DeviceID, &m.Key.Name, &m.Key.ID,
		&details, &m.Payload, &m.IsOrphan)
	if err != nil {
		return nil, err
	}
	m.RetainedAt = fromUnixMicro(retainedAt)
	m.DeleteAt = fromUnixMicro(deleteAt)
	return &m, json.Unmarshal(details, &m.Message)
}

// DeleteExpiredRetained implements brokerstate.Store.
func (s *Store) DeleteExpiredRetained(ctx context.Context, before time.Time) (rowCount int64, err error) {
	err = s.write(ctx, func(tx *transaction) (err error) {
		query := buildRetainedDeletion(tx, "delete_at > 0 AND delete_at < $1 LIMIT 1000")
		rowCount, err = tx.execAndCount(ctx, query, toUnixMicro(before))
		return err
	})
	return rowCount, err
}

// buildRetainedDeletion returns a statement that deletes the retained messages that satisfy condition. To avoid a
// deadlock it skips the rows that a node is writing, which that node deletes itself if necessary.
func buildRetainedDeletion(tx *transaction, condition string) string {
	if tx.isPostgres() {
		condition += " FOR UPDATE SKIP LOCKED"
	}
	return "DELETE FROM retained_messages WHERE topic IN (SELECT topic FROM retained_messages WHERE " + condition + ")"
}
