package e2e

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A cliRun is one execution of a CLI command. Unlike a process, it captures stdout and stderr separately.
type cliRun struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

// newCLIRun prepares a command with an empty working directory, and no environment variables except env.
func newCLIRun(t testing.TB, env []string, args ...string) *cliRun {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	t.Cleanup(cancel)
	r := &cliRun{t: t, cmd: exec.CommandContext(ctx, gatewayBinary, args...)}
	r.cmd.Dir = t.TempDir()
	r.cmd.Env = append([]string{"GORACE=atexit_sleep_ms=0"}, env...)
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	return r
}

func (g *gateway) buildCLIEnv() []string {
	return []string{"GATEWAY_URL=" + g.url, "GATEWAY_API_KEY=" + g.key}
}

// newCommand prepares a command for this gateway. The command starts when start or assertExitCode is called.
func (g *gateway) newCommand(args ...string) *cliRun { return newCLIRun(g.t, g.buildCLIEnv(), args...) }

func (r *cliRun) withStdin(input string) *cliRun {
	r.cmd.Stdin = strings.NewReader(input)
	return r
}

func (r *cliRun) withStdout(stdout io.Writer) *cliRun {
	r.cmd.Stdout = stdout
	return r
}

func (r *cliRun) start() *cliRun {
	r.t.Helper()
	if err := r.cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	return r
}

func (r *cliRun) interrupt() *cliRun {
	_ = r.cmd.Process.Signal(os.Interrupt)
	return r
}

// assertExitCode starts the command if necessary, waits for it to exit, and checks the exit code.
func (r *cliRun) assertExitCode(code int) *cliRun {
	r.t.Helper()
	if r.cmd.Process == nil {
		r.start()
	}
	_ = r.cmd.Wait()
	actual := r.cmd.ProcessState.ExitCode()
	return r.assertTrue(actual == code, "exit code is %d, expected %d", actual, code)
}

func (r *cliRun) assertTrue(ok bool, format string, args ...any) *cliRun {
	r.t.Helper()
	if !ok {
		r.t.Errorf(format, args...)
		r.t.Fatalf("%q\nstdout: %.3000q\nstderr: %.3000q", r.cmd.Args[1:], &r.stdout, &r.stderr)
	}
	return r
}

// assertStdout checks the whole of standard output.
func (r *cliRun) assertStdout(expected string) *cliRun {
	r.t.Helper()
	return r.assertTrue(r.stdout.String() == expected, "expected stdout %q", expected)
}

// assertStdoutMatches checks that each pattern matches a whole line of standard output.
func (r *cliRun) assertStdoutMatches(patterns ...string) *cliRun {
	r.t.Helper()
	for _, pattern := range patterns {
		linePattern := regexp.MustCompile(`(?m)^` + pattern + ` *$`)
		r.assertTrue(linePattern.Match(r.stdout.Bytes()), "no line of stdout matches %s", pattern)
	}
	return r
}

// assertStdoutJSON checks that each line of stdout is JSON. fields alternates gjson paths and expected values.
func (r *cliRun) assertStdoutJSON(fields ...string) *cliRun {
	r.t.Helper()
	for line := range strings.Lines(r.stdout.String()) {
		r.assertTrue(gjson.Valid(line), "%q is not JSON", line)
	}
	for i := 0; i < len(fields); i += 2 {
		r.assertTrue(gjson.Get(r.stdout.String(), fields[i]).String() == fields[i+1], "%s is not %s", fields[i], fields[i+1])
	}
	return r
}

// assertStderr checks that stderr contains each of substrings.
func (r *cliRun) assertStderr(substrings ...string) *cliRun {
	r.t.Helper()
	for _, word := range substrings {
		r.assertTrue(strings.Contains(r.stderr.String(), word), "stderr does not contain %q", word)
	}
	return r
}

// getStdout returns stdout without trailing newlines, like a shell's command substitution.
func (r *cliRun) getStdout() string { return strings.TrimRight(r.stdout.String(), "\n") }
