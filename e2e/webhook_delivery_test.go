package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// An acceptanceLog records the events to which a receiver has responded with 2xx.
type acceptanceLog struct {
	t       testing.TB
	mu      sync.Mutex
	methods map[string]bool
}

// acceptEvents makes r accept every event, except those whose method starts with "poison".
func (r *receiver) acceptEvents() *acceptanceLog {
	accepted := &acceptanceLog{t: r.t, methods: map[string]bool{}}
	r.setResponder(func(request *receivedRequest) (int, string) {
		method := request.getField("data.method")
		if strings.HasPrefix(method, "poison") {
			return http.StatusUnprocessableEntity, ""
		}
		accepted.mu.Lock()
		defer accepted.mu.Unlock()
		accepted.methods[method] = true
		return http.StatusOK, ""
	})
	return accepted
}

func (l *acceptanceLog) waitForMethods(methods ...string) {
	l.t.Helper()
	waitUntil(l.t, fmt.Sprint("the receiver accepts ", methods), func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return !slices.ContainsFunc(methods, func(method string) bool { return !l.methods[method] })
	})
}

// assertOneIDPerEvent checks that the attempts of an event share a webhook-id, which no other event has.
func (r *receiver) assertOneIDPerEvent() {
	r.t.Helper()
	idByBody := map[string]string{}
	ids := map[string]bool{}
	for _, request := range r.listRequests() {
		idByBody[request.body] = request.id
		ids[request.id] = true
	}
	for _, request := range r.listRequests() {
		if request.id != idByBody[request.body] || len(ids) != len(idByBody) {
			r.t.Fatalf("%d bodies have %d ids; %s has the id %s", len(idByBody), len(ids), request.body, request.id)
		}
	}
}

// addCallEvents logs count calls, and returns their methods.
func (g *gateway) addCallEvents(device, prefix string, count int) (methods []string) {
	g.t.Helper()
	for i := range count {
		methods = append(methods, prefix+strconv.Itoa(i))
		g.cancelNewCommand(device, methods[i], "")
	}
	return methods
}

func TestWebhookGetsTheMatchingEventsAfterItsCreation(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "")
	g.registerDevices("valve-1", "door")
	g.cancelNewCommand("valve-1", "earlier", "")
	r.addWebhook(g, "billing", `"devices":["valve-*"]`)
	g.cancelNewCommand("door", "unmatched", "")
	g.connectDevice("valve-1", 1).close()
	g.registerDevices("valve-2")
	g.cancelNewCommand("valve-2", "open", `,"params":{"n":123456789012345678,"s":"<é>"}`)

	request := r.nextRequest()
	stored := g.get("/calls/"+request.getField("data.transactionId")).assertStatus(http.StatusOK, "method", "open")
	if request.getField("type") != "call" || request.getField("data") != strings.TrimSpace(stored.body) ||
		request.getField("timestamp") == "" {
		t.Errorf("the body is %s, expected the record %s", request.body, stored.body)
	}
	g.waitForField("/webhooks/billing", "backlog", "0")
	g.waitForMetrics(`twoway_webhook_attempts_total{outcome="ok"}`, "1")

	g.delete("/webhooks/billing").assertStatus(http.StatusNoContent)
	g.cancelNewCommand("valve-2", "deleted", "")
	r.addWebhook(g, "billing", "")
	g.cancelNewCommand("door", "recreated", "")
	if request := r.nextRequest(); request.getField("data.method") != "recreated" {
		t.Errorf("the new webhook got %s", request.body)
	}
}

func TestWebhookBacklogSurvivesAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	const eventCount = 100
	r := startReceiver(t)
	r.respondWith(http.StatusInternalServerError, "")
	g := startGateway(t, "")
	g.registerDevices("valve", "door")
	r.addWebhook(g, "billing", `"devices":["valve"]`)
	g.addCallEvents("door", "unmatched", 3)
	methods := g.addCallEvents("valve", "m", eventCount)
	g.addCallEvents("door", "unmatched", 3)
	g.waitForFieldContaining("/webhooks/billing", "lastError", "HTTP 500")
	g.get("/webhooks/billing").assertStatus(http.StatusOK, "backlog", strconv.Itoa(eventCount))
	g.waitForMetrics("twoway_webhook_backlog", strconv.Itoa(eventCount))
	if slices.ContainsFunc(r.listRequests(), func(request *receivedRequest) bool {
		return request.getField("data.method") == methods[eventCount-1]
	}) {
		t.Error("every event was sent to an endpoint that is down")
	}

	g.kill()
	r.suspendResponses()
	g = g.restart()
	g.get("/webhooks/billing").assertStatus(http.StatusOK, "backlog", strconv.Itoa(eventCount))
	r.acceptEvents().waitForMethods(methods...)
	g.waitForField("/webhooks/billing", "backlog", "0")
	g.get("/webhooks/billing").assertStatus(http.StatusOK, "lastError", "")
	r.assertOneIDPerEvent()
}

func TestRejectedEventsAndHangingEndpointsDelayNoOthers(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	accepted := r.acceptEvents()
	hanging := startReceiver(t)
	hanging.suspendResponses()
	g := startGateway(t, "webhooks: {timeout: 1h}")
	g.registerDevices("valve")
	hanging.addWebhook(g, "hanging", "")
	r.addWebhook(g, "billing", "")
	g.addCallEvents("valve", "poison", 30)
	accepted.waitForMethods(g.addCallEvents("valve", "m", 10)...)
	g.waitForField("/webhooks/billing", "backlog", "30")
	g.get("/webhooks/hanging").assertStatus(http.StatusOK, "backlog", "40")

	request := hanging.nextRequest()
	g.delete("/webhooks/hanging").assertStatus(http.StatusNoContent)
	waitUntil(t, "the deletion cancels the request", func() bool { return request.ctx.Err() != nil })

	var redirectedCount atomic.Int64
	url := startCountingServer(t, &redirectedCount)
	g.patch("/webhooks/billing", fmt.Sprintf(`{"url":%q}`, url)).assertStatus(http.StatusOK)
	g.waitForField("/webhooks/billing", "backlog", "0")
	if count := redirectedCount.Load(); count < 30 {
		t.Errorf("the new URL got %d events, expected 30", count)
	}
}

// startCountingServer returns the URL of a server that accepts every request without verifying it.
func startCountingServer(t testing.TB, count *atomic.Int64) string {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { count.Add(1) }))
	t.Cleanup(server.Close)
	return server.URL
}

func TestWebhookReportsAnEventWhoseRetriesHaveExpired(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	r.suspendResponses()
	g := startGateway(t, "webhooks: {timeout: 100ms, retryFor: 500ms}")
	g.registerDevices("valve")
	r.addWebhook(g, "billing", "")
	g.cancelNewCommand("valve", "open", "")
	g.waitForFieldContaining("/webhooks/billing", "lastError", "webhooks.retryFor")
	g.get("/webhooks/billing").assertStatus(http.StatusOK, "backlog", "0")
	g.waitForOutput("has lost events.*did not respond within the timeout")
	g.waitForMetrics("twoway_webhook_events_lost_total", "1", `twoway_webhook_attempts_total{outcome="failed"}`, "2")
}

func TestWebhookReportsEventsThatTheLogHasDeleted(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	r.respondWith(http.StatusServiceUnavailable, "")
	g := startGateway(t, "events: {keep: 1s}")
	g.registerDevices("valve")
	r.addWebhook(g, "billing", "")
	g.addCallEvents("valve", "m", 30)
	g.waitForFieldContaining("/webhooks/billing", "lastError", "events.keep")
	g.waitForOutput("has lost events")
	g.waitForMetrics("twoway_webhook_events_lost_total", "30")
	g.waitForField("/webhooks/billing", "backlog", "0")
}

func TestWebhookMovesToAnotherNode(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	r.suspendResponses()
	c := startCluster(t, 1, "")
	first := c.nodes[0]
	first.registerDevices("valve")
	r.addWebhook(first, "billing", "")
	methods := first.addCallEvents("valve", "before", 20)
	r.nextRequest()
	second := c.launchNode("").waitUntilReady()
	second.get("/webhooks/billing").assertStatus(http.StatusOK, "backlog", "20")

	first.kill()
	accepted := r.acceptEvents()
	second.waitForField("/webhooks/billing", "backlog", "0")
	accepted.waitForMethods(methods...)
	accepted.waitForMethods(second.addCallEvents("valve", "after", 3)...)
	r.assertOneIDPerEvent()
	second.delete("/webhooks/billing").assertStatus(http.StatusNoContent)
}

func TestWebhookGetsEachChangeOfPresenceOnce(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, f *brokerFixture) {
		r := startReceiver(t)
		r.addWebhook(f.gateway, "presence", `"events":["presence"],"devices":["lamp"]`)
		f.addDeviceWithProfile("other", "native", "devices/other/rpc/request/+")
		device := f.addDeviceWithProfile("lamp", "native", "devices/lamp/rpc/request/+",
			withWill("devices/lamp/status", "offline", true))
		if f.broker != nil {
			device.publishQoS0(newRetainedMessage("devices/lamp/status", "online"))
		}
		assertPresence := func(online string) {
			t.Helper()
			request := r.nextRequest()
			if request.getField("type") != "presence" || request.getField("data.device") != "lamp" ||
				request.getField("data.online") != online {
				t.Fatalf("the body is %s, expected online: %s", request.body, online)
			}
		}
		assertPresence("true")
		device.close()
		assertPresence("false")
		f.waitForField("/webhooks/presence", "backlog", "0")
		if count := len(r.listRequests()); count != 2 {
			t.Errorf("the receiver got %d requests, expected 2", count)
		}
		f.delete("/webhooks/presence").assertStatus(http.StatusNoContent)
	}
	runOnEveryTopology(t, "", test)
}
