package e2e

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

// startGatewayOnJournal starts a gateway whose standard output and error are one socket, as under journald, with
// audit.file set to /dev/stdout. It returns the other end of the socket.
func startGatewayOnJournal(t *testing.T) (g *gateway, journal *os.File) {
	descriptors := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	_ = unix.SetNonblock(descriptors[0], true) // for read deadlines
	_ = unix.SetsockoptInt(descriptors[1], unix.SOL_SOCKET, unix.SO_SNDBUF, 4096)
	journal = os.NewFile(uintptr(descriptors[0]), "journal")
	output := os.NewFile(uintptr(descriptors[1]), "output")
	defer func() { _ = output.Close() }()
	t.Cleanup(func() { _ = journal.Close() })
	_ = journal.SetReadDeadline(time.Now().Add(testTimeout))

	httpAddress, mqttAddress := findFreeAddress(), findFreeAddress()
	command := exec.Command(gatewayBinary, "serve", "--http", httpAddress, "--mqtt", mqttAddress, "--data", t.TempDir())
	command.Env = []string{"GATEWAY_API_KEY=" + adminKey, "GATEWAY_AUDIT_FILE=/dev/stdout", "GATEWAY_LOG_LEVEL=debug"}
	command.Stdout = output
	command.Stderr = output
	g = &gateway{
		process: startCommand(t, command), url: "http://" + httpAddress, mqtt: mqttAddress,
		key: adminKey, client: &http.Client{},
	}
	return g.waitUntilReady(), journal
}

func TestAuditLogOnStalledSocketDelaysNoCallAndLosesNoLine(t *testing.T) {
	t.Parallel()
	g, journal := startGatewayOnJournal(t)
	device := g.addDevice("lamp", 1)
	const callCount = 50 // their lines are several times what the socket can buffer
	fillJournal := func() {
		for range callCount {
			g.assertRoundTrip("lamp", device)
		}
	}
	fillJournal()
	remainingLineCount := 2 * callCount
	lines := bufio.NewScanner(journal)
	for remainingLineCount > 0 && lines.Scan() {
		line := lines.Text()
		if !strings.HasPrefix(line, "time=") && !gjson.Valid(line) {
			t.Fatalf("the audit log and the process log are interleaved: %s", line)
		}
		if gjson.Valid(line) && gjson.Get(line, "method").Str == "probe" {
			remainingLineCount--
		}
	}
	if remainingLineCount > 0 {
		t.Fatalf("%d audit lines are missing (%v)", remainingLineCount, lines.Err())
	}

	fillJournal()
	g.stop()
}

func TestAuditLogOnClosedSocketCountsLostLines(t *testing.T) {
	t.Parallel()
	g, journal := startGatewayOnJournal(t)
	_ = journal.Close()
	g.assertRoundTrip("lamp", g.addDevice("lamp", 1))
	waitUntil(t, "twoway_audit_lost_total is above 0", func() bool {
		return !strings.Contains(g.get("/metrics").assertStatus(http.StatusOK).body, "\ntwoway_audit_lost_total 0\n")
	})
	g.stop()
}
