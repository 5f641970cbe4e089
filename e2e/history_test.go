package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func getHistoryPath(id string) string { return "/devices/" + id + "/history" }

// waitForHistory waits until the types of the device's entries are expectedTypes, newest first.
func (g *gateway) waitForHistory(id string, expectedTypes ...string) *apiResponse {
	g.t.Helper()
	var response *apiResponse
	var actualTypes []string
	defer func() {
		if g.t.Failed() {
			g.t.Logf("the history of %s is %.3000s", id, response.body)
		}
	}()
	waitUntil(g.t, fmt.Sprintf("the history of %s is %v", id, expectedTypes), func() bool {
		response = g.get(getHistoryPath(id))
		actualTypes = nil
		for _, entryType := range gjson.Get(response.body, "entries.#.type").Array() {
			actualTypes = append(actualTypes, entryType.String())
		}
		return response.status == http.StatusOK && slices.Equal(actualTypes, expectedTypes)
	})
	return response
}

func assertOmits(t testing.TB, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Fatalf("%q is in %.3000s", secret, text)
		}
	}
}

func TestHistoryHasConnectionsAndCallsWithoutPayloads(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 1)
		f.assertRoundTrip("lamp", lamp)
		call := f.postAsync("/twoway/lamp", `{"method":"unlock","params":"secret-pin","timeout":"5m"}`,
			idempotencyKeyHeader, "once")
		lamp.reply(lamp.ack(lamp.nextCommand("unlock")), `{"error":{"message":"secret-reply"}}`)
		call.wait()
		f.post("/twoway/lamp", `{"method":"unlock","params":"secret-pin","timeout":"5m"}`, idempotencyKeyHeader, "once")
		f.waitForHistory("lamp", "call", "call", "connected")
		lamp.disconnect()
		f.waitForField("/devices/lamp", "problem", "disconnected")
		f.post("/twoway/lamp", `{"method":"get"}`).assertError(http.StatusConflict, "device_offline", "not_sent")
		f.waitForField(getHistoryPath("lamp"), "entries.#", "5")
		id := f.postPersistent("lamp", "stored", "")
		f.delete("/calls/" + id).assertStatus(http.StatusOK)

		f.waitForField(getHistoryPath("lamp"), "entries.#", "6")
		history := f.get(getHistoryPath("lamp")).assertStatus(http.StatusOK,
			"entries.0.transactionId", id, "entries.0.state", "cancelled", "entries.0.persistent", "true",
			`entries.#(method=="get").code`, "device_offline", `entries.#(method=="get").delivery`, "not_sent",
			`entries.#(type=="disconnected").address`, lamp.socket.LocalAddr().String(),
			"entries.3.method", "unlock", "entries.4.state", "succeeded", "entries.4.key", "admin",
			"entries.5.address", lamp.socket.LocalAddr().String(), "entries.5.protocol", "MQTT 3.1.1", "next", "")
		if history.getField(`entries.#(type=="disconnected").reason`) == "" {
			t.Errorf("the disconnect has no reason: %s", history.body)
		}
		assertOmits(t, history.body, "secret-pin", "secret-reply", "here", getToken("lamp"))

		scoped := f.withNewKey(`{"name":"scoped","role":"caller","devices":["lamp"],"methods":["unlock"]}`)
		scoped.post("/twoway/lamp", `{"method":"forbidden"}`).assertStatus(http.StatusForbidden)
		scoped.waitForHistory("lamp", "disconnected", "call", "connected")
		scoped.get(getHistoryPath("other") + "?limit=0").assertStatus(http.StatusForbidden)
		f.get(getHistoryPath("lamp")).assertStatus(http.StatusOK, "entries.#", "6")
		f.get(getHistoryPath("other")).assertStatus(http.StatusNotFound, "code", "unknown_device")
	})
}

func TestHistoryIsPagedAndFilteredByTime(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	for index := range 5 {
		g.post("/twoway/lamp", fmt.Sprintf(`{"method":"m%d"}`, index)).assertStatus(http.StatusConflict)
	}
	path := getHistoryPath("lamp")
	all := g.waitForHistory("lamp", slices.Repeat([]string{"call"}, 5)...)
	first := g.get(path+"?limit=3").assertStatus(http.StatusOK, "entries.#.method", `["m4","m3","m2"]`)
	g.get(path+"?limit=2&after="+first.getField("next")).
		assertStatus(http.StatusOK, "entries.#.method", `["m1","m0"]`, "next", "")
	timeRange := url.Values{"since": {all.getField("entries.3.at")}, "until": {all.getField("entries.1.at")}}
	g.get(path+"?"+timeRange.Encode()).assertStatus(http.StatusOK, "entries.#.method", `["m2","m1"]`)
	for _, name := range []string{"since", "until", "after", "limit"} {
		g.get(path + "?" + name + "=wrong").assertStatus(http.StatusBadRequest).assertDetailContains(name)
	}

	g.newCommand("devices", "history", "lamp", "--since", "24h", "--limit", "2").assertExitCode(0).
		assertStdoutMatches(`.* call +m4: device_offline \(not_sent\) by admin .*`, `.* m3: .*`).assertStderr("--limit 0")
	g.newCommand("devices", "history", "lamp", "--until", "1h", "--json").assertExitCode(0).
		assertStdoutJSON("entries.#", "0", "omitted.calls", "0")
	g.newCommand("devices", "history", "lamp", "--since", "yesterday").assertExitCode(2).assertStderr("24h")
}

func TestHistoryCoversEveryKindOfDeviceThroughARestart(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerDevices("poller", "browser")
	f.withAPIKey("").get("/api/v1/" + getToken("poller") + "/rpc?timeout=1").assertStatus(http.StatusRequestTimeout)
	connectMQTT(t, f.startWebSocketTunnel(nil), withUsername(getToken("browser")))
	connectHubWithSubDevices(f)
	bridge := connectBridgeWithBulb(f)
	for _, state := range []string{"online", "online", "offline"} {
		bridge.publish(newRetainedMessage("z2m/bulb/availability", `{"state":"`+state+`"}`))
	}
	f.stop()

	g := f.restart()
	for id, fields := range map[string][]string{
		"poller":  {"entries.1.protocol", "HTTP long poll"},
		"browser": {"entries.1.protocol", "MQTT 3.1.1 over WebSocket", "entries.0.reason", "the gateway shut down"},
		"pump":    {"entries.1.via", "hub", "entries.0.reason", "its gateway disconnected (the gateway shut down)"},
		"valve":   {"entries.0.reason", "its gateway no longer relays its commands"},
		"bulb":    {"entries.1.via", "z2m", "entries.0.reason", "its bridge reports that it is offline"},
	} {
		g.waitForHistory(id, "disconnected", "connected").assertStatus(http.StatusOK, fields...)
		g.getLastSeen(id)
	}
	scoped := g.withNewKey(`{"name":"scoped","role":"viewer","devices":["pump"]}`)
	assertOmits(t, scoped.waitForHistory("pump", "disconnected", "connected").body, "hub", "127.0.0.1")
}

// getLastSeen requires the device to have a lastSeenAt.
func (g *gateway) getLastSeen(id string) time.Time {
	g.t.Helper()
	response := g.get("/devices/" + id)
	seenAt, err := time.Parse(time.RFC3339, response.getField("lastSeenAt"))
	if err != nil {
		g.t.Fatalf("the device has no lastSeenAt: %s", response.body)
	}
	return seenAt
}

func TestLastSeenAndHistorySurviveSIGKILL(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("absent")
	lamp := g.addDevice("lamp", 1)
	g.waitForHistory("lamp", "connected")
	pingedAt := time.Now().Add(-time.Millisecond)
	lamp.ping()
	lamp.close()
	g.waitForHistory("lamp", "disconnected", "connected")
	g.kill()

	g = g.restart()
	restartedAt := time.Now()
	g.waitForHistory("lamp", "disconnected", "connected")
	if seenAt := g.getLastSeen("lamp"); seenAt.Before(pingedAt) || seenAt.After(restartedAt) {
		t.Errorf("lastSeenAt is %v, expected the time of the last packet, %v", seenAt, pingedAt)
	}
	g.get("/devices").assertStatus(http.StatusOK, "devices.0.lastSeenAt", "",
		"devices.1.lastSeenAt", g.get("/devices/lamp").getField("lastSeenAt"), "devices.1.problem", "disconnected")
	g.newCommand("devices", "show", "lamp").assertExitCode(0).assertStdoutMatches(`last seen +\d.*`)
}

func TestRecreatedDeviceHasNoHistory(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 1)
		f.assertRoundTrip("lamp", lamp)
		uuid := f.get("/devices/lamp").getField("uuid")
		f.delete("/devices/lamp").assertStatus(http.StatusNoContent)
		lamp.waitUntilClosed()
		f.registerDevice("lamp", fmt.Sprintf(`"uuid":%q`, uuid))
		f.waitForField("/devices/lamp", "lastSeenAt", "")
		f.connectDevice("lamp", 1)
		f.waitForHistory("lamp", "connected")
	})
}

func TestExternalPresenceEntersTheHistoryOnceInACluster(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	c := newCluster(t)
	first := c.launchNode("", "--broker", m.url()).waitUntilReady()
	first.registerDevices("lamp")
	second := c.launchNode("", "--broker", m.url())
	c.waitUntilReady()
	lamp := connectMQTT(t, m.address)
	publishPresence := func(presence string) {
		lamp.publish(newRetainedMessage("devices/lamp/status", presence))
		second.waitForField("/devices/lamp", "presence", presence)
	}
	publishPresence("online")
	second.waitForHistory("lamp", "connected")
	publishPresence("online")
	publishPresence("offline")
	second.waitForHistory("lamp", "disconnected", "connected").
		assertStatus(http.StatusOK, "entries.0.reason", "devices/lamp/status has said offline")

	first.stop()
	publishPresence("online")
	second.waitForHistory("lamp", "connected", "disconnected", "connected")
	second.stop()
	second = second.restart() // it receives the retained message again
	second.waitForField("/devices/lamp", "presence", "online")
	publishPresence("offline")
	second.waitForHistory("lamp", "disconnected", "connected", "disconnected", "connected")
	second.getLastSeen("lamp")
}

// sumHistory returns the number of entries of entryType, and the sum of the omitted count omittedField.
func (g *gateway) sumHistory(id, entryType, omittedField string) (entryCount, omittedCount int64) {
	g.t.Helper()
	page := g.get(getHistoryPath(id)+"?limit=10000").assertStatus(http.StatusOK, "next", "")
	entries := gjson.Get(page.body, fmt.Sprintf(`entries.#(type==%q)#`, entryType)).Array()
	return int64(len(entries)), gjson.Get(page.body, "omitted."+omittedField).Int()
}

func TestHistoryCountsWhatItsRateLimitsOmit(t *testing.T) {
	t.Parallel()
	const maxRate, callCount, connectionCount = 10, 400, 100
	g := startGateway(t, fmt.Sprintf("history: {maxRate: %d}", maxRate))
	g.addDevice("busy", 1).serveCommands(echoPayload)
	g.registerDevices("quiet", "flapping")
	startedAt := time.Now()
	for index := range callCount {
		g.post("/twoway/busy", newSlowCallBody("get")).assertStatus(http.StatusOK)
		if index == callCount/2 {
			g.post("/twoway/quiet", `{"method":"get"}`).assertStatus(http.StatusConflict)
		}
	}
	maxEntryCount := maxRate * int64(time.Since(startedAt)/time.Second+2)
	for range connectionCount {
		g.connectDevice("flapping", 1).disconnect()
	}
	g.connectDevice("quiet", 1)
	metrics := g.get("/metrics").body
	if !strings.Contains(metrics, `twoway_history_omitted_total{kind="call"}`) {
		t.Errorf("the metrics lack the omitted calls: %s", metrics)
	}
	g.stop()

	g = g.restart()
	g.waitForHistory("quiet", "disconnected", "connected", "call")
	if entryCount, omittedCount := g.sumHistory("busy", "call", "calls"); entryCount == 0 ||
		entryCount > maxEntryCount || entryCount+omittedCount != callCount {
		t.Errorf("%d calls gave %d entries and %d omitted ones, expected up to %d entries",
			callCount, entryCount, omittedCount, maxEntryCount)
	}
	connectCount, omittedCount := g.sumHistory("flapping", "connected", "connections")
	disconnectCount, _ := g.sumHistory("flapping", "disconnected", "connections")
	if omittedCount == 0 || connectCount+disconnectCount+omittedCount != 2*connectionCount {
		t.Errorf("%d connections gave %d connects, %d disconnects and %d omitted events",
			connectionCount, connectCount, disconnectCount, omittedCount)
	}
	g.newCommand("devices", "history", "flapping").assertExitCode(0).
		assertStderr(fmt.Sprint(omittedCount, " connects and disconnects"))
}

func TestHistoryEvictsTheLargestSourceAtMaxStored(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "history: {maxStored: 16KiB}", func(t *testing.T, f *brokerFixture) {
		f.registerDevices("quiet", "busy")
		f.post("/twoway/quiet", `{"method":"get"}`).assertStatus(http.StatusConflict)
		flooder := f.withNewKey(`{"name":"flooder","role":"caller"}`)
		for index := range 150 {
			flooder.post("/twoway/busy", fmt.Sprintf(`{"method":"m%d"}`, index)).assertStatus(http.StatusConflict)
		}
		waitUntil(t, "the oldest calls are evicted", func() bool {
			history := f.get(getHistoryPath("busy"))
			return history.getField("entries.0.method") == "m149" && gjson.Get(history.body, "entries.#").Int() < 60
		})
		f.waitForHistory("quiet", "call")
	})
}
