package store

import (
	"context"
	"math"
	"slices"
)

// ReserveIDs implements transport.IDStore.
func (s *Store) ReserveIDs(device string, count int, formatID func(sequence int64) string) (ids []string, err error) {
	const reserve = `INSERT INTO wire_ids (device, reserved) VALUES ($1, $2)
		ON CONFLICT (device) DO UPDATE SET reserved = wire_ids.reserved + $2 RETURNING reserved - $2`
	err = s.writeWithQueueTimeout(device, func(ctx context.Context, tx *transaction) error {
		first, err := selectOne(ctx, tx, scanOne[int64], reserve, device, count)
		if err != nil {
			return err
		}
		ids = make([]string, count)
		for i := range ids {
			ids[i] = formatID(first + int64(i))
		}
		if first+int64(count) > math.MaxInt16 { // no id is used twice before the counter wraps around
			ids, err = removeAwaitedIDs(ctx, tx, device, ids)
		}
		return err
	})
	return ids, err
}

// removeAwaitedIDs removes the ids with which a stored call awaits a reply. If that is most of them, the device has
// stopped replying, and the calls that have ended release their ids instead.
func removeAwaitedIDs(ctx context.Context, tx *transaction, device string, ids []string) ([]string, error) {
	list := encodeList(tx, ids)
	where := " WHERE device = $1 AND wire_id <> '' AND " + buildInList(tx, "wire_id", "$2")
	selectAwaited := func() ([]string, error) {
		return selectAll(ctx, tx, scanOne[string], "SELECT wire_id FROM calls"+where, device, list)
	}
	awaited, err := selectAwaited()
	if len(awaited) > len(ids)/2 {
		release := "UPDATE calls SET wire_id = ''" + where + " AND state NOT IN ('queued', 'running')"
		if err := tx.exec(ctx, release, device, list); err != nil {
			return nil, err
		}
		awaited, err = selectAwaited()
	}
	return slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(awaited, id) }), err
}
