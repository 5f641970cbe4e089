package store

import (
	"context"
	"time"
)

const (
	// cleanupPageSize bounds how long one step of the cleanup delays other writes.
	cleanupPageSize = 250
	// cleanupInterval is how often, at most, an ordinary change of the registry starts the cleanup.
	cleanupInterval = time.Minute

	selectReplacedIDs = `SELECT id FROM stored_devices
		WHERE removed_in <> 0 AND removed_in <= (SELECT id FROM last_import) ORDER BY removed_in LIMIT $1`
)

// cleanUpImports deletes the rows that imports have left: those of an abandoned import, the devices that a committed
// one has replaced, and expired imported_changes. No reader sees them, so after an error the next run may continue.
func (s *Store) cleanUpImports() {
	ctx := s.background
	isCleaned := false
	for s.hasImportGarbage(ctx) {
		s.wal.waitForTruncation(ctx)
		if err := s.writeRegistry(ctx, deleteImportGarbage); err != nil {
			return
		}
		isCleaned = true
	}
	if isCleaned && !s.postgres {
		_, _ = s.writer.pool.ExecContext(ctx, "PRAGMA shrink_memory") // frees the cache that the import has filled
	}
}

func (s *Store) hasImportGarbage(ctx context.Context) bool {
	if expired, _ := findExpiredImport(ctx, s.reader); expired.id != 0 {
		return true
	}
	replacedID, _ := selectOne(ctx, s.reader, scanOne[string], selectReplacedIDs, 1)
	return replacedID != ""
}

// deleteImportGarbage deletes one page.
func deleteImportGarbage(ctx context.Context, tx *transaction) error {
	expired, err := findExpiredImport(ctx, tx)
	if err != nil {
		return err
	}
	if expired.id == 0 {
		return deleteReplacedDevices(ctx, tx)
	}
	const page = "SELECT device FROM imported_changes WHERE import_id = $1 ORDER BY device LIMIT $2"
	ids, err := selectAll(ctx, tx, scanOne[string], page, expired.id, cleanupPageSize)
	switch {
	case err != nil:
		return err
	case expired.isStaging:
		return rollBackImportPage(ctx, tx, expired.id, ids)
	}
	return pruneImportPage(ctx, tx, expired.id, ids)
}

func deleteReplacedDevices(ctx context.Context, tx *transaction) error {
	ids, err := selectAll(ctx, tx, scanOne[string], selectReplacedIDs, cleanupPageSize)
	if err != nil {
		return err
	}
	condition := buildInList(tx, "id", "$1") + " AND removed_in + 0 BETWEEN 1 AND (SELECT id FROM last_import)"
	return deleteDeviceRows(ctx, tx, condition, encodeList(tx, ids))
}

func rollBackImportPage(ctx context.Context, tx *transaction, importID int64, ids []string) error {
	if len(ids) == 0 {
		return tx.exec(ctx, "DELETE FROM device_imports WHERE id = $1", importID)
	}
	// The owner may only have been paused, and must not commit what is left.
	if err := tx.exec(ctx, "UPDATE device_imports SET owner = '', expires_at = 0 WHERE id = $1", importID); err != nil {
		return err
	}
	return unstageDevices(ctx, tx, importID, ids)
}

func pruneImportPage(ctx context.Context, tx *transaction, importID int64, ids []string) error {
	const setState = "UPDATE device_imports SET state = $1 WHERE id = $2"
	if len(ids) > 0 {
		if err := tx.exec(ctx, setState, "pruning", importID); err != nil {
			return err
		}
		return deleteImportedChanges(ctx, tx, importID, ids)
	}
	if err := tx.exec(ctx, setState, "pruned", importID); err != nil {
		return err
	}
	return tx.exec(ctx, "DELETE FROM device_imports WHERE state = 'pruned' AND id < (SELECT id FROM last_import)")
}
