package client_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// demoURL is the URL of a real `gateway demo`, which the examples call.
var demoURL string

func TestMain(m *testing.M) {
	if err := runWithDemo(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, "the demo failed:", err)
		os.Exit(1)
	}
}

func runWithDemo(run func()) (err error) {
	directory, err := os.MkdirTemp("", "twoway-client-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(directory)) }()
	binary := filepath.Join(directory, "gateway")
	if output, err := exec.Command("go", "build", "-o", binary, "../cmd/gateway").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	demo := exec.Command(binary, "demo", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0")
	demo.Stderr = os.Stderr
	stdout, err := demo.StdoutPipe()
	if err != nil {
		return err
	}
	if err := demo.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, demo.Process.Signal(os.Interrupt), demo.Wait()) }()
	address := regexp.MustCompile(`http://[\d.]+:\d+`)
	lines := bufio.NewScanner(stdout)
	for demoURL == "" {
		if !lines.Scan() {
			return errors.New("gateway demo printed no address")
		}
		demoURL = address.FindString(lines.Text())
	}
	run()
	return nil
}
