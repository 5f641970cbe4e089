package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/registry"
)

const (
	// importLeaseTTL is how long after its last transaction the import of a failed node delays the next import.
	importLeaseTTL = 15 * time.Second
	// importLogRetention exceeds that of the change log, whose entries refer to imported_changes.
	importLogRetention = 2 * time.Hour
	importPollInterval = 200 * time.Millisecond

	importedChangeColumns = "import_id, device, device_before, device_after"
	// The constants complete a row of changeColumns.
	selectImportedChanges = "SELECT 0, '', 'device', import_id, device_before, device_after FROM imported_changes " +
		"WHERE import_id = $1 AND "
)

// BeginImport implements registry.ImportStore.
func (s *Store) BeginImport(ctx context.Context, owner string) error {
	if err := s.expireLocalImports(ctx, "state = 'staging'"); err != nil {
		return err
	}
	const insert = `INSERT INTO device_imports (id, state, owner, expires_at)
		SELECT id + 1, 'staging', CAST($1 AS TEXT), CAST($2 AS BIGINT) FROM last_import WHERE TRUE
		ON CONFLICT DO NOTHING`
	for {
		var rowCount int64
		err := s.writeRegistry(ctx, func(ctx context.Context, tx *transaction) (err error) {
			rowCount, err = tx.execAndCount(ctx, insert, owner, computeLeaseEnd(tx))
			return err
		})
		if err != nil {
			return err
		}
		if rowCount > 0 {
			break
		}
		s.importCleaner.Trigger()
		if !timeutil.Sleep(ctx, importPollInterval) {
			return wrapError(ctx.Err())
		}
	}
	if !s.postgres {
		s.tokenBuffers.Store(owner, &tokenBuffer{})
	}
	return nil
}

func computeLeaseEnd(tx *transaction) int64 {
	if !tx.postgres {
		return toUnixMicro(time.Now().Add(importLogRetention)) // expireLocalImports ends the lease of a failed process
	}
	return toUnixMicro(time.Now().Add(importLeaseTTL))
}

// expireLocalImports expires the imports that match condition. It does nothing on PostgreSQL, where other nodes may
// still need them.
func (s *Store) expireLocalImports(ctx context.Context, condition string, args ...any) error {
	if s.postgres {
		return nil
	}
	return s.expireImports(ctx, condition, args...)
}

func (s *Store) expireImports(ctx context.Context, condition string, args ...any) error {
	return s.writeRegistry(ctx, func(ctx context.Context, tx *transaction) error {
		return tx.exec(ctx, "UPDATE device_imports SET expires_at = 0 WHERE expires_at <> 0 AND "+condition, args...)
	})
}

// EndImport implements registry.ImportStore.
func (s *Store) EndImport(ctx context.Context, owner string) error {
	defer s.importCleaner.Trigger()
	defer s.tokenBuffers.Delete(owner)
	return s.expireImports(ctx, "state = 'staging' AND owner = $1", owner)
}

// ReleaseImportedChanges implements registry.ImportStore.
func (s *Store) ReleaseImportedChanges(ctx context.Context, importID int64) error {
	defer s.importCleaner.Trigger()
	return s.expireLocalImports(ctx, "id = $1", importID)
}

// ThrottleImport implements registry.ImportStore.
func (s *Store) ThrottleImport(ctx context.Context) { s.wal.waitForTruncation(ctx) }

// ListImportedChanges implements registry.ImportStore.
func (s *Store) ListImportedChanges(
	ctx context.Context, importID int64, afterID string, maxCount int,
) ([]registry.Change, error) {
	const query = selectImportedChanges + "device > $2 ORDER BY device LIMIT $3"
	changes, err := selectAll(ctx, s.reader, scanChange, query, importID, afterID, maxCount)
	if err != nil {
		return nil, err
	}
	state, err := selectOne(ctx, s.reader, scanOne[string], "SELECT state FROM device_imports WHERE id = $1", importID)
	if err == nil && state != "committed" {
		return nil, registry.ErrChangeLogGap
	}
	return changes, err
}

// FindImportedChanges implements registry.ChangeReader.
func (r changeReader) FindImportedChanges(
	ctx context.Context, importID int64, ids []string,
) ([]registry.Change, error) {
	query := selectImportedChanges + buildInList(r.db, "device", "$2")
	return selectAll(ctx, r.db, scanChange, query, importID, encodeList(r.db, ids))
}

// JoinImport implements registry.ImportWriter.
func (w *registryWriter) JoinImport(ctx context.Context, owner string) (err error) {
	const renew = "UPDATE device_imports SET expires_at = $1 WHERE state = 'staging' AND owner = $2 RETURNING id"
	w.importID, err = selectOne(ctx, w.tx, scanOne[int64], renew, computeLeaseEnd(w.tx), owner)
	if err == nil && w.importID == 0 {
		return registry.ErrImportExpired
	}
	w.tokenBuffer = w.store.findTokenBuffer(owner)
	return err
}

func (w *registryWriter) stageDevices(ctx context.Context, changes []registry.Change) error {
	if ids := listReplacedIDs(changes); len(ids) > 0 {
		markRemoved := "UPDATE stored_devices SET removed_in = $1 WHERE removed_in + 0 = 0 AND " +
			buildInList(w.tx, "id", "$2")
		if err := w.tx.exec(ctx, markRemoved, w.importID, encodeList(w.tx, ids)); err != nil {
			return err
		}
	}
	if err := w.insertDeviceRows(ctx, w.importID, changes); err != nil {
		return err
	}
	rows := make([][]any, len(changes))
	for i, c := range changes {
		before, errBefore := encodeDevice(c.Before)
		after, errAfter := encodeDevice(c.After)
		if err := cmp.Or(errBefore, errAfter); err != nil {
			return err
		}
		rows[i] = []any{w.importID, c.After.ID, before, after}
	}
	return w.tx.insertRows(ctx, "imported_changes", importedChangeColumns, rows)
}

// UnstageDevice implements registry.ImportWriter.
func (w *registryWriter) UnstageDevice(ctx context.Context, id string) (*registry.Change, error) {
	if err := w.flush(ctx); err != nil {
		return nil, err
	}
	staged, err := w.FindImportedChanges(ctx, w.importID, []string{id})
	if len(staged) == 0 {
		return nil, err
	}
	return &staged[0], unstageDevices(ctx, w.tx, w.importID, []string{id})
}

func unstageDevices(ctx context.Context, tx *transaction, importID int64, ids []string) error {
	list := encodeList(tx, ids)
	hasID := buildInList(tx, "id", "$2")
	if err := deleteDeviceRows(ctx, tx, "added_in + 0 = $1 AND "+hasID, importID, list); err != nil {
		return err
	}
	restore := "UPDATE stored_devices SET removed_in = 0 WHERE removed_in + 0 = $1 AND " + hasID
	if err := tx.exec(ctx, restore, importID, list); err != nil {
		return err
	}
	return deleteImportedChanges(ctx, tx, importID, ids)
}

func deleteImportedChanges(ctx context.Context, tx *transaction, importID int64, ids []string) error {
	query := "DELETE FROM imported_changes WHERE import_id = $1 AND " + buildInList(tx, "device", "$2")
	return tx.exec(ctx, query, importID, encodeList(tx, ids))
}

// FindStagedDuplicate implements registry.ImportWriter.
func (w *registryWriter) FindStagedDuplicate(ctx context.Context, device *registry.Device) (string, error) {
	if err := w.flush(ctx); err != nil {
		return "", err
	}
	const isOther = " AND added_in + 0 = $1 AND id <> $2"
	query := "SELECT id" + buildTokenMatch(w.tx, "stored_devices", "$3") + isOther +
		" UNION ALL SELECT id FROM stored_devices WHERE uuid = $4" + isOther
	return selectOne(ctx, w.tx, scanOne[string], query, w.importID, device.ID, formatHash(device.TokenHash), device.UUID)
}

// PrepareImport implements registry.ImportWriter.
func (w *registryWriter) PrepareImport(ctx context.Context) error {
	return w.logChanges(ctx, registry.Change{Kind: registry.KindImportPrepared, ImportID: w.importID})
}

// CommitImport implements registry.ImportWriter.
func (w *registryWriter) CommitImport(ctx context.Context) (importID int64, err error) {
	if w.tokenBuffer != nil {
		return 0, errors.New("CommitImport was called before IndexStagedTokens was complete")
	}
	const commit = "UPDATE device_imports SET state = 'committed', expires_at = $1 WHERE id = $2"
	if err := w.tx.exec(ctx, commit, toUnixMicro(time.Now().Add(importLogRetention)), w.importID); err != nil {
		return 0, err
	}
	return w.importID, w.logChanges(ctx, registry.Change{Kind: registry.KindImportCommitted, ImportID: w.importID})
}

type expiredImport struct {
	id        int64
	isStaging bool
}

// findExpiredImport returns an import that has rows to delete, or the zero value. An abandoned one comes first, since
// it delays the next import.
func findExpiredImport(ctx context.Context, db preparer) (expiredImport, error) {
	const query = `SELECT id, state = 'staging' FROM device_imports
		WHERE state <> 'pruned' AND expires_at < $1 ORDER BY id DESC LIMIT 1`
	return selectOne(ctx, db, func(rows *sql.Rows) (expired expiredImport, err error) {
		err = rows.Scan(&expired.id, &expired.isStaging)
		return expired, err
	}, query, toUnixMicro(time.Now()))
}
