package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const (
	queryTimeout        = 5 * time.Second
	postgresReaderCount = 7
	postgresWriterCount = 3 // for the group commit, a change to the registry, and the event log
)

// OpenPostgres opens the store that a cluster's nodes share, and migrates it if necessary.
func OpenPostgres(ctx context.Context, url string) (*Store, error) {
	return openPostgres(ctx, url, queryTimeout)
}

func openPostgres(ctx context.Context, url string, timeout time.Duration) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = queryTimeout
	// Readers need the primary too: a standby may lack a revocation, or the claim of an idempotency key.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	// A frozen node's locks are released before the queries that wait for them time out.
	lockHolderTimeout := formatMilliseconds(timeout * 3 / 5)
	maps.Copy(config.RuntimeParams, map[string]string{
		"synchronous_commit":                  "on",
		"default_transaction_isolation":       "read committed",
		"idle_in_transaction_session_timeout": lockHolderTimeout,
		"tcp_user_timeout":                    lockHolderTimeout,
	})
	if err := migratePostgres(ctx, config.Copy()); err != nil {
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}
	maps.Copy(config.RuntimeParams, map[string]string{
		"statement_timeout": formatMilliseconds(timeout),
		// Every query has an index, and a plan that was cached for an empty table is still used once the table is large.
		"enable_seqscan": "off",
		"jit":            "off",
		// These would read all devices again for each page of a listing by label.
		"enable_mergejoin": "off",
		"enable_hashjoin":  "off",
	})
	s := newStore(dialect{postgres: true, timeout: timeout})
	resetSession := stdlib.OptionResetSession(discardIfReadOnly)
	s.writer = newDatabase(stdlib.OpenDB(*config, resetSession), postgresWriterCount, s.dialect)
	s.reader = newDatabase(stdlib.OpenDB(*config, resetSession), postgresReaderCount, s.dialect)
	s.deviceReader = deviceReader{s.reader}
	s.hasCalls.Store(true) // another node may add one at any time
	return s, nil
}

// discardIfReadOnly removes connection from its pool if its server has become read-only, as a former primary does
// during a switchover. The server reports the parameter with its response to the first query after the change.
func discardIfReadOnly(_ context.Context, connection *pgx.Conn) error {
	if connection.PgConn().ParameterStatus("default_transaction_read_only") == "on" {
		return driver.ErrBadConn
	}
	return nil
}

func formatMilliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

var errInvalidURL = errors.New("the database's URL is not valid; " +
	"write it as postgres://user:password@host:5432/name, " +
	"with any @, /, ? or % in the password percent-encoded, and check its options and the files that they name")

// parseURL never quotes url in an error. It rejects a url whose password could be parsed as the host or the database
// name, because connection errors quote those.
func parseURL(url string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	userInfo := rest[:max(0, strings.LastIndexByte(rest, '@'))]
	if (scheme != "postgres" && scheme != "postgresql") || strings.ContainsAny(userInfo, "@/?") {
		return nil, errInvalidURL
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errInvalidURL
	}
	return config, nil
}

func migratePostgres(ctx context.Context, config *pgx.ConnConfig) error {
	// The migration lock belongs to the session.
	config.RuntimeParams["idle_session_timeout"] = formatMilliseconds(queryTimeout)
	pool := stdlib.OpenDB(*config)
	defer func() { _ = pool.Close() }()
	const retrySeconds, maxRetries = 1, 3600
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(retrySeconds, maxRetries))
	if err != nil {
		return err
	}
	const maxVersionsAhead = 1 // the next release runs beside this one during an upgrade
	return migrate(ctx, goose.DialectPostgres, pool, maxVersionsAhead, goose.WithSessionLocker(locker))
}

// getSQLState returns the code of an error that PostgreSQL has sent, or "".
func getSQLState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

func isDeadlock(err error) bool { return getSQLState(err) == "40P01" }

// isDataError reports whether PostgreSQL reported invalid data, a constraint violation or an exceeded size limit.
func isDataError(err error) bool {
	state := getSQLState(err)
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") || strings.HasPrefix(state, "54")
}

// CheckURL validates a PostgreSQL URL, without connecting to it or quoting it.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}
