//go:build unix

// Package pgtest runs a real PostgreSQL for a test.
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/twoway/twoway/internal/base/testport"
)

var password = rand.Text()

// Server is a PostgreSQL on a loopback port. Its default collation is not bytewise.
type Server struct {
	t            testing.TB
	installation *installation
	directory    string
	port         int

	process *os.Process
	exited  chan struct{}
}

// Start runs a server with an empty database until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s := newServer(t)
	s.must(s.installation.copyData(s.directory))
	s.Restart()
	return s
}

// newServer returns a server that has a port and an empty directory, and is not running.
func newServer(t testing.TB) *Server {
	t.Helper()
	setup, err := loadInstallation()
	s := &Server{t: t, installation: setup}
	s.must(err)
	s.directory, err = setup.createTempDirectory()
	s.must(err)
	t.Cleanup(func() {
		s.Kill()
		s.must(os.RemoveAll(s.directory))
	})
	s.port = testport.Select()
	return s
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// URL names the database, with a password.
func (s *Server) URL() string { return formatURL(s.port) }

// Address returns the server's host and port.
func (s *Server) Address() string { return fmt.Sprint("127.0.0.1:", s.port) }

func formatURL(port int) string {
	return fmt.Sprintf("postgres://twoway:%s@127.0.0.1:%d/postgres?sslmode=disable", password, port)
}

// Kill crashes the server: connections break, and the next start recovers from the write-ahead log.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT) // SIGKILL would leave its children running
		<-s.exited
		s.process = nil
	}
}

// Restart kills the server if it runs, and returns once it is back on the same port and data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	log, err := os.Create(filepath.Join(s.directory, "log"))
	s.must(err)
	defer func() { s.must(log.Close()) }()
	// Without fsync only a crash of the machine loses data.
	command := s.installation.newCommand("postgres", "-D", filepath.Join(s.directory, dataDirectory),
		"-h", "127.0.0.1", "-p", strconv.Itoa(s.port),
		"--unix_socket_directories=", "--shared_buffers=32MB", "--fsync=off", "--dynamic_shared_memory_type=mmap")
	command.Stdout, command.Stderr = log, log
	s.startProcess(command)
	if err := s.waitUntilReady(); err != nil {
		output, _ := os.ReadFile(log.Name())
		s.t.Fatalf("PostgreSQL did not start: %v\n%s", err, output)
	}
}

func (s *Server) startProcess(command *exec.Cmd) {
	s.t.Helper()
	s.must(command.Start())
	exited := make(chan struct{})
	s.process = command.Process
	s.exited = exited
	go func() {
		_ = command.Wait()
		close(exited)
	}()
}

func (s *Server) waitUntilReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, s.URL())
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-s.exited:
			return err
		case <-ctx.Done():
			return err
		}
	}
}
