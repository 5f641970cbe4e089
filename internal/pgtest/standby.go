//go:build unix

package pgtest

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
)

// StartStandby runs an asynchronous streaming standby of s until the test ends. It accepts read-only connections.
func (s *Server) StartStandby() *Server {
	s.t.Helper()
	standby := newServer(s.t)
	s.Exec("ALTER SYSTEM SET wal_keep_size = '256MB'", "SELECT pg_reload_conf()")
	backup := s.installation.newCommand("pg_basebackup", "--dbname="+s.URL(), "--checkpoint=fast", "--no-sync",
		"--no-manifest", "--write-recovery-conf", "--pgdata="+filepath.Join(standby.directory, dataDirectory))
	output, err := backup.CombinedOutput()
	if err != nil {
		s.t.Fatalf("pg_basebackup: %v\n%s", err, output)
	}
	standby.Restart()
	return standby
}

// Promote makes a standby a primary, and returns once it accepts writes.
func (s *Server) Promote() {
	s.t.Helper()
	s.Exec("SELECT pg_promote()")
}

// RequireSynchronousStandby makes each later commit wait until a standby has it, so that a promotion loses none.
// Commits block while s has no standby. A standby that is started afterwards inherits the setting.
func (s *Server) RequireSynchronousStandby() {
	s.t.Helper()
	s.SetParameter("synchronous_standby_names", "*")
	s.waitUntilTrue("SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")
}

// SetParameter changes a server parameter without a restart, and returns once new sessions have the value.
func (s *Server) SetParameter(name, value string) {
	s.t.Helper()
	s.Exec(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value), "SELECT pg_reload_conf()")
	s.waitUntilTrue(fmt.Sprintf("SELECT current_setting('%s') = '%s'", name, value))
}

// Exec runs statements in order, in one new session.
func (s *Server) Exec(statements ...string) {
	s.t.Helper()
	s.runSession(func(ctx context.Context, connection *pgx.Conn) {
		for _, statement := range statements {
			_, err := connection.Exec(ctx, statement)
			s.must(err)
		}
	})
}

func (s *Server) waitUntilTrue(query string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var isTrue bool
		s.runSession(func(ctx context.Context, connection *pgx.Conn) {
			s.must(connection.QueryRow(ctx, query).Scan(&isTrue))
		})
		if isTrue {
			return
		}
	}
	s.t.Fatalf("still false after one minute: %s", query)
}

func (s *Server) runSession(run func(context.Context, *pgx.Conn)) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	connection, err := pgx.Connect(ctx, s.URL())
	s.must(err)
	defer func() { _ = connection.Close(ctx) }()
	run(ctx, connection)
}
