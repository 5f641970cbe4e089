package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/mochi-mqtt/server/v2/packets"
)

// startOnTerminal runs a command on a pseudo-terminal. The log of the process is the raw terminal output.
func (g *gateway) startOnTerminal(args ...string) *process {
	g.t.Helper()
	p := &process{t: g.t, cmd: exec.Command(gatewayBinary, args...), exited: make(chan struct{})}
	p.cmd.Env = g.newCommand().cmd.Env
	terminal := must(pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 24, Cols: 120}))
	go func() {
		_, _ = terminal.WriteTo(p) // returns an error when the process exits
		_ = p.cmd.Wait()
		_ = terminal.Close()
		close(p.exited)
	}()
	g.t.Cleanup(func() {
		p.kill()
		if g.t.Failed() {
			g.t.Logf("terminal output of %q: %.5000q", args, p.getOutput())
		}
	})
	return p
}

// assertScreen waits for the process to exit. It checks the exit code, and matches pattern against the text that
// remains visible after carriage returns have overwritten earlier output.
func (p *process) assertScreen(code int, pattern string) {
	p.t.Helper()
	actual := p.waitForExit()
	screen := ""
	for line := range strings.SplitSeq(p.getOutput(), "\n") {
		var visible []rune
		for part := range strings.SplitSeq(line, "\r") {
			text := []rune(part)
			visible = append(text, visible[min(len(text), len(visible)):]...)
		}
		screen += strings.TrimRight(string(visible), " ") + "\n"
	}
	if actual != code || !regexp.MustCompile(`^`+pattern+`\n*$`).MatchString(screen) {
		p.t.Fatalf("exit code is %d with screen\n%s\nexpected %d with pattern\n%s", actual, screen, code, pattern)
	}
}

func TestCLIBatchShowsProgressOnTerminal(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	first, second := g.addDevice("first", 1), g.addDevice("second", 1)
	g.post("/devices", "id,label.site\nfirst,berlin\nsecond,berlin\n").assertStatus(http.StatusOK)
	batch := g.startOnTerminal("batch", "--label", "site:berlin", "get", "--timeout", "5m")
	batch.waitForOutput(`calling +0%.*\(0/2\)`)
	first.reply(first.ack(first.nextMessage()), "1")
	batch.waitForOutput(`calling +50%.*\(1/2\)`)
	second.reply(second.ack(second.nextMessage()), "2")
	batch.assertScreen(0, `first +ok +1\nsecond +ok +2\n2 of 2 succeeded, 0 failed, 0 skipped\.`)
}

func TestCLIImportShowsProgressOnTerminal(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	var file strings.Builder
	file.WriteString("id,token\n")
	for i := range 3000 {
		fmt.Fprintf(&file, "pump-%d,token-of-pump-%[1]d\n", i)
	}
	upload := g.startOnTerminal("devices", "import", writeFile(t, "devices.csv", file.String()))
	upload.waitForOutput(`importing +[1-9]\d%`)
	upload.assertScreen(0, `3000 created, 0 updated, 0 unchanged\.`)
}

func TestCLIEscapesControlCharactersOnTerminal(t *testing.T) {
	t.Parallel()
	// These sequences set the title, clear the screen in two ways, reverse the text and move the cursor to column 0.
	const controlText = "\x1b]0;title\a\x1b[2J\u009b2J\u202e\rEND"
	const controlJSON = "\\u001b[2J\u009b2J\u202eEND"
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	g.patch("/devices/lamp", `{"name":"`+controlJSON+`"}`).assertStatus(http.StatusBadRequest)
	assertEscaped := func(p *process) {
		t.Helper()
		p.waitForOutput(`\\u202e.*END`)
		if strings.ContainsAny(p.getOutput(), "\x1b\a\u009b\u202e") || strings.Contains(p.getOutput(), "\rEND") {
			t.Fatalf("%q wrote unescaped control characters", p.cmd.Args)
		}
	}
	watch := g.startOnTerminal("watch", "lamp")
	watch.waitForOutput("Watching")

	lamp.subscribe("elsewhere/\u202eEND", 0)
	lamp.publish(newMessage("devices/lamp/telemetry", controlText))
	lamp.serveCommands(func(command *packets.Packet) string {
		if strings.Contains(string(command.Payload), "fail") {
			return `{"error":"` + controlJSON + `"}`
		}
		return controlText
	})
	id := g.post("/twoway/lamp", `{"method":"`+controlJSON+`"}`).assertReply(controlText).header.Get("X-Transaction-Id")
	for _, args := range []string{
		"call lamp get", "call lamp fail", "call lamp fail --json", "batch --device lamp get",
		"batch --device lamp fail --json",
		"calls", "calls show " + id, "calls show --json " + id, "devices show lamp", "devices show lamp --json",
	} {
		p := g.startOnTerminal(strings.Fields(args)...)
		p.waitForExit()
		assertEscaped(p)
	}
	watch.waitForOutput(`devices/lamp/telemetry .*END`)
	watch.waitForOutput(`call +fail device_error .*END`)
	assertEscaped(watch)
}
