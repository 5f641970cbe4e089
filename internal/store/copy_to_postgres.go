package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	migrationTimeout    = 10 * time.Minute // counting a large table takes a while
	bytesPerInsert      = 16 << 20
	migrationMarkerFile = "gateway.migrating"
)

// TableCount is how many rows of a table were copied.
type TableCount struct {
	Table string
	Rows  int64
}

// CopyToPostgres atomically copies a stopped gateway's data directory into an empty PostgreSQL database. It then fails
// the directory's open persistent commands, as Backup does in its copy, and returns their count. Their records are kept
// for retention.
//
// A marker file prevents a gateway from starting on the directory in between. A second call resumes an interrupted one.
func CopyToPostgres(
	ctx context.Context, directory, url string, retention time.Duration,
) (counts []TableCount, closedCount int64, err error) {
	if err := checkDatabaseExists(directory); err != nil {
		return nil, 0, err
	}
	lock := flock.New(filepath.Join(directory, lockFile))
	isLocked, err := lock.TryLock()
	if err != nil {
		return nil, 0, fmt.Errorf("the data directory must be writable: %w", err)
	}
	if !isLocked {
		return nil, 0, fmt.Errorf("the data directory %s is in use by a gateway; stop it first", directory)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	marker := filepath.Join(directory, migrationMarkerFile)
	if err := checkUnusedByCluster(ctx, url, marker); err != nil {
		return nil, 0, err
	}
	target, err := openPostgres(ctx, url, migrationTimeout)
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	isCopied, err := target.hasMigrationMarker(ctx, marker)
	if err == nil && !isCopied {
		counts, err = target.copyFrom(ctx, directory, marker)
	}
	if err != nil {
		return nil, 0, err
	}
	closedCount, err = stopOpenWork(context.WithoutCancel(ctx), DatabasePath(directory), retention, migrationReasons)
	if err != nil {
		return nil, 0, fmt.Errorf("the data is in PostgreSQL, but its commands are still open in %s; "+
			"run this again: %w", directory, err)
	}
	return counts, closedCount, os.Remove(marker)
}

// checkUnusedByCluster runs before the schema is migrated, which would break the running nodes of an earlier release.
// It passes if marker exists, since nodes may have started on the database after an interrupted copy.
func checkUnusedByCluster(ctx context.Context, url, marker string) error {
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	_, salt, err := PeekPostgres(ctx, url)
	if salt != "" {
		return newDatabaseNotEmptyError("salts")
	}
	return err
}

func newDatabaseNotEmptyError(table string) error {
	return fmt.Errorf("the PostgreSQL database already holds data, in the table %s; "+
		"move into a new database, before any node has started on it", table)
}

// hasMigrationMarker reports whether the copy that wrote the marker file was committed to this database.
func (s *Store) hasMigrationMarker(ctx context.Context, marker string) (bool, error) {
	expected, err := os.ReadFile(marker)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	actual, err := s.selectSalt(ctx, migrationMarkerFile)
	return actual != "" && actual == string(expected), err
}

// copyFrom writes the marker, with an id that it also stores in the database, just before the commit.
func (s *Store) copyFrom(ctx context.Context, directory, marker string) (counts []TableCount, err error) {
	err = withWorkingCopy(ctx, directory, func(source *Store) error {
		return s.write(ctx, func(tx *transaction) (err error) {
			counts, err = copyTables(ctx, source.reader, tx)
			if err != nil {
				return err
			}
			migrationID := rand.Text()
			const insert = "INSERT INTO salts (name, salt) VALUES ($1, $2)"
			if err := tx.exec(ctx, insert, migrationMarkerFile, migrationID); err != nil {
				return err
			}
			return os.WriteFile(marker, []byte(migrationID), 0o600)
		})
	})
	return counts, err
}

// withWorkingCopy opens a copy of a data directory, because opening one recovers its journal and updates its format.
func withWorkingCopy(ctx context.Context, directory string, use func(*Store) error) (err error) {
	tempDirectory, err := os.MkdirTemp("", "gateway-migrate")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tempDirectory)) }()
	for _, name := range []string{databaseFile, databaseFile + "-wal"} {
		err := copyFile(filepath.Join(directory, name), filepath.Join(tempDirectory, name))
		if err != nil && (name == databaseFile || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("making a working copy, for which TMPDIR needs free space: %w", err)
		}
	}
	s, err := openDirectory(ctx, tempDirectory, 0) // a query reads a whole table
	if err != nil {
		return fmt.Errorf("the copy of %s: %w", directory, err)
	}
	return errors.Join(use(s), s.Close())
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func copyTables(ctx context.Context, source *database, tx *transaction) (counts []TableCount, err error) {
	// PostgreSQL has an index in place of device_tokens.
	const list = `SELECT name FROM sqlite_schema
		WHERE type = 'table' AND name NOT IN ('goose_db_version', 'device_tokens') AND name NOT LIKE 'sqlite%' ORDER BY name`
	tables, err := selectAll(ctx, source, scanOne[string], list)
	if err != nil {
		return nil, err
	}
	all := append([]string{"changes"}, tables...)
	// A node that starts meanwhile must not read the tables while they look empty.
	if err := tx.exec(ctx, "LOCK TABLE "+strings.Join(all, ", ")); err != nil {
		return nil, err
	}
	for _, table := range all {
		rowCount, err := countRows(ctx, tx, table)
		if err != nil {
			return nil, err
		}
		if rowCount > 0 {
			return nil, newDatabaseNotEmptyError(table)
		}
	}
	for _, table := range tables {
		if err := copyRows(ctx, source, tx, table); err != nil {
			return nil, fmt.Errorf("table %s: %w", table, err)
		}
		expected, errSource := countRows(ctx, source, table)
		actual, errTarget := countRows(ctx, tx, table)
		if err := errors.Join(errSource, errTarget); err != nil {
			return nil, err
		}
		if actual != expected {
			return nil, fmt.Errorf("only %d of the %d rows of the table %s arrived, so nothing was moved",
				actual, expected, table)
		}
		counts = append(counts, TableCount{table, actual})
	}
	return counts, tx.exec(ctx, "ANALYZE "+strings.Join(tables, ", "))
}

func countRows(ctx context.Context, db preparer, table string) (int64, error) {
	return selectOne(ctx, db, scanOne[int64], "SELECT count(*) FROM "+table)
}

type column struct{ name, sqlType string }

func copyRows(ctx context.Context, source *database, tx *transaction, table string) error {
	columns, err := selectAll(ctx, source, func(rows *sql.Rows) (c column, err error) {
		err = rows.Scan(&c.name, &c.sqlType)
		return c, err
	}, "SELECT name, type FROM pragma_table_info($1)", table)
	if err != nil {
		return err
	}
	var names []string
	for _, c := range columns {
		names = append(names, c.name)
	}
	list := strings.Join(names, ", ")
	var batch [][]any
	var size int
	var insertErr error
	scan := func(rows *sql.Rows) ([]any, error) { return scanRow(rows, columns) }
	err = selectEach(ctx, source, scan, func(row []any) bool {
		for _, value := range row {
			blob, _ := value.([]byte)
			size += len(blob)
		}
		batch = append(batch, row)
		if len(batch) == rowsPerInsert || size > bytesPerInsert {
			insertErr = tx.insertRows(ctx, table, list, batch)
			batch = nil
			size = 0
		}
		return insertErr == nil
	}, "SELECT "+list+" FROM "+table)
	if err := errors.Join(err, insertErr); err != nil {
		return err
	}
	return tx.insertRows(ctx, table, list, batch)
}

func scanRow(rows *sql.Rows, columns []column) ([]any, error) {
	row := make([]any, len(columns))
	pointers := make([]any, len(columns))
	for i := range row {
		pointers[i] = &row[i]
	}
	err := rows.Scan(pointers...)
	for i, c := range columns {
		if number, ok := row[i].(int64); ok && c.sqlType == "BOOLEAN" {
			row[i] = number != 0 // SQLite stores booleans as integers
		}
	}
	return row, err
}
