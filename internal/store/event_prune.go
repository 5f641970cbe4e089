package store

import (
	"context"
	"database/sql"
	"time"
)

// selectEventLogSize is the sum of the sizes in event_log.
const selectEventLogSize = "SELECT coalesce((SELECT size FROM event_log_state WHERE id = 1), 0)"

// PruneEvents implements eventlog.Store. It writes nothing unless there is work.
func (s *Store) PruneEvents(ctx context.Context, expiredBefore time.Time, maxBytes int64) (hasPruned bool, err error) {
	if err := s.sequenceEvents(ctx); err != nil {
		return false, err
	}
	const selectOldestTime = "SELECT event_time FROM event_log ORDER BY position LIMIT 1"
	oldestTime, err := selectOne(ctx, s.reader, scanOne[int64], selectOldestTime)
	if err != nil || oldestTime == 0 {
		return false, err
	}
	prune := func(tx *transaction) error { return deleteExpiredEvents(ctx, tx, toUnixMicro(expiredBefore)) }
	if oldestTime >= toUnixMicro(expiredBefore) {
		size, err := selectOne(ctx, s.reader, scanOne[int64], selectEventLogSize)
		if err != nil || size <= maxBytes {
			return false, err
		}
		prune = func(tx *transaction) error { return evictEvents(ctx, tx, maxBytes) }
	}
	s.wal.waitForTruncation(ctx)
	return true, s.writeEventLog(ctx, prune)
}

// An eventSummary is what pruning needs of an entry.
type eventSummary struct {
	position, size, time int64
	key                  string
}

const selectEventSummaries = "SELECT position, size, event_time, key_name FROM event_log "

func scanEventSummary(rows *sql.Rows) (e eventSummary, err error) {
	err = rows.Scan(&e.position, &e.size, &e.time, &e.key)
	return e, err
}

// deleteExpiredEvents deletes one page from the start of the log.
func deleteExpiredEvents(ctx context.Context, tx *transaction, expiredBefore int64) error {
	var expired []eventSummary
	var size int64
	err := selectEach(ctx, tx, scanEventSummary, func(e eventSummary) bool {
		if e.time >= expiredBefore {
			return false
		}
		expired = append(expired, e)
		size += e.size
		return size < maxEventBytesPerStep
	}, selectEventSummaries+"ORDER BY position LIMIT $1", maxEventsPerStep)
	if err != nil {
		return err
	}
	return deleteEvents(ctx, tx, expired)
}

// An eventShare is the part of the log that one key holds.
type eventShare struct {
	key                  string
	size, deletedThrough int64
	// The same for every key.
	totalSize, keyCount, head int64
}

func findLargestEventShare(ctx context.Context, tx *transaction) (eventShare, error) {
	const query = `SELECT key_name, shares.size, shares.deleted_through,
			state.size, (SELECT count(*) FROM event_log_shares), head
		FROM event_log_shares AS shares, event_log_state AS state ORDER BY shares.size DESC LIMIT 1`
	return selectOne(ctx, tx, func(rows *sql.Rows) (s eventShare, err error) {
		err = rows.Scan(&s.key, &s.size, &s.deletedThrough, &s.totalSize, &s.keyCount, &s.head)
		return s, err
	}, query)
}

// evictEvents deletes one page of the oldest entries of the key that holds the most bytes, so a key within an equal
// share of maxBytes loses none. It scans a range of positions, because an index by key would slow every append.
func evictEvents(ctx context.Context, tx *transaction, maxBytes int64) error {
	share, err := findLargestEventShare(ctx, tx)
	if err != nil || share.totalSize <= maxBytes {
		return err
	}
	excessSize := min(share.totalSize-maxBytes, share.size-maxBytes/share.keyCount, maxEventBytesPerStep)
	scannedThrough := min(share.deletedThrough+maxEventsPerStep, share.head)
	var evicted []eventSummary
	const where = "WHERE position > $1 AND position <= $2 AND key_name = $3 ORDER BY position"
	err = selectEach(ctx, tx, scanEventSummary, func(e eventSummary) bool {
		evicted = append(evicted, e)
		excessSize -= e.size
		if excessSize <= 0 {
			scannedThrough = e.position
		}
		return excessSize > 0
	}, selectEventSummaries+where, share.deletedThrough, scannedThrough, share.key)
	if err != nil {
		return err
	}
	const update = "UPDATE event_log_shares SET deleted_through = $1 WHERE key_name = $2"
	if err := tx.exec(ctx, update, scannedThrough, share.key); err != nil {
		return err
	}
	return deleteEvents(ctx, tx, evicted)
}

// deleteEvents deletes entries, which are in order, and are the oldest ones of each of their keys.
func deleteEvents(ctx context.Context, tx *transaction, entries []eventSummary) error {
	type deletion struct{ first, last, size int64 }
	deletionByKey := map[string]*deletion{}
	for _, e := range entries {
		if deletionByKey[e.key] == nil {
			deletionByKey[e.key] = &deletion{first: e.position}
		}
		deletionByKey[e.key].last = e.position
		deletionByKey[e.key].size += e.size
	}
	const subtract = ` SET size = size - $1,
		deleted_through = CASE WHEN deleted_through > $2 THEN deleted_through ELSE $2 END `
	for key, d := range deletionByKey {
		for _, statement := range []struct {
			text string
			args []any
		}{
			{"DELETE FROM event_log WHERE position BETWEEN $1 AND $2 AND key_name = $3", []any{d.first, d.last, key}},
			{"UPDATE event_log_state" + subtract + "WHERE id = 1", []any{d.size, d.last}},
			{"UPDATE event_log_shares" + subtract + "WHERE key_name = $3", []any{d.size, d.last, key}},
			{"DELETE FROM event_log_shares WHERE key_name = $1 AND size <= 0", []any{key}},
		} {
			if err := tx.exec(ctx, statement.text, statement.args...); err != nil {
				return err
			}
		}
	}
	return nil
}
