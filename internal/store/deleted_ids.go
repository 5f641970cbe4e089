package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"time"
)

// A deleted id is never forgotten, since its certificate would then be valid again. The latest ones are rows of
// deleted_devices. Earlier ones move to deleted_id_filter, a Bloom filter of a fixed size, whose only error is to
// report an unused id as deleted.

const (
	// These two are part of the stored format.
	filterBlockCount = 1 << 22
	filterBitsPerID  = 8

	// maxMovedIDs bounds the work of one deletion after the limit has been lowered.
	maxMovedIDs = 100
)

// SetMaxDeletedIDs limits the rows of deleted_devices, which is otherwise unlimited. Call it before any deletion.
func (s *Store) SetMaxDeletedIDs(maxCount int) { s.maxDeletedIDs = maxCount }

// computeFilterEntry returns the block of deleted_id_filter that holds id, and the bits that id sets in it.
func computeFilterEntry(id string) (block, bits int64) {
	hash := sha256.Sum256([]byte(id))
	for _, value := range hash[4 : 4+filterBitsPerID] {
		bits |= 1 << (value % 64)
	}
	return int64(binary.BigEndian.Uint32(hash[:]) % filterBlockCount), bits
}

// recordDeletedID stores when the device with id was deleted. It requires the registry's write lock.
func (s *Store) recordDeletedID(ctx context.Context, tx *transaction, id string) error {
	const selectNextNumber = "SELECT coalesce(max(deletion_number), 0) + 1 FROM deleted_devices"
	const upsert = `INSERT INTO deleted_devices (id, deleted_at, deletion_number) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET deleted_at = excluded.deleted_at, deletion_number = excluded.deletion_number`
	number, err := selectOne(ctx, tx, scanOne[int64], selectNextNumber)
	if err != nil {
		return err
	}
	if err := tx.exec(ctx, upsert, id, toUnixMicro(time.Now()), number); err != nil || s.maxDeletedIDs == 0 {
		return err
	}
	return moveDeletedIDs(ctx, tx, number-int64(s.maxDeletedIDs))
}

// moveDeletedIDs moves rows whose deletion_number is at most lastNumber to deleted_id_filter.
func moveDeletedIDs(ctx context.Context, tx *transaction, lastNumber int64) error {
	const remove = `DELETE FROM deleted_devices WHERE id IN
		(SELECT id FROM deleted_devices WHERE deletion_number <= $1 ORDER BY deletion_number LIMIT $2)
		RETURNING id, deleted_at`
	const upsert = `INSERT INTO deleted_id_filter AS stored (block, bits, deleted_at) VALUES ($1, $2, $3)
		ON CONFLICT (block) DO UPDATE SET bits = stored.bits | excluded.bits,
		deleted_at = CASE WHEN stored.deleted_at > excluded.deleted_at THEN stored.deleted_at ELSE excluded.deleted_at END`
	type deletion struct {
		id        string
		deletedAt int64
	}
	deletions, err := selectAll(ctx, tx, func(rows *sql.Rows) (d deletion, err error) {
		err = rows.Scan(&d.id, &d.deletedAt)
		return d, err
	}, remove, lastNumber, maxMovedIDs)
	if err != nil {
		return err
	}
	for _, d := range deletions {
		block, bits := computeFilterEntry(d.id)
		if err := tx.exec(ctx, upsert, block, bits, d.deletedAt); err != nil {
			return err
		}
	}
	return nil
}

// selectDeletionTime returns an invalid value if no device with id has been deleted. For an id in deleted_id_filter,
// the time may be later than its deletion.
func selectDeletionTime(ctx context.Context, db preparer, id string) (sql.NullInt64, error) {
	const query = `SELECT coalesce((SELECT deleted_at FROM deleted_devices WHERE id = $1),
		(SELECT deleted_at FROM deleted_id_filter WHERE block = $2 AND (bits & $3) = $3))`
	block, bits := computeFilterEntry(id)
	return selectOne(ctx, db, scanOne[sql.NullInt64], query, id, block, bits)
}

// GetDeletionTime implements history.Store.
func (s *Store) GetDeletionTime(ctx context.Context, deviceID string) (time.Time, error) {
	deletedAt, err := selectDeletionTime(ctx, s.reader, deviceID)
	return fromUnixMicro(deletedAt.Int64), err
}
