package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// largeImportSize devices take many transactions, and a few seconds under the race detector.
const largeImportSize = 4000

func formatImportedID(index int) string { return fmt.Sprintf("imported-%07d", index) }

// buildImportCSV returns devices with a label, whose tokens are to be generated.
func buildImportCSV(deviceCount int) string {
	var file strings.Builder
	file.WriteString("id,name,label.site\n")
	for i := range deviceCount {
		fmt.Fprintf(&file, "%s,Pump %d,site-%d\n", formatImportedID(i), i, i%100)
	}
	return file.String()
}

// buildImportJSONLines is buildImportCSV without the names, so that a million devices fit in sizes.import.
func buildImportJSONLines(deviceCount int) string {
	var file strings.Builder
	for i := range deviceCount {
		fmt.Fprintf(&file, `{"id":%q,"labels":{"site":"site-%d"}}`+"\n", formatImportedID(i), i%100)
	}
	return file.String()
}

// isImportVisible reports whether the import of deviceCount devices is visible. It fails the test if only a part is.
func (g *gateway) isImportVisible(deviceCount int) bool {
	g.t.Helper()
	firstID := formatImportedID(0)
	hasFirst := g.get("/devices?limit=1&label=site:site-0").getField("devices.0.id") == firstID
	hasLast := g.get("/devices/"+formatImportedID(deviceCount-1)).status == http.StatusOK
	if hasFirst && !hasLast {
		g.t.Fatal("the import's first device is listed, and afterwards its last one is not found")
	}
	return hasFirst
}

// An importProbe makes calls and revocations on writer, and checks them on reader, which may be the same node.
type importProbe struct {
	writer, reader *gateway
	roundCount     int
	maxLatencies   map[string]time.Duration
}

func newImportProbe(writer, reader *gateway) *importProbe {
	writer.registerDevices("revoked", "thingsboard")
	writer.addDevice("called", 1).serveCommands(echoPayload)
	device := connectMQTT(reader.t, reader.mqtt, withUsername(getToken("thingsboard")))
	device.mustSubscribe("v1/devices/me/rpc/request/+", 1)
	device.serveCommands(echoPayload)
	return &importProbe{writer: writer, reader: reader, maxLatencies: map[string]time.Duration{}}
}

func (p *importProbe) measure(name string, operation func()) {
	startedAt := time.Now()
	operation()
	p.maxLatencies[name] = max(p.maxLatencies[name], time.Since(startedAt))
}

// runRound runs each operation once. Calls have callTimeout.
func (p *importProbe) runRound(callTimeout string) {
	p.roundCount++
	name := fmt.Sprint("round-", p.roundCount)
	call := `{"method":"m","timeout":"` + callTimeout + `"`
	p.measure("call", func() {
		p.reader.post("/twoway/called", call+"}", "Idempotency-Key", name).assertStatus(http.StatusOK)
	})
	p.measure("call", func() { p.writer.post("/twoway/thingsboard", call+"}").assertStatus(http.StatusOK) })
	p.measure("call", func() {
		p.writer.post("/twoway/called", `{"method":"m","persistent":true}`).assertStatus(http.StatusAccepted)
	})

	keyHolder := p.reader.withAPIKey(p.writer.withNewKey(`{"name":"` + name + `","role":"viewer"}`).key)
	p.measure("key-revocation", func() {
		p.writer.delete("/keys/" + name).assertStatus(http.StatusNoContent)
		waitUntil(p.reader.t, "the deleted key is rejected", func() bool {
			return keyHolder.get("/limits").status == http.StatusUnauthorized
		})
	})

	p.writer.post("/devices/revoked/token", `{"token":"`+name+`"}`).assertStatus(http.StatusOK)
	device := connectMQTT(p.reader.t, p.reader.mqtt, withUsername(name))
	p.measure("token-revocation", func() {
		p.writer.post("/devices/revoked/token", "").assertStatus(http.StatusOK)
		device.waitUntilClosed()
	})
	p.reader.get("/readyz").assertStatus(http.StatusOK)
}

// isDone reports whether wait would return at once.
func (p *pendingResponse) isDone() bool { return len(p.response) > 0 }

func TestLargeImportIsAtomicAndLetsCallsAndRevocationsThrough(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) []*gateway{
		"node":    func(t *testing.T) []*gateway { return []*gateway{startGateway(t, "")} },
		"cluster": func(t *testing.T) []*gateway { return startCluster(t, 2, "").nodes },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := start(t)
			probe := newImportProbe(nodes[0], nodes[len(nodes)-1])
			imported := probe.writer.postAsync("/devices", buildImportCSV(largeImportSize)+"revoked,Renamed,\n")
			for !imported.isDone() {
				probe.runRound("5s")
				probe.reader.isImportVisible(largeImportSize)
			}
			imported.wait().assertStatus(http.StatusOK, "created", strconv.Itoa(largeImportSize), "updated", "1")
			if !probe.reader.isImportVisible(largeImportSize) {
				t.Error("the import is not visible after its response")
			}
			probe.reader.get("/devices/revoked").assertStatus(http.StatusOK, "name", "Renamed")
			assertNotAuthorized(t, probe.reader.mqtt, withUsername(getToken("revoked")))
		})
	}
}

func TestLargeImportLeavesNothingInABackupOrAfterACrash(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices(formatImportedID(1))
	g.postAsync("/devices", buildImportJSONLines(50*largeImportSize))
	const stagedBytes = 1 << 20
	waitUntil(t, "devices are being staged", func() bool {
		return must(os.Stat(filepath.Join(g.data, "gateway.db-wal"))).Size() > stagedBytes
	})
	backupDirectory := filepath.Join(t.TempDir(), "copy") + "/"
	g.newCommand("backup", "--data", g.data, backupDirectory).assertExitCode(0)
	g.kill()

	restored := runGateway(t, backupDirectory, buildServeArgs(backupDirectory)).waitUntilReady()
	for _, g := range []*gateway{g.restart(), restored} {
		g.get("/devices").assertStatus(http.StatusOK, "devices.#", "1", "devices.0.labels", "{}")
		g.post("/devices", buildImportCSV(600)).assertStatus(http.StatusOK, "created", "599", "updated", "1")
		g.get("/devices?limit=10000").assertStatus(http.StatusOK, "devices.#", "600")
	}
}

func TestImportAcceptsJSONLinesAndUnknownColumns(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", "name,type\npump,default\n").
		assertStatus(http.StatusOK, "ignoredColumns", `["type"]`, "tokens.@keys", `["pump"]`)
	g.post("/devices", "Device ID,Name,Location\ndoor,Front door,Hall\n").
		assertStatus(http.StatusOK, "ignoredColumns", `["Location"]`, "tokens.@keys", `["door"]`)
	const lines = "{\"id\":\"a\",\"token\":\"1\"}\r\n\r\n{\"id\":\"b\",\"token\":\"2\"}\r\n"
	g.post("/devices", lines, "Content-Type", "text/csv").assertStatus(http.StatusOK, "created", "2")
	utf16Lines := "\xff\xfe" + strings.Join(strings.Split(lines, ""), "\x00") + "\x00"
	for name, text := range map[string]string{"devices.jsonl": lines, "devices.txt": utf16Lines} {
		g.newCommand("devices", "import", writeFile(t, name, text), "--key", g.key).
			assertExitCode(0).assertStderr("0 created, 0 updated, 2 unchanged")
	}
	g.post("/devices", `{"id":"c"}`+"\n"+`{"id":"d"`).
		assertStatus(http.StatusBadRequest).assertDetailContains("device 2", "line 2")
	g.post("/devices", "// pumps\n"+`{"id":"c"}`).
		assertStatus(http.StatusBadRequest).assertDetailContains("line 1, column 1", "not JSON")
	g.get("/devices/c").assertStatus(http.StatusNotFound)
}
