// Package redistest runs a real Redis for a test.
package redistest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Start runs a server until the test ends. args are added to its command line.
func Start(t testing.TB, args ...string) (url string) {
	directory, err := os.MkdirTemp("", "redis") // t.TempDir may exceed the maximum length of a socket's path
	if err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(directory, "socket")
	args = append([]string{"--port", "0", "--unixsocket", socket, "--save", ""}, args...)
	server := exec.Command("redis-server", args...)
	if err := server.Start(); err != nil {
		t.Fatalf("the tests need Debian's redis-server: %v", err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		_ = os.RemoveAll(directory)
	})
	return "unix://" + socket
}
