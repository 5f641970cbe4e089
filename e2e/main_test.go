// Package e2e tests the built binary over real sockets, as its users would run it.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

// gatewayBinary is the gateway under test. It is built with -race if the tests are.
var gatewayBinary string

var prebuiltBinary = flag.String("gateway", "", "the path of a gateway binary to test in place of this tree's build")

func TestMain(m *testing.M) {
	flag.Parse()
	if *prebuiltBinary != "" {
		gatewayBinary = *prebuiltBinary
		os.Exit(m.Run())
	}
	directory, err := os.MkdirTemp("", "twoway-e2e-")
	if err != nil {
		panic(err)
	}
	gatewayBinary = filepath.Join(directory, "gateway")
	build := exec.Command("go", "build", fmt.Sprint("-race=", isRaceEnabled()), "-o", gatewayBinary, "../cmd/gateway")
	build.Stdout = os.Stdout
	build.Stderr = os.Stderr
	code := 1
	if build.Run() == nil {
		code = m.Run()
	}
	_ = os.RemoveAll(directory)
	os.Exit(code)
}

func isRaceEnabled() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// testTimeout bounds each wait for an expected event. It is not a performance requirement.
const testTimeout = 60 * time.Second

// waitUntil polls condition until it is true, and fails the test after testTimeout.
func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// receiveWithTimeout returns the next value of channel, and fails the test after testTimeout.
func receiveWithTimeout[T any](t testing.TB, description string, channel <-chan T) T {
	t.Helper()
	select {
	case value, ok := <-channel:
		if !ok {
			t.Fatalf("the channel closed before %s", description)
		}
		return value
	case <-time.After(testTimeout):
		t.Fatalf("timed out waiting for %s", description)
		panic("unreachable")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
