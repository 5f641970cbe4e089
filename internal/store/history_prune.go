package store

import (
	"context"
	"database/sql"
	"math"
	"time"
)

const (
	// selectHistorySize is the sum of the sizes in device_history.
	selectHistorySize = "SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM device_history_shares"
	// maxHistoryRowsPerStep exceeds the rows of one history.Batch, so that pruning keeps up with writing.
	maxHistoryRowsPerStep = 1000
)

// GetHistorySize implements history.Store.
func (s *Store) GetHistorySize(ctx context.Context) (int64, error) {
	return selectOne(ctx, s.reader, scanOne[int64], selectHistorySize)
}

// ExpireHistory implements history.Store. It writes nothing unless a row has expired.
func (s *Store) ExpireHistory(ctx context.Context, before time.Time) (rowCount int, err error) {
	const query = `SELECT share FROM device_history_shares AS shares
		WHERE (SELECT min(entry_time) FROM device_history WHERE share = shares.share) < $1 LIMIT 1`
	share, err := selectOne(ctx, s.reader, scanOne[string], query, toUnixMicro(before))
	if err != nil || share == "" {
		return 0, err
	}
	return s.deleteOldestHistory(ctx, share, toUnixMicro(before), math.MaxInt64)
}

// EvictHistory implements history.Store. A share within an equal part of maxBytes loses nothing.
func (s *Store) EvictHistory(ctx context.Context, maxBytes int64) (rowCount int, err error) {
	var share string
	var shareSize, totalSize, shareCount int64
	const query = "SELECT share, size, (" + selectHistorySize + `), (SELECT count(*) FROM device_history_shares)
		FROM device_history_shares ORDER BY size DESC LIMIT 1`
	_, err = selectOne(ctx, s.reader, func(rows *sql.Rows) (bool, error) {
		return true, rows.Scan(&share, &shareSize, &totalSize, &shareCount)
	}, query)
	if err != nil || totalSize <= maxBytes {
		return 0, err
	}
	return s.deleteOldestHistory(ctx, share, math.MaxInt64, min(totalSize-maxBytes, shareSize-maxBytes/shareCount))
}

// deleteOldestHistory deletes one page of the rows of share that are older than before, until it has freed maxBytes.
func (s *Store) deleteOldestHistory(ctx context.Context, share string, before, maxBytes int64) (int, error) {
	s.wal.waitForTruncation(ctx)
	var deletedSizes []int64
	err := s.writeHistory(ctx, func(tx *transaction) (err error) {
		var lastTime, lastID, size int64
		const page = `SELECT entry_time, id, size FROM device_history WHERE share = $1 AND entry_time < $2
			ORDER BY entry_time, id LIMIT $3`
		err = selectEach(ctx, tx, func(rows *sql.Rows) (bool, error) {
			return true, rows.Scan(&lastTime, &lastID, &size)
		}, func(bool) bool {
			maxBytes -= size
			return maxBytes > 0
		}, page, share, before, maxHistoryRowsPerStep)
		if err != nil {
			return err
		}
		// Another node may have deleted some of the page, so the sizes are those that this statement returns.
		const remove = "DELETE FROM device_history WHERE share = $1 AND (entry_time, id) <= ($2, $3) RETURNING size"
		deletedSizes, err = selectAll(ctx, tx, scanOne[int64], remove, share, lastTime, lastID)
		if err != nil {
			return err
		}
		return subtractFromShare(ctx, tx, share, deletedSizes)
	})
	return len(deletedSizes), err
}

func subtractFromShare(ctx context.Context, tx *transaction, share string, sizes []int64) error {
	var sum int64
	for _, size := range sizes {
		sum += size
	}
	if err := tx.exec(ctx, "UPDATE device_history_shares SET size = size - $1 WHERE share = $2", sum, share); err != nil {
		return err
	}
	return tx.exec(ctx, "DELETE FROM device_history_shares WHERE share = $1 AND size <= 0", share)
}
