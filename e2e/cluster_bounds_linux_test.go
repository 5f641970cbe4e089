package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/internal/pgtest"
)

// startStrictCluster starts nodes whose Redis closes a subscription once its buffer reaches the default soft limit.
func startStrictCluster(t testing.TB, nodeCount int) *cluster {
	t.Helper()
	strictRedis := startRedis(t, "--client-output-buffer-limit", "pubsub 8mb 0 0")
	c := &cluster{t: t, redis: strictRedis, postgres: pgtest.Start(t)}
	for range nodeCount {
		c.launchNode("", "--mqtt", "127.0.0.1:0")
	}
	return c.waitUntilReady()
}

// formatLargeCall returns the members of a call whose params are a string of paramsBytes.
func formatLargeCall(paramsBytes int, timeout string) string {
	return fmt.Sprintf(`"method":"load","timeout":%q,"params":%q`, timeout, strings.Repeat("x", paramsBytes))
}

// runLargeBatches posts one batch on each node but the first, to deviceCount devices of the first that echo the params.
// It returns the number of calls that have not succeeded.
func (c *cluster) runLargeBatches(deviceCount, paramsBytes int) (failedCount int) {
	c.t.Helper()
	owner := c.nodes[0]
	for _, id := range owner.registerSite("site", deviceCount) {
		owner.connectDevice(id, 1).serveCommands(echoPayload)
	}
	body := `{"labels":{"site":"site"},` + formatLargeCall(paramsBytes, "20s") + `}`
	successCounts := make(chan int)
	for _, g := range c.nodes[1:] {
		go func() { successCounts <- g.countBatchSuccesses(body) }()
	}
	for range c.nodes[1:] {
		failedCount += deviceCount - <-successCounts
	}
	return failedCount
}

// countBatchSuccesses reads the response without keeping its replies.
func (g *gateway) countBatchSuccesses(body string) (count int) {
	//nolint:bodyclose // closed below; the linter does not follow must
	response := must(g.openRequest(g.t.Context(), http.MethodPost, "/batch", body))
	defer func() { _ = response.Body.Close() }()
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 2<<20)
	for lines.Scan() {
		if gjson.GetBytes(lines.Bytes(), "status").Int() == http.StatusOK {
			count++
		}
	}
	return count
}

func TestClusterLargeBatchesStayBelowRedisBufferLimit(t *testing.T) {
	t.Parallel()
	c := startStrictCluster(t, 3)
	failedCount := c.runLargeBatches(60, 200_000)
	if failedCount > 0 || strings.Contains(c.redis.getOutput(), "output buffer limits") {
		t.Errorf("%d calls failed, or Redis has closed a subscription", failedCount)
	}
}

func BenchmarkClusterLargeBatch(b *testing.B) {
	for _, size := range []struct{ senderCount, deviceCount int }{{1, 300}, {3, 300}, {1, 3000}} {
		b.Run(fmt.Sprintf("senders=%d/devices=%d", size.senderCount, size.deviceCount), func(b *testing.B) {
			for b.Loop() {
				c := startCluster(b, 1+size.senderCount, "")
				b.ReportMetric(float64(c.runLargeBatches(size.deviceCount, 200_000)), "failed-calls")
				b.ReportMetric(c.nodes[0].readMemoryMiB("VmHWM"), "owner-MiB")
				b.ReportMetric(c.nodes[1].readMemoryMiB("VmHWM"), "sender-MiB")
				b.ReportMetric(c.redis.readMemoryMiB("VmHWM"), "redis-MiB")
			}
		})
	}
}

// pauseAndFillWindow pauses peer, and calls its device "display" from g until no further message fits the window.
func (g *gateway) pauseAndFillWindow(peer *gateway) {
	g.t.Helper()
	g.post("/twoway/display", newSlowCallBody("get")).assertStatus(http.StatusOK)
	peer.signal(syscall.SIGSTOP)
	var calls []*pendingResponse
	for range 6 { // four fit the window, a fifth in part, and the sixth stays in the queue
		calls = append(calls, g.postAsync("/twoway/display", "{"+formatLargeCall(1_000_000, "1s")+"}"))
	}
	deliveryCounts := map[string]int{}
	for _, call := range calls {
		deliveryCounts[call.wait().assertStatus(http.StatusGatewayTimeout).getField("delivery")]++
	}
	if deliveryCounts["sent"] < 4 || deliveryCounts["not_sent"] < 1 {
		g.t.Fatalf("the deliveries are %v, expected at least 4 sent and 1 not_sent", deliveryCounts)
	}
}

func TestClusterUnpublishedCallIsNotSent(t *testing.T) {
	t.Parallel()
	c := startStrictCluster(t, 2)
	g, peer := c.nodes[0], c.nodes[1]
	peer.addDevice("display", 1).serveCommands(func(*packets.Packet) string { return "true" })
	relayed, _ := connectThroughPeer(g, peer, "relayed")
	devices := map[string]*mqttClient{"relayed": relayed, "forwarded": peer.addDevice("forwarded", 1)}
	assertRoundTrips := func() {
		for id, device := range devices {
			g.assertRoundTrip(id, device)
		}
	}
	assertRoundTrips()

	g.pauseAndFillWindow(peer)
	for id := range devices {
		g.post("/twoway/"+id, `{"method":"unlock","timeout":"100ms"}`).
			assertError(http.StatusGatewayTimeout, "timeout", "not_sent")
	}
	peer.signal(syscall.SIGCONT)
	c.waitUntilReady()
	assertRoundTrips()

	// These calls stay in the queue until the peer's lease has expired.
	g.pauseAndFillWindow(peer)
	var calls []*pendingResponse
	for id := range devices {
		calls = append(calls, g.postAsync("/twoway/"+id, newSlowCallBody("unlock")))
	}
	for _, call := range calls {
		call.wait().assertError(http.StatusConflict, "device_offline", "not_sent")
	}
	peer.signal(syscall.SIGCONT)
	c.waitUntilReady()
	g.delete("/devices/relayed").assertStatus(http.StatusNoContent) // ends the call that keeps its ownership
}

// connectThroughPeer returns a connection to peer of a device that owner keeps owning until release is called.
func connectThroughPeer(owner, peer *gateway, id string) (device *mqttClient, release func()) {
	owner.t.Helper()
	first := owner.addDevice(id, 1)
	call := owner.postAsync("/twoway/"+id, `{"method":"occupy","timeout":"5m"}`)
	command := first.ack(first.nextCommand("occupy"))
	device = peer.connectDevice(id, 1)
	first.waitUntilClosed()
	return device, func() {
		owner.t.Helper()
		device.reply(command, `"done"`)
		call.wait().assertReply(`"done"`)
	}
}

// floodUnmatchedReplies sends replyCount unmatched replies through the second node to the first. Meanwhile it calls
// another device whose replies take the same path, and returns the longest of those calls.
func (c *cluster) floodUnmatchedReplies(replyCount int) (maxLatency time.Duration) {
	c.t.Helper()
	owner, peer := c.nodes[0], c.nodes[1]
	flooder, releaseFlooder := connectThroughPeer(owner, peer, "flooder")
	lamp, releaseLamp := connectThroughPeer(owner, peer, "lamp")
	written := make(chan error, 1)
	go func() {
		writer := bufio.NewWriter(flooder.socket)
		var packet bytes.Buffer
		for i := range replyCount {
			_ = newMessage(fmt.Sprintf("devices/flooder/rpc/response/%036d", i), "true").PublishEncode(&packet)
			_, _ = packet.WriteTo(writer) // Flush returns the error
		}
		written <- writer.Flush()
	}()
	for isFlooding := true; isFlooding; time.Sleep(10 * time.Millisecond) {
		isFlooding = len(written) == 0
		startedAt := time.Now()
		owner.assertRoundTrip("lamp", lamp)
		maxLatency = max(maxLatency, time.Since(startedAt))
	}
	if err := <-written; err != nil {
		c.t.Fatal(err)
	}
	releaseLamp()
	releaseFlooder() // its reply follows the whole flood
	return maxLatency
}

func TestClusterReplyFloodLosesNoMatchedReply(t *testing.T) {
	t.Parallel()
	startStrictCluster(t, 2).floodUnmatchedReplies(10_000)
}

func BenchmarkClusterReplyFlood(b *testing.B) {
	for _, replyCount := range []int{650_000, 6_500_000} {
		b.Run(fmt.Sprint("replies=", replyCount), func(b *testing.B) {
			for b.Loop() {
				c := startCluster(b, 2, "")
				b.ReportMetric(float64(c.floodUnmatchedReplies(replyCount).Milliseconds()), "max-call-ms")
				b.ReportMetric(c.nodes[0].readMemoryMiB("VmHWM"), "owner-MiB")
				b.ReportMetric(c.nodes[1].readMemoryMiB("VmHWM"), "peer-MiB")
			}
		})
	}
}

func TestClusterCallsEndByTimeoutWhileRedisIsStalled(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startTwoNodes()
	origin := c.nodes[0]
	origin.registerDevices("unowned")
	rateLimited := origin.withNewKey(`{"name":"limited","role":"caller","rate":1000}`)
	rateLimited.post("/twoway/lamp", newSlowCallBody("get")).assertStatus(http.StatusOK)

	c.redis.signal(syscall.SIGSTOP)
	const body = `{"method":"get","timeout":"100ms"}`
	withRate := rateLimited.postAsync("/twoway/lamp", body)
	withoutOwner := origin.postAsync("/twoway/unowned", body)
	forwarded := origin.postAsync("/twoway/lamp", body)
	// A call that had waited for its request to Redis would report that request's error instead.
	withRate.wait().assertError(http.StatusServiceUnavailable, "unavailable", "not_sent").
		assertDetailContains("the call's timeout expired")
	withoutOwner.wait().assertError(http.StatusGatewayTimeout, "timeout", "not_sent")
	forwarded.wait().assertStatus(http.StatusGatewayTimeout)
	c.redis.signal(syscall.SIGCONT)
	c.waitForKeyedCalls()
}

func TestClusterOrdinaryCallsIgnoreStalledPostgres(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.postgres.Proxy()
	c.startTwoNodes("--database", proxy.URL())
	origin, owner := c.nodes[0], c.nodes[1]
	pump, releasePump := connectThroughPeer(owner, origin, "pump")
	c.waitForKeyedCalls()

	proxy.DropTraffic()
	for i := range 1000 { // each late reply needs a query on the owner
		pump.publishQoS0(newMessage(fmt.Sprint("devices/pump/rpc/response/", i), "true"))
	}
	const stalledBody = `{"method":"get","timeout":"4s"}`
	stalled := origin.postAsync("/twoway/lamp", stalledBody, idempotencyKeyHeader, "stalled")
	for len(stalled.response) == 0 {
		origin.post("/twoway/lamp", `{"method":"get","timeout":"2s"}`).assertStatus(http.StatusOK)
		owner.get("/readyz").assertStatus(http.StatusOK)
		time.Sleep(50 * time.Millisecond)
	}
	if response := stalled.wait(); response.status < http.StatusInternalServerError {
		t.Errorf("a keyed call without a database got %d %s", response.status, response.body)
	}
	releasePump()
	c.postgres.Restart()
	proxy.Restore()
	c.waitForKeyedCalls()
}
