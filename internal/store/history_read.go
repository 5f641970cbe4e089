package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/registry"
)

// ListHistory implements history.Store.
func (s *Store) ListHistory(
	ctx context.Context, deviceID string, since time.Time, before history.Cursor, maxCount int,
) ([]*history.Row, error) {
	const query = "SELECT " + historyColumns + ` FROM device_history
		WHERE device = $1 AND entry_time >= $2 AND (entry_time, id) < ($3, $4) ORDER BY entry_time DESC, id DESC LIMIT $5`
	return selectAll(ctx, s.reader, scanHistoryRow, query, deviceID, toUnixMicro(since), before.At, before.ID, maxCount)
}

// FindLastSeen implements history.Store.
func (s *Store) FindLastSeen(ctx context.Context, deviceIDs []string) (map[string]time.Time, error) {
	timeByDevice := make(map[string]time.Time, len(deviceIDs))
	scanIntoMap := func(rows *sql.Rows) (bool, error) {
		var deviceID string
		var lastSeenAt, lastActiveAt int64
		err := rows.Scan(&deviceID, &lastSeenAt, &lastActiveAt)
		timeByDevice[deviceID] = fromUnixMicro(max(lastSeenAt, lastActiveAt))
		return true, err
	}
	const query = "SELECT device, last_seen_at, last_active_at FROM device_last_seen WHERE "
	if len(deviceIDs) == 1 { // does not wait for scans
		_, err := selectOne(ctx, s.reader, scanIntoMap, query+"device = $1", deviceIDs[0])
		return timeByDevice, err
	}
	condition := buildInList(s.reader, "device", "$1")
	_, err := selectAll(ctx, s.reader, scanIntoMap, query+condition, encodeList(s.reader, deviceIDs))
	return timeByDevice, err
}

// DeviceByLoginName implements history.Store.
func (s *Store) DeviceByLoginName(ctx context.Context, username, clientID string) (*registry.Device, error) {
	// The comparisons with '' let the planner use the partial indexes. A name that several devices share selects none.
	const query = selectDevices + `WHERE id = coalesce(
		(SELECT min(id) FROM (SELECT id FROM devices WHERE username = $1 AND username <> '' LIMIT 2) AS matches
			HAVING count(*) = 1),
		(SELECT min(id) FROM (SELECT id FROM devices WHERE client_id = $2 AND client_id <> '' LIMIT 2) AS matches
			HAVING count(*) = 1))`
	return selectOne(ctx, s.reader, scanDevice, query, username, clientID)
}
