package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twoway/twoway/internal/base/testport"
)

// A process is a program that a test has started. It is killed when the test ends.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
	quiet  bool // the test saves the output itself, so a failure does not print it

	isTerminating atomic.Bool // it has been sent SIGTERM

	mu     sync.Mutex
	output bytes.Buffer // stdout and stderr
}

func startProcess(t testing.TB, env []string, program string, args ...string) *process {
	t.Helper()
	command := exec.Command(program, args...)
	command.Env = env
	return startCommand(t, command)
}

// startCommand adds command.Env to the test's environment, and captures the output unless command.Stdout is set.
func startCommand(t testing.TB, command *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: command, exited: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GATEWAY_") || strings.HasPrefix(entry, "OTEL_")
	})
	p.cmd.Env = slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0"}, command.Env)
	if command.Stdout == nil {
		command.Stdout = p
		command.Stderr = p
	}
	p.cmd.WaitDelay = testTimeout // a child of the process may keep the output pipe open
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if log := p.getOutput(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("%s crashed or raced", command.Path)
		}
		if t.Failed() && !p.quiet {
			t.Logf("%v printed:\n%.20000s", command.Args, p.getOutput())
		}
	})
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *process) getOutput() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *process) isRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// waitForOutput returns the first match of a pattern in the output, with its groups.
func (p *process) waitForOutput(pattern string) (match []string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	waitUntil(p.t, "the output matches "+pattern, func() bool {
		running := p.isRunning()
		match = expression.FindStringSubmatch(p.getOutput())
		if match == nil && !running {
			p.t.Fatalf("the process exited without printing %s", pattern)
		}
		return match != nil
	})
	return match
}

func (p *process) signal(signal syscall.Signal) {
	if signal == syscall.SIGTERM {
		p.isTerminating.Store(true)
	}
	_ = p.cmd.Process.Signal(signal)
}

// kill sends SIGKILL and waits until the process has exited.
func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *process) waitForExit() int {
	p.t.Helper()
	waitUntil(p.t, "the process exits", func() bool { return !p.isRunning() })
	return p.cmd.ProcessState.ExitCode()
}

// findFreeAddress is for a program that cannot listen on port 0, or must restart on the same port.
func findFreeAddress() string { return testport.SelectAddress() }

// findProgram returns the path of a required program. Debian installs mosquitto outside a non-root user's PATH.
func findProgram(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("the tests need %s; on Debian or Ubuntu: sudo apt-get install "+
		"mosquitto mosquitto-clients redis-server postgresql haproxy docker-compose chromium prometheus buildah", name)
	return ""
}
