// Package store holds the gateway's state in SQL: in SQLite for a single node, and in PostgreSQL for a cluster. A write
// returns only after it is synced to disk.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/workerpool"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open database.
type Store struct {
	deviceReader
	dialect
	writer    *database
	reader    *database
	lock      *flock.Flock // nil without a data directory
	committer *groupCommitter
	usage     storageUsage
	wal       *walLimiter // nil on PostgreSQL

	background     context.Context // ends at Close
	stopBackground context.CancelFunc

	deviceDeletion deviceDeletion
	maxDeletedIDs  int                 // see SetMaxDeletedIDs
	registryPermit *semaphore.Weighted // keeps changes to the registry from occupying all of writer's connections
	importCleaner  *workerpool.Coalescer
	cleanupLimiter rate.Sometimes
	eventLogPermit *semaphore.Weighted // see writeEventLog
	webhookPermits *semaphore.Weighted // see writeWebhookState
	schedulePermit *semaphore.Weighted // see writeSchedules
	tokenBuffers   sync.Map            // from the owner of an import to its *tokenBuffer; empty on PostgreSQL

	hasCalls   atomic.Bool
	openWrites openWrites
}

func newStore(d dialect) *Store {
	s := &Store{dialect: d, registryPermit: semaphore.NewWeighted(1), eventLogPermit: semaphore.NewWeighted(1)}
	s.schedulePermit = semaphore.NewWeighted(1)
	s.background, s.stopBackground = context.WithCancel(context.Background())
	s.webhookPermits = semaphore.NewWeighted(maxWebhookWriteCount)
	s.committer = newGroupCommitter(s)
	s.importCleaner = workerpool.NewCoalescer(s.cleanUpImports)
	s.cleanupLimiter.Interval = cleanupInterval
	return s
}

// Close releases the database and the data directory.
func (s *Store) Close() error {
	s.committer.close()
	s.stopBackground()
	<-s.importCleaner.Idle()
	if s.wal != nil {
		<-s.wal.truncator.Idle()
	}
	err := errors.Join(s.reader.close(), s.writer.close())
	if s.lock != nil {
		err = errors.Join(err, s.lock.Unlock())
	}
	return err
}

// migrate upgrades the schema. It accepts a schema that is up to maxVersionsAhead versions newer than this release.
func migrate(
	ctx context.Context, kind goose.Dialect, pool *sql.DB, maxVersionsAhead int64, options ...goose.ProviderOption,
) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	otherDialectPattern := "*_postgres.sql"
	if kind == goose.DialectPostgres {
		otherDialectPattern = "*_sqlite.sql"
	}
	excluded, err := fs.Glob(files, otherDialectPattern)
	if err != nil {
		return err
	}
	options = append(options, goose.WithExcludeNames(excluded), goose.WithGoMigrations(newNormalizeLabelsMigration()))
	provider, err := goose.NewProvider(kind, pool, files, options...)
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known+maxVersionsAhead {
		return fmt.Errorf("the database has format version %d, and this gateway supports only %d; "+
			"run the newer gateway that wrote it", stored, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// write runs change in a transaction, and commits unless it returns an error.
func (s *Store) write(ctx context.Context, change func(*transaction) error) error {
	defer s.wal.checkSize()
	unregister := s.openWrites.register()
	defer unregister()
	return s.writer.transact(ctx, nil, change)
}

func wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the database failed: %w", err)
}
