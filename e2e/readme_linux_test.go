package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// A shellSession runs the README's commands in a copy of the repository. Only the ports differ.
type shellSession struct {
	t              *testing.T
	cloneDirectory string
	env            []string
	listenFlags    string
}

var sourcePaths = []string{
	"client", "cmd", "httpapi", "internal", "mqttbridge", "pending", "rpc", "simdevice", "go.mod", "go.sum",
}

func newShellSession(t *testing.T) *shellSession {
	session := &shellSession{t: t, cloneDirectory: t.TempDir()}
	for _, source := range sourcePaths {
		target := must(filepath.Abs("../" + source))
		if err := os.Symlink(target, filepath.Join(session.cloneDirectory, source)); err != nil {
			t.Fatal(err)
		}
	}
	httpAddress, mqttAddress := findFreeAddress(), findFreeAddress()
	_, mqttPort, _ := net.SplitHostPort(mqttAddress)
	configDirectory := t.TempDir()
	for name, text := range map[string]string{
		".curlrc":       "silent\nnoproxy = *\nconnect-to = localhost:8080:" + httpAddress,
		"mosquitto_sub": "-p " + mqttPort,
		"mosquitto_pub": "-p " + mqttPort,
	} {
		if err := os.WriteFile(filepath.Join(configDirectory, name), []byte(text+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	session.listenFlags = fmt.Sprintf(" --http %s --mqtt %s", httpAddress, mqttAddress)
	raceFlag := fmt.Sprint("-race=", isRaceEnabled())
	session.env = []string{
		"CURL_HOME=" + configDirectory,
		"XDG_CONFIG_HOME=" + configDirectory,
		"TMPDIR=" + t.TempDir(),
		"GATEWAY_URL=http://" + httpAddress,
		// With its settings and flags unchanged, Go reuses the build cache of the tests.
		"GOENV=" + strings.TrimSpace(string(must(exec.Command("go", "env", "GOENV").Output()))),
		"GOFLAGS=" + raceFlag,
	}

	// Compiling may take longer than the timeout of waitForOutput.
	compile := exec.Command("go", "build", raceFlag, "-o", os.DevNull, "./cmd/gateway")
	compile.Dir = session.cloneDirectory
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return session
}

// runCommand runs script in a new process group, as a terminal would.
func (s *shellSession) runCommand(script string) *process {
	p := startProcess(s.t, s.env, "setsid", "bash", "-ec", `cd "$0"; `+script, s.cloneDirectory)
	s.t.Cleanup(func() { killProcessGroup(p) })
	return p
}

// killProcessGroup ends a script and its children. It sends SIGKILL, since mosquitto_sub may survive SIGTERM.
func killProcessGroup(p *process) {
	if p.isRunning() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		p.waitForExit()
	}
}

// assertTranscript runs the command in the first line of block, and compares its output with the other lines.
func (s *shellSession) assertTranscript(block string) {
	s.t.Helper()
	command, expected, _ := strings.Cut(strings.TrimPrefix(block, "$ "), "\n")
	p := s.runCommand(command)
	if p.waitForExit() != 0 || strings.TrimSpace(p.getOutput()) != expected {
		s.t.Errorf("%s printed %q, and the README says %q", command, p.getOutput(), expected)
	}
}

var shellBlock = regexp.MustCompile("(?s)```(?:sh|console)\n(.*?)\n```")

func TestREADMECommandsWork(t *testing.T) {
	t.Parallel()
	var blocks []string
	for _, match := range shellBlock.FindAllStringSubmatch(string(must(os.ReadFile("../README.md"))), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != 6 {
		t.Fatalf("the README has %d blocks of commands, and this test runs 6", len(blocks))
	}
	demo, firstCall, testCommand := blocks[0], blocks[1], blocks[2]
	serve, ownDevice, clientCall := blocks[3], blocks[4], blocks[5]
	session := newShellSession(t)

	demoProcess := session.runCommand(demo + session.listenFlags)
	demoProcess.waitForOutput("Twoway is running")
	session.assertTranscript(firstCall)
	killProcessGroup(demoProcess)

	if !strings.Contains(string(must(os.ReadFile("../.ci/run"))), "\n"+testCommand+" -race\n") {
		t.Errorf(".ci/run does not run %s -race", testCommand)
	}

	session.runCommand(serve + session.listenFlags).waitForOutput("msg=listening")
	session.runCommand(ownDevice + "\nwait").waitForOutput(`\{"running":true\}`)
	session.assertTranscript(clientCall)
}
