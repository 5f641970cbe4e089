package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// DatabasePath returns the path of the database in a data directory.
func DatabasePath(directory string) string { return filepath.Join(directory, databaseFile) }

// Backup writes a snapshot of the database in directory to the new file target. A gateway may be running on directory.
//
// The gateway continues after the snapshot, so stopOpenWork makes the copy safe to restore later. openCount is the
// number of persistent commands that were open. The copy keeps their records for retention.
func Backup(ctx context.Context, directory, target string, retention time.Duration) (openCount int64, err error) {
	if err := checkDatabaseExists(directory); err != nil {
		return 0, err
	}
	if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		return 0, errors.Join(err, fmt.Errorf("%s exists, and a backup overwrites nothing; pick a new name", target))
	}
	// The copy has a temporary name until it is complete. Only its owner can read it.
	tempFile, err := os.CreateTemp(filepath.Dir(target), filepath.Base(target)+".unfinished-*")
	if err != nil {
		return 0, fmt.Errorf("cannot write into %s: %w", filepath.Dir(target), errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(tempFile.Name()) }() // fails after a successful rename
	if err := tempFile.Close(); err != nil {
		return 0, err
	}
	err = withSQLiteFile(DatabasePath(directory), "ro", func(db *database) error {
		_, err := db.pool.ExecContext(ctx, "VACUUM INTO $1", tempFile.Name())
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("copying %s: %w", DatabasePath(directory), err)
	}
	openCount, err = stopOpenWork(ctx, tempFile.Name(), retention, backupReasons)
	if err != nil {
		return 0, err
	}
	return openCount, renameExclusive(tempFile.Name(), target)
}

// renameExclusive creates target first, because a rename would replace a file that has appeared meanwhile.
func renameExclusive(tempFile, target string) error {
	claim, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(claim.Close(), os.Rename(tempFile, target)); err != nil {
		return errors.Join(err, os.Remove(target))
	}
	return nil
}
