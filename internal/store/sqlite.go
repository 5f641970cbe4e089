package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/semaphore"
	_ "modernc.org/sqlite" // registers the driver
)

const (
	databaseFile      = "gateway.db"
	lockFile          = "gateway.lock"
	sqliteReaderCount = 4
	// writerCacheKiB holds the pages that one transaction of an import changes, so that each is written once.
	writerCacheKiB = 16 << 10
	// readerCacheKiB holds the upper levels of the indexes. The operating system caches the rest for all readers.
	readerCacheKiB = 512
	// sqliteTimeout limits each statement, and the wait for a connection. It allows for a full scan on a slow disk.
	sqliteTimeout = 30 * time.Second
	// busyTimeoutMilliseconds limits the wait for a lock that another process holds.
	busyTimeoutMilliseconds = "10000"
)

// Open opens or creates the store in a data directory, and locks the directory until Close.
func Open(ctx context.Context, directory string) (*Store, error) {
	s, err := openDirectory(ctx, directory, sqliteTimeout)
	if err != nil {
		return nil, err
	}
	if err := s.expireLocalImports(ctx, "TRUE"); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.importCleaner.Trigger()
	return s, nil
}

// openDirectory is Open without background writes, and with a timeout for each statement, or 0 for none.
func openDirectory(ctx context.Context, directory string, timeout time.Duration) (_ *Store, err error) {
	directory, err = filepath.Abs(directory)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if _, err := os.Stat(filepath.Join(directory, migrationMarkerFile)); err == nil {
		return nil, fmt.Errorf("gateway migrate has not finished with %s, whose queued commands may also be "+
			"in PostgreSQL; run it again, or delete %s there if that database is empty", directory, migrationMarkerFile)
	}
	lock := flock.New(filepath.Join(directory, lockFile))
	isLocked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if !isLocked {
		return nil, fmt.Errorf("the data directory %s is in use by another gateway; "+
			"stop that one, or pick another directory with --data", directory)
	}
	s := newStore(dialect{timeout: timeout})
	s.lock = lock
	if err := s.openFile(ctx, filepath.Join(directory, databaseFile)); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", filepath.Join(directory, databaseFile), err), s.Close())
	}
	return s, nil
}

func (s *Store) openFile(ctx context.Context, path string) (err error) {
	// SQLite would create the file readable by all, and its journal takes the file's mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	source, err := buildSQLiteDSN(path)
	if err != nil {
		return err
	}
	// SQLite has one writer.
	writerOptions := fmt.Sprintf("&_pragma=journal_mode(WAL)&_pragma=journal_size_limit(%d)&_pragma=cache_size(-%d)"+
		"&_txlock=immediate", maxWALBytes/2, writerCacheKiB)
	s.writer, err = openSQLite(source+writerOptions, 1, s.dialect)
	if err != nil {
		return err
	}
	readerOptions := fmt.Sprintf("&_pragma=query_only(1)&_pragma=cache_size(-%d)", readerCacheKiB)
	s.reader, err = openSQLite(source+readerOptions, sqliteReaderCount, s.dialect)
	if err != nil {
		return err
	}
	s.wal = newWALLimiter(s.background, path, s.writer)
	s.reader.scans = s.wal.scans
	s.reader.lookups = semaphore.NewWeighted(sqliteReaderCount)
	s.deviceReader = deviceReader{s.reader}
	if err := migrate(ctx, goose.DialectSQLite3, s.writer.pool, 0); err != nil {
		return err
	}
	anyCall, err := selectOne(ctx, s.reader, scanOne[string], "SELECT id FROM calls LIMIT 1")
	s.hasCalls.Store(anyCall != "")
	return err
}

func openSQLite(source string, connections int, d dialect) (*database, error) {
	pool, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	return newDatabase(pool, connections, d), nil
}

func buildSQLiteDSN(path string) (string, error) {
	path, err := filepath.Abs(path)
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	// Without fullfsync, a sync on macOS leaves the data in the drive's cache. Other systems ignore it.
	const pragmas = "?_pragma=busy_timeout(" + busyTimeoutMilliseconds + ")&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"
	return location.String() + pragmas, err
}

// withSQLiteFile opens a database without migrating it, so that a backup by a newer binary remains readable by the
// gateway that it was taken from. Its statements have no timeout, since they process whole tables.
func withSQLiteFile(path, mode string, use func(*database) error) error {
	source, err := buildSQLiteDSN(path)
	if err != nil {
		return err
	}
	db, err := openSQLite(source+"&mode="+mode, 1, dialect{})
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.close())
}

func checkDatabaseExists(directory string) error {
	if _, err := os.Stat(DatabasePath(directory)); err != nil {
		return fmt.Errorf("%s holds no gateway's database; name the data directory with --data: %w", directory, err)
	}
	return nil
}
