package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// assertStoredCallsEndInTime needs a stalled database. "door" is connected, and "lamp" replies to each command.
func (g *gateway) assertStoredCallsEndInTime(keyedDelivery string) {
	g.t.Helper()
	const maxDuration = 3 * time.Second // a query's own timeout is 5 s
	const ordinary = `{"method":"m","timeout":"1s"}`
	const persistent = `{"method":"m","timeout":"1s","persistent":true}`
	startedAt := time.Now()
	keyed := g.postAsync("/twoway/door", ordinary, idempotencyKeyHeader, "first")
	keyedPersistent := g.postAsync("/twoway/door", persistent, idempotencyKeyHeader, "second")
	unkeyedPersistent := g.postAsync("/twoway/door", persistent)
	unknown := g.postAsync("/twoway/unknown", ordinary)
	g.post("/twoway/lamp", `{"method":"m"}`).assertStatus(http.StatusOK)
	for name, test := range map[string]struct {
		response         *pendingResponse
		expectedDelivery string
	}{
		"keyed": {keyed, keyedDelivery}, "keyed persistent": {keyedPersistent, keyedDelivery},
		"persistent": {unkeyedPersistent, "not_sent"}, "unknown device": {unknown, "not_sent"},
	} {
		if response := test.response.wait(); response.getField("delivery") != test.expectedDelivery {
			g.t.Errorf("%s: got %s, expected delivery %s", name, response.body, test.expectedDelivery)
		}
	}
	if elapsed := time.Since(startedAt); elapsed > maxDuration {
		g.t.Errorf("calls with a timeout of 1s ended after %v", elapsed)
	}
}

func TestCallsEndByTheirTimeoutWhileSQLiteIsLocked(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	door := g.addDevice("door", 1)
	g.addDevice("lamp", 0).serveCommands(echoPayload)
	db, err := sql.Open("sqlite", filepath.Join(g.data, "gateway.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	g.assertRoundTrip("door", door)
	lock, err := db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	g.assertStoredCallsEndInTime("not_sent")
	if err := lock.Rollback(); err != nil {
		t.Fatal(err)
	}
	g.assertNoOtherCommand("door", door)
}

func TestCallsEndByTheirTimeoutWhilePostgresIsStalled(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.postgres.Proxy()
	for range 2 {
		c.launchNode("", "--mqtt", "127.0.0.1:0", "--database", proxy.URL())
	}
	c.waitUntilReady()
	caller, owner := c.nodes[0], c.nodes[1]
	door := owner.addDevice("door", 1)
	owner.addDevice("lamp", 0).serveCommands(echoPayload)
	owner.assertRoundTrip("door", door)
	caller.assertRoundTrip("door", door)
	caller.postUntilSent("/twoway/lamp", `{"method":"m"}`).assertStatus(http.StatusOK)
	proxy.DropTraffic()
	defer proxy.Restore()
	caller.assertStoredCallsEndInTime("sent")
	caller.assertRoundTrip("door", door)
}

func TestOversizedMethodIsRejectedAndNotStored(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("door")
	for _, isPersistent := range []bool{false, true} {
		body := fmt.Sprintf(`{"method":%q,"persistent":%t}`, strings.Repeat("m", 1_000_000), isPersistent)
		g.post("/twoway/door", body, idempotencyKeyHeader, "k").
			assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains("method", "1024")
	}
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "0")
}

// BenchmarkBacklogUnderMaxInFlight drains 600 persistent commands of a key that allows 200 a second: its maxInFlight
// is 10, and each of 100 devices replies after 50 ms.
func BenchmarkBacklogUnderMaxInFlight(b *testing.B) {
	const deviceCount, commandsPerDevice, replyDelay = 100, 6, 50 * time.Millisecond
	for b.Loop() {
		g := startGateway(b, "")
		app := g.withNewKey(`{"name":"app","role":"caller","maxInFlight":10}`)
		ids := g.registerSite("berlin", deviceCount)
		for range commandsPerDevice {
			app.post("/batch", `{"labels":{"site":"berlin"},"method":"m","persistent":true}`).assertStatus(http.StatusOK)
		}
		var replies sync.WaitGroup
		replies.Add(deviceCount * commandsPerDevice)
		startedAt := time.Now()
		for _, id := range ids {
			g.connectDevice(id, 0).serveCommands(func(*packets.Packet) string {
				defer replies.Done()
				time.Sleep(replyDelay)
				return "true"
			})
		}
		replies.Wait()
		b.ReportMetric(deviceCount*commandsPerDevice/time.Since(startedAt).Seconds(), "commands/s")
		g.stop()
	}
}
