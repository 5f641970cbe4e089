package store

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/record"
)

// A dialect holds the differences between SQLite and PostgreSQL. Its zero value is SQLite.
type dialect struct {
	postgres bool
	timeout  time.Duration // for each statement; 0 means none
}

func (d dialect) isPostgres() bool { return d.postgres }

// withTimeout limits a query to d.timeout, in case the database stops responding.
func (d dialect) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if d.timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, d.timeout)
}

// forUpdate returns the locking clause for a query whose rows will be updated. SQLite has one writer, and needs none.
func (d dialect) forUpdate() string {
	if d.postgres {
		return " FOR UPDATE"
	}
	return ""
}

// A preparer prepares each query once, because preparation is most of the cost of a small query.
type preparer interface {
	prepare(ctx context.Context, query string) (statement, error)
	withTimeout(ctx context.Context) (context.Context, context.CancelFunc)
	isPostgres() bool
}

type statement interface {
	QueryContext(ctx context.Context, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, args ...any) (sql.Result, error)
}

// A textStatement leaves preparation to pgx, which does it once per connection instead of once per transaction.
type textStatement struct {
	db interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	}
	text string
}

func (s textStatement) QueryContext(ctx context.Context, args ...any) (*sql.Rows, error) {
	return s.db.QueryContext(ctx, s.text, args...)
}

func (s textStatement) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return s.db.ExecContext(ctx, s.text, args...)
}

type database struct {
	dialect
	pool       *sql.DB
	statements sync.Map            // from a query to its *sql.Stmt
	scans      *semaphore.Weighted // limits the concurrent queries for many rows; may be nil
	lookups    *semaphore.Weighted // likewise for the queries of lookUpEach; nil on PostgreSQL

	onEventsAppended atomic.Pointer[func()] // may be nil
}

func newDatabase(pool *sql.DB, connections int, d dialect) *database {
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	return &database{dialect: d, pool: pool}
}

func (d *database) close() error {
	if d == nil {
		return nil
	}
	return d.pool.Close()
}

func (d *database) prepare(ctx context.Context, query string) (statement, error) {
	if d.postgres {
		return textStatement{d.pool, query}, nil
	}
	if cached := d.findStatement(query); cached != nil {
		return cached, nil
	}
	prepared, err := d.pool.PrepareContext(ctx, anonymizePlaceholders(query))
	if err != nil {
		return nil, err
	}
	_, wasCached := d.statements.LoadOrStore(query, prepared)
	if wasCached {
		_ = prepared.Close()
	}
	return d.findStatement(query), nil
}

var numberedPlaceholder = regexp.MustCompile(`\$[0-9]+`)

// anonymizePlaceholders replaces $1, $2 and so on with ?, if they occur once each and in that order. SQLite's driver
// would otherwise look up and copy the name of each at every execution.
func anonymizePlaceholders(query string) string {
	for index, placeholder := range numberedPlaceholder.FindAllString(query, -1) {
		if placeholder != "$"+strconv.Itoa(index+1) {
			return query
		}
	}
	return numberedPlaceholder.ReplaceAllLiteralString(query, "?")
}

func (d *database) findStatement(query string) *sql.Stmt {
	cached, _ := d.statements.Load(query)
	prepared, _ := cached.(*sql.Stmt)
	return prepared
}

type transaction struct {
	dialect
	db         *database
	tx         *sql.Tx
	statements map[string]*sql.Stmt
	usedBytes  int64 // see Store.reserveStorage
	events     eventBuffer
}

func (t *transaction) prepare(ctx context.Context, query string) (statement, error) {
	if t.postgres {
		return textStatement{t.tx, query}, nil
	}
	if cached := t.statements[query]; cached != nil {
		return cached, nil
	}
	var err error
	prepared := t.db.findStatement(query)
	if prepared != nil {
		prepared = t.tx.StmtContext(ctx, prepared)
	} else {
		prepared, err = t.tx.PrepareContext(ctx, query)
	}
	if err != nil {
		return nil, err
	}
	t.statements[query] = prepared
	return prepared, nil
}

// cacheStatements prepares a transaction's queries for later transactions. That needs the writer's only connection, so
// call it after the transaction has ended.
func (t *transaction) cacheStatements(ctx context.Context) {
	for query := range t.statements {
		_, _ = t.db.prepare(ctx, query) // after a failure, the next transaction prepares it again
	}
}

// transact runs work in a transaction, and commits unless it returns an error.
func (d *database) transact(ctx context.Context, options *sql.TxOptions, work func(*transaction) error) error {
	// A transaction has one context and may run long, so a timer limits only its BEGIN, COMMIT and ROLLBACK.
	runWithTimeout := func(step func() error) error { return step() }
	if d.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		runWithTimeout = func(step func() error) error {
			defer time.AfterFunc(d.timeout, cancel).Stop()
			return step()
		}
	}
	var tx *sql.Tx
	err := runWithTimeout(func() (err error) {
		tx, err = d.pool.BeginTx(ctx, options)
		return err
	})
	if err != nil {
		return wrapError(err)
	}
	t := &transaction{dialect: d.dialect, db: d, tx: tx, statements: map[string]*sql.Stmt{}}
	defer t.cacheStatements(ctx)
	defer func() { _ = runWithTimeout(tx.Rollback) }() // does nothing after a commit
	if err := work(t); err != nil {
		return err
	}
	if err := flushEvents(ctx, t); err != nil {
		return err
	}
	err = runWithTimeout(tx.Commit)
	if listener := d.onEventsAppended.Load(); listener != nil && t.events.hasAppended {
		(*listener)()
	}
	if err != nil && d.postgres {
		err = fmt.Errorf("%w: %w", record.ErrCommitUnknown, err)
	}
	return wrapError(err)
}
