package store

import (
	"context"
	"database/sql"
)

// The limits of one transaction that moves or deletes entries.
const (
	maxEventsPerStep     = 2048
	maxEventBytesPerStep = 16 << 20
)

// sequenceEvents gives a position to each entry that was committed to PostgreSQL before the call. Any node may run it.
// Its transactions hold the log's lock until they commit, so a reader never sees a position before a lower one.
func (s *Store) sequenceEvents(ctx context.Context) error {
	if !s.postgres {
		return nil
	}
	lastID, err := selectOne(ctx, s.reader, scanOne[int64], "SELECT coalesce(max(id), 0) FROM pending_events")
	for hasMore := lastID > 0; hasMore && err == nil; {
		err = s.writeEventLog(ctx, func(tx *transaction) (err error) {
			hasMore, err = movePendingEvents(ctx, tx, lastID)
			return err
		})
	}
	return err
}

// writeEventLog is write under the log's lock. A node uses one connection for it, so that waiting for that lock delays
// no call.
func (s *Store) writeEventLog(ctx context.Context, change func(*transaction) error) error {
	waitCtx, cancel := s.withTimeout(ctx)
	defer cancel()
	if err := s.eventLogPermit.Acquire(waitCtx, 1); err != nil {
		return wrapError(err)
	}
	defer s.eventLogPermit.Release(1)
	return s.write(ctx, func(tx *transaction) error {
		if err := lockEventLog(ctx, tx); err != nil {
			return err
		}
		return change(tx)
	})
}

// movePendingEvents moves one page of the entries up to lastID to event_log. The order of their ids keeps the entries
// of one call in order, since its row is locked from one's insertion to its commit.
func movePendingEvents(ctx context.Context, tx *transaction, lastID int64) (hasMore bool, err error) {
	const query = "SELECT id, size, key_name FROM pending_events WHERE id <= $1 ORDER BY id LIMIT $2"
	var ids []int64
	var rows []eventRow
	var id, size int64
	err = selectEach(ctx, tx, func(result *sql.Rows) (row eventRow, err error) {
		err = result.Scan(&id, &row.size, &row.key)
		return row, err
	}, func(row eventRow) bool {
		ids = append(ids, id)
		rows = append(rows, row)
		size += row.size
		return size < maxEventBytesPerStep
	}, query, lastID, maxEventsPerStep)
	if err != nil || len(ids) == 0 {
		return false, err
	}
	previousHead, err := reservePositions(ctx, tx, rows)
	if err != nil {
		return false, err
	}
	const move = `WITH moved AS (DELETE FROM pending_events WHERE id = ANY($1) RETURNING *)
		INSERT INTO event_log (position, ` + eventColumns + `)
		SELECT $2 + row_number() OVER (ORDER BY id), ` + eventColumns + ` FROM moved`
	return len(ids) == maxEventsPerStep || size >= maxEventBytesPerStep, tx.exec(ctx, move, ids, previousHead)
}
