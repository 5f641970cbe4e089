package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// An environment runs one target's servers on unused loopback ports, in a temporary directory. After an error its
// methods do nothing.
type environment struct {
	scenario
	ctx                           context.Context
	binDirectory, directory       string
	httpPort, mqttPort, sparePort string
	servers                       []*exec.Cmd
	pids, loadFlags               []string
	baselineKiB                   int
	err                           error
}

func newEnvironment(ctx context.Context, workload scenario, binDirectory string) *environment {
	e := &environment{scenario: workload, ctx: ctx, binDirectory: binDirectory}
	e.directory, e.err = os.MkdirTemp("", "twoway-bench-")
	for _, port := range []*string{&e.httpPort, &e.mqttPort, &e.sparePort} {
		listener, err := net.Listen("tcp", formatLoopbackAddress("0"))
		e.err = cmp.Or(e.err, err)
		if err != nil {
			break
		}
		defer func() { _ = listener.Close() }() // deferred, so that the three ports differ
		_, *port, _ = net.SplitHostPort(listener.Addr().String())
	}
	return e
}

func formatLoopbackAddress(port string) string { return "127.0.0.1:" + port }

func (e *environment) binaryPath(name string) string { return filepath.Join(e.binDirectory, name) }

func (e *environment) writeFile(name, text string) string {
	path := filepath.Join(e.directory, name)
	if e.err == nil {
		e.err = os.WriteFile(path, []byte(text), 0o644)
	}
	return path
}

// startServer runs a server on the first core, and waits until it listens.
func (e *environment) startServer(port string, variables []string, command ...string) {
	if e.err != nil {
		return
	}
	server := exec.CommandContext(e.ctx, "taskset", append([]string{"-c", "0"}, command...)...)
	server.Dir = e.directory
	server.Env = append(os.Environ(), variables...)
	e.err = server.Start()
	if e.err != nil {
		return
	}
	e.servers = append(e.servers, server)
	e.pids = append(e.pids, strconv.Itoa(server.Process.Pid))
	e.waitUntil(command[0]+" listens", func() bool {
		socket, err := net.Dial("tcp", formatLoopbackAddress(port))
		return err == nil && socket.Close() == nil
	})
	var pages, resident int
	memory, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", server.Process.Pid))
	_, err := fmt.Sscan(string(memory), &pages, &resident)
	e.baselineKiB += resident * os.Getpagesize() / 1024
	e.err = cmp.Or(e.err, err)
}

func (e *environment) waitUntil(description string, condition func() bool) {
	deadline := time.Now().Add(30 * time.Second)
	for e.err == nil && !condition() {
		time.Sleep(50 * time.Millisecond)
		e.err = e.ctx.Err()
		if time.Now().After(deadline) {
			e.err = fmt.Errorf("timed out waiting until %s", description)
		}
	}
}

func (e *environment) close() {
	for _, server := range e.servers {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	_ = os.RemoveAll(e.directory)
}
