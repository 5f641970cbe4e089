package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/history"
)

// historyRowOverhead is the bytes of a row and its index entries, apart from their text.
const historyRowOverhead = 80

// writeHistory uses a reader's connection on PostgreSQL. It may wait for another node's lock on a share, and must not
// occupy a connection that calls need meanwhile.
func (s *Store) writeHistory(ctx context.Context, change func(*transaction) error) error {
	if s.postgres {
		return s.reader.transact(ctx, nil, change)
	}
	return s.write(ctx, change)
}

// WriteHistory implements history.Store.
func (s *Store) WriteHistory(ctx context.Context, batch *history.Batch) (rowCount int, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) error {
		rows, err := deleteRepeatedPresence(ctx, tx, batch.Rows)
		if err != nil {
			return err
		}
		rowCount, err = insertHistory(ctx, tx, rows)
		if err != nil {
			return err
		}
		return updateLastActive(ctx, tx, batch.LastSeen)
	})
	return rowCount, err
}

// deleteRepeatedPresence returns rows, oldest first, without those that history.Row.IsPresence excludes.
func deleteRepeatedPresence(ctx context.Context, tx *transaction, rows []*history.Row) ([]*history.Row, error) {
	rows = slices.SortedFunc(slices.Values(rows), func(a, b *history.Row) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID))
	})
	lastRows, err := selectLastPresence(ctx, tx, rows)
	return slices.DeleteFunc(rows, func(row *history.Row) bool {
		if !row.IsPresence {
			return false
		}
		if last := lastRows[row.DeviceID]; last != nil && (last.Type == row.Type || row.At.Before(last.At)) {
			return true
		}
		lastRows[row.DeviceID] = row
		return false
	}), err
}

// selectLastPresence returns the last stored presence of each device that has one in rows.
func selectLastPresence(ctx context.Context, tx *transaction, rows []*history.Row) (map[string]*history.Row, error) {
	lastRows := map[string]*history.Row{}
	var deviceIDs []string
	for _, row := range rows {
		if row.IsPresence {
			deviceIDs = append(deviceIDs, row.DeviceID)
		}
	}
	if len(deviceIDs) == 0 {
		return lastRows, nil
	}
	list, err := json.Marshal(deviceIDs)
	if err != nil {
		return lastRows, err
	}
	query := "SELECT " + historyColumns + ` FROM device_history WHERE (device, entry_time) IN (
		SELECT ids.value, (SELECT max(entry_time) FROM device_history WHERE device = ids.value AND is_presence
			AND entry_time > coalesce((SELECT deleted_at FROM deleted_devices WHERE id = ids.value), 0))
		FROM ` + getJSONElementsFunction(tx) + "($1) AS ids) AND is_presence ORDER BY id"
	err = selectEach(ctx, tx, scanHistoryRow, func(row *history.Row) bool {
		lastRows[row.DeviceID] = row
		return true
	}, query, string(list))
	return lastRows, err
}

// insertHistory inserts nothing if an earlier attempt, whose commit had an unknown result, has stored rows.
func insertHistory(ctx context.Context, tx *transaction, rows []*history.Row) (rowCount int, err error) {
	if len(rows) == 0 {
		return 0, nil
	}
	const exists = "SELECT TRUE FROM device_history WHERE share = $1 AND entry_time = $2 AND id = $3"
	isStored, err := selectOne(ctx, tx, scanOne[bool], exists, rows[0].Share, toUnixMicro(rows[0].At), rows[0].ID)
	if err != nil || isStored {
		return 0, err
	}
	values := make([][]any, len(rows))
	sizeByShare := map[string]int64{}
	for index, row := range rows {
		entry := row.Entry
		entry.At = time.Time{} // it has a column
		details, err := json.Marshal(&entry, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return 0, err
		}
		size := int64(historyRowOverhead + len(details) + 2*(len(row.Share)+len(row.DeviceID)))
		sizeByShare[row.Share] += size
		values[index] = []any{row.Share, toUnixMicro(row.At), row.ID, row.DeviceID, row.IsPresence, size, string(details)}
	}
	const columns = "share, entry_time, id, device, is_presence, size, details"
	if err := tx.insertRows(ctx, "device_history", columns, values); err != nil {
		return 0, err
	}
	const addSize = `INSERT INTO device_history_shares (share, size) VALUES ($1, $2)
		ON CONFLICT (share) DO UPDATE SET size = device_history_shares.size + excluded.size`
	for _, share := range slices.Sorted(maps.Keys(sizeByShare)) { // nodes that lock in the same order do not deadlock
		if err := tx.exec(ctx, addSize, share, sizeByShare[share]); err != nil {
			return 0, err
		}
	}
	return len(rows), nil
}

// updateLastActive skips a device without a row, which has been deleted or whose first connection is not yet stored.
// On PostgreSQL it also skips a locked row, so that it cannot deadlock with a change to the registry.
func updateLastActive(ctx context.Context, tx *transaction, timeByDevice map[string]time.Time) error {
	if len(timeByDevice) == 0 {
		return nil
	}
	microseconds := make(map[string]int64, len(timeByDevice))
	for deviceID, seenAt := range timeByDevice {
		microseconds[deviceID] = toUnixMicro(seenAt)
	}
	object, err := json.Marshal(microseconds)
	if err != nil {
		return err
	}
	update := `UPDATE device_last_seen SET last_active_at = seen.value FROM json_each($1) AS seen
		WHERE device = seen.key AND last_active_at < seen.value`
	if tx.postgres {
		update = `UPDATE device_last_seen SET last_active_at = seen.active_at FROM (
			SELECT device AS id, CAST(value AS BIGINT) AS active_at
			FROM json_each_text($1) JOIN device_last_seen ON device = key
			FOR UPDATE OF device_last_seen SKIP LOCKED) AS seen WHERE device = seen.id AND last_active_at < seen.active_at`
	}
	return tx.exec(ctx, update, string(object))
}

const historyColumns = "device, entry_time, id, details"

func scanHistoryRow(rows *sql.Rows) (*history.Row, error) {
	var row history.Row
	var entryTime int64
	var details []byte
	if err := rows.Scan(&row.DeviceID, &entryTime, &row.ID, &details); err != nil {
		return nil, err
	}
	row.At = fromUnixMicro(entryTime).UTC()
	return &row, json.Unmarshal(details, &row.Entry)
}
