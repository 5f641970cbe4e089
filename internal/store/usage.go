package store

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

const (
	// The event log and the device history have limits of their own.
	selectSQLiteBytes = `SELECT (page_count - freelist_count) * page_size - (` + selectEventLogSize + `)
		- (` + selectHistorySize + `) FROM pragma_page_count, pragma_freelist_count, pragma_page_size`

	// PostgreSQL's files do not shrink when rows are deleted, so this query sums the row sizes, like Record.Size. It
	// samples 2 MiB of a larger table.
	selectPostgresBytes = `SELECT (coalesce(sum(512 + greatest(octet_length(details) - 512, 0) +
		coalesce(length(params), 0) + coalesce(length(additional_info), 0) + coalesce(length(reply), 0)), 0)
		* ` + samplingFactor + `)::bigint FROM calls TABLESAMPLE SYSTEM (100 / ` + samplingFactor + `)`
	samplingFactor = "greatest(1, (SELECT pg_relation_size('calls')) / 2097152.0)"

	usageRefreshInterval = time.Second
)

// storageUsage is the size of the calls in PostgreSQL at the last measurement, plus what this node has added since.
// Only batched writes use it, and they run one at a time.
type storageUsage struct {
	bytes      int64
	measuredAt time.Time
	shares     storageShares // has its own lock
}

// reserveStorage adds r to the stored bytes, unless they would exceed maxStored or the share of its key or device.
func (s *Store) reserveStorage(
	ctx context.Context, tx *transaction, r *record.Record, maxStored int64,
) (rejection, err error) {
	usedBytes, err := s.getUsedBytes(ctx, tx)
	if err != nil {
		return nil, err
	}
	neededBytes := *usedBytes + int64(r.Size())
	if neededBytes > maxStored {
		return apierror.Errorf(apierror.Unavailable, "the stored calls use all of %d bytes (records.maxStored); "+
			"retry when older records have been deleted", maxStored), nil
	}
	if rejection := s.checkShares(r, neededBytes, maxStored); rejection != nil {
		return rejection, nil
	}
	*usedBytes = neededBytes
	s.usage.shares.recordWrite(r, r.Size())
	return nil, nil
}

// recordGrowth counts bytes that a change, such as a reply, has added to r. They are never rejected.
func (s *Store) recordGrowth(r *record.Record, addedBytes int) {
	if addedBytes > 0 {
		s.usage.bytes += int64(addedBytes)
		s.usage.shares.recordWrite(r, addedBytes)
	}
}

// getUsedBytes returns the counter of stored bytes. SQLite is measured once per transaction, and PostgreSQL once per
// usageRefreshInterval.
func (s *Store) getUsedBytes(ctx context.Context, tx *transaction) (usedBytes *int64, err error) {
	if !s.postgres {
		if tx.usedBytes == 0 {
			tx.usedBytes, err = selectOne(ctx, tx, scanOne[int64], selectSQLiteBytes)
		}
		return &tx.usedBytes, err
	}
	if time.Since(s.usage.measuredAt) > usageRefreshInterval {
		s.usage.bytes, err = selectOne(ctx, tx, scanOne[int64], selectPostgresBytes)
		if err == nil {
			s.usage.measuredAt = time.Now()
		}
	}
	return &s.usage.bytes, err
}
