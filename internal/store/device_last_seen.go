package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
)

// SaveLastSeen implements devicestate.Store.
func (s *Store) SaveLastSeen(ctx context.Context, entries []devicestate.LastSeen) error {
	const upsert = `INSERT INTO device_last_seen (device, last_seen_at, direct_only)
		SELECT id, CAST($3 AS BIGINT), CAST($4 AS BOOLEAN) FROM devices WHERE id = $1 AND uuid = $2
		ON CONFLICT (device) DO UPDATE SET last_seen_at = excluded.last_seen_at,
			direct_only = device_last_seen.direct_only OR excluded.direct_only`
	return writeEach(ctx, s, entries, func(tx *transaction, entry devicestate.LastSeen) error {
		return tx.exec(ctx, upsert, entry.Device.ID, entry.Device.UUID, toUnixMicro(time.Now()), entry.DirectOnly)
	})
}

// ListLastSeen implements devicestate.Store.
func (s *Store) ListLastSeen(ctx context.Context, since time.Time, afterID string) ([]devicestate.LastSeenRow, error) {
	const page = `SELECT seen.device, seen.last_seen_at, seen.direct_only,
			devices.id IS NULL, coalesce(devices.profile, ''), coalesce(devices.topic, '')
		FROM device_last_seen seen LEFT JOIN devices ON devices.id = seen.device
		WHERE (seen.last_seen_at, seen.device) > ($1, $2) ORDER BY seen.last_seen_at, seen.device LIMIT 5000`
	return selectAll(ctx, s.reader, scanLastSeen, page, toUnixMicro(since), afterID)
}

func scanLastSeen(rows *sql.Rows) (row devicestate.LastSeenRow, err error) {
	var lastSeenAt int64
	row.Device = &registry.Device{}
	err = rows.Scan(&row.Device.ID, &lastSeenAt, &row.DirectOnly, &row.IsOrphan, &row.Device.Profile, &row.Device.Topic)
	row.At = fromUnixMicro(lastSeenAt)
	return row, err
}
