package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/twoway/twoway/internal/registry"
)

// Most queries are tested through their users.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openTestSQLite(t *testing.T, directory string) *Store {
	t.Helper()
	s, err := Open(t.Context(), directory)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func assertOpenFails(t *testing.T, directory, substring string) {
	t.Helper()
	s, err := Open(t.Context(), directory)
	if err == nil {
		must(t, s.Close())
	}
	if err == nil || !strings.Contains(err.Error(), substring) {
		t.Errorf("got %v, expected an error that mentions %q", err, substring)
	}
}

func TestDataDirectoryIsLockedUntilClose(t *testing.T) {
	directory := t.TempDir()
	first := openTestSQLite(t, directory)
	assertOpenFails(t, directory, "in use by another gateway")
	assertOpenFails(t, directory, "in use by another gateway") // a failed Open does not release the lock
	must(t, first.Close())
	openTestSQLite(t, directory)
}

func TestNewerFormatIsRejected(t *testing.T) {
	directory := t.TempDir()
	s := openTestSQLite(t, directory)
	_, err := s.writer.pool.Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)")
	must(t, err)
	must(t, s.Close())
	assertOpenFails(t, directory, "format version 9999")
}

func TestCorruptFileIsReportedAndNotModified(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, databaseFile)
	damaged := strings.Repeat("not a database ", 100)
	must(t, os.WriteFile(path, []byte(damaged), 0o600))
	assertOpenFails(t, directory, path)
	if content, err := os.ReadFile(path); err != nil || string(content) != damaged {
		t.Errorf("the file was changed, or cannot be read: %v", err)
	}
	must(t, os.Remove(path))
	openTestSQLite(t, directory) // the failed start has released the lock
}

func TestFilesArePrivateInDirectoryWithSpecialCharacters(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes, and no ? in names")
	}
	directory := filepath.Join(t.TempDir(), "new", "my data?#%41ü")
	_, err := openTestSQLite(t, directory).GetOrCreateSalt(t.Context(), "any")
	must(t, err)
	for _, name := range []string{".", databaseFile, databaseFile + "-wal"} {
		info, err := os.Stat(filepath.Join(directory, name))
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}

func TestCommitsAreSynced(t *testing.T) {
	const full = 2
	var synchronous int
	must(t, openTestSQLite(t, t.TempDir()).writer.pool.QueryRow("PRAGMA synchronous").Scan(&synchronous))
	if synchronous != full {
		t.Errorf("synchronous is %d, expected %d", synchronous, full)
	}
	var usesFullFsync bool
	must(t, openTestSQLite(t, t.TempDir()).writer.pool.QueryRow("PRAGMA fullfsync").Scan(&usesFullFsync))
	if !usesFullFsync {
		t.Error("fullfsync is off, so a commit on macOS may stay in the drive's cache")
	}
}

func TestUncommittedChangeIsVisibleOnlyToItsWriter(t *testing.T) {
	s := openTestSQLite(t, t.TempDir())
	ctx := t.Context()
	errAborted := errors.New("aborted")
	findsDevice := func(reader registry.DeviceReader) bool {
		device, err := reader.Device(ctx, "lamp")
		must(t, err)
		return device != nil
	}
	_, err := s.ChangeRegistry(ctx, "", func(ctx context.Context, writer registry.Writer) error {
		must(t, writer.ReplaceDevice(ctx, nil, &registry.Device{ID: "lamp"}))
		if !findsDevice(writer) || findsDevice(s) {
			t.Errorf("seen by the writer: %v; by others: %v", findsDevice(writer), findsDevice(s))
		}
		return errAborted
	})
	if !errors.Is(err, errAborted) || findsDevice(s) {
		t.Errorf("got %v; the device was kept: %v", err, findsDevice(s))
	}
}

func TestGroupCommitIsolatesAFailedWriteAcrossBatches(t *testing.T) {
	s := openTestSQLite(t, t.TempDir())
	const writeCount = 2*maxSQLiteBatchSize + 1
	errInvalid := errors.New("invalid write")
	runConcurrently(t, writeCount, func(index int) error {
		err := s.writeBatched("", func(ctx context.Context, tx *transaction) error {
			if index == 7 {
				return errInvalid
			}
			return tx.exec(ctx, "INSERT INTO salts (name, salt) VALUES ($1, '')", strconv.Itoa(index))
		})
		if index == 7 && errors.Is(err, errInvalid) {
			return nil
		}
		return err
	})
	rowCount, err := countRows(t.Context(), s.reader, "salts")
	must(t, err)
	if rowCount != writeCount-1 {
		t.Errorf("%d rows were committed, expected %d", rowCount, writeCount-1)
	}
}
