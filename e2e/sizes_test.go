package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func buildCallOfSize(size int) string {
	const frame = `{"method":"m","params":""}`
	return frame[:len(frame)-2] + strings.Repeat("x", size-len(frame)) + `"}`
}

// formatPostHeader returns the request line and header section of an authenticated HTTP/1.1 POST.
func formatPostHeader(path string, extraHeaders ...string) string {
	return "POST " + path + " HTTP/1.1\r\nHost: gateway\r\nConnection: close\r\n" +
		"Authorization: Bearer " + adminKey + "\r\n" + strings.Join(extraHeaders, "\r\n") + "\r\n\r\n"
}

func TestDefaultSizeLimitAllowsOneMebibyte(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "calls: {timeout: 1m}")
	g.addDevice("lamp", 1).serveCommands(echoPayload)
	g.post("/twoway/lamp", buildCallOfSize(1<<20)).assertReply(buildCallOfSize(1 << 20))
	header := formatPostHeader("/twoway/lamp", fmt.Sprint("Content-Length: ", 1<<20+1), "Expect: 100-continue")
	response := readUntilClosed(t, dialAndWrite(t, g.url, header))
	if !strings.HasPrefix(response, "HTTP/1.1 413") || !strings.Contains(response, "sizes.body") {
		t.Errorf("got %s, expected a 413 that names sizes.body", response)
	}
}

func TestOversizedRequestReturns413WithTheSetting(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{sizes: {body: 5000, nesting: 4, import: 100}, http: {maxHeader: 1024}}")
	g.addDevice("lamp", 1).serveCommands(echoPayload)
	g.post("/twoway/lamp", buildCallOfSize(5001)).
		assertError(http.StatusRequestEntityTooLarge, "too_large", "not_sent").assertDetailContains("5000", "sizes.body")
	for size, status := range map[int]string{5000: "200", 5001: "413"} {
		chunked := formatPostHeader("/twoway/lamp", "Transfer-Encoding: chunked") +
			fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", size, buildCallOfSize(size))
		actual := readUntilClosed(t, dialAndWrite(t, g.url, chunked))
		if !strings.HasPrefix(actual, "HTTP/1.1 "+status) {
			t.Errorf("%d bytes in chunks got %.200s", size, actual)
		}
	}
	g.post("/twoway/lamp", `{"method":"m","params":[[[["[[["]]]]}`).assertStatus(http.StatusOK)
	g.post("/twoway/lamp", `{"method":"m","params":[[[[[]]]]]}`).
		assertError(http.StatusRequestEntityTooLarge, "too_large", "not_sent").assertDetailContains("sizes.nesting")
	g.post("/devices", `{"id":"`+strings.Repeat("x", 100)+`"}`).
		assertStatus(http.StatusRequestEntityTooLarge, "code", "too_large").assertDetailContains("sizes.import")
	g.get("/status", "Cookie", strings.Repeat("x", 16<<10)).assertStatus(http.StatusRequestHeaderFieldsTooLarge)
}

func TestOversizedReplyFailsItsCallImmediately(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{sizes: {reply: 1000}, mqtt: {maxMessage: 1000}}")
	lamp := g.addDevice("lamp", 1)
	for _, size := range []int{1001, 100_000, 1_000_000} {
		g.assertRoundTrip("lamp", lamp)
		call := g.postAsync("/twoway/lamp", newSlowCallBody("dump"))
		lamp.reply(lamp.ack(lamp.nextMessage()), strings.Repeat("x", size))
		call.wait().assertError(http.StatusBadGateway, "bad_reply", "acknowledged").
			assertDetailContains(fmt.Sprint(size), "sizes.reply")
	}
	lamp.waitUntilClosed() // the last reply was too large to discard
	g.waitForFieldContaining("/devices/lamp", "lastDisconnect.reason", "mqtt.maxMessage")
}

func TestReplySizeLimitExcludesProperties(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("dump"))
	reply := newMessage(getReplyTopic(lamp.nextMessage()), strings.Repeat("x", 1<<20))
	reply.Properties.User = []packets.UserProperty{{Key: "trace", Val: strings.Repeat("t", 20<<10)}}
	lamp.publishQoS0(reply)
	actual := call.wait().assertStatus(http.StatusOK).body
	if actual != string(reply.Payload) {
		t.Errorf("got %d of %d bytes", len(actual), len(reply.Payload))
	}
}

func TestRecordDoesNotRetainReplyProperties(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	largeProperties := slices.Repeat([]packets.UserProperty{{Key: "trace", Val: strings.Repeat("t", 32_000)}}, 32)
	for range 250 {
		call := g.postAsync("/twoway/lamp", newSlowCallBody("get"))
		reply := newMessage(getReplyTopic(lamp.ack(lamp.nextMessage())), "true")
		reply.Properties.User = largeProperties
		lamp.publishQoS0(reply)
		call.wait().assertReply("true")
	}
	heap := g.getMetric("go_memstats_heap_alloc_bytes")
	if must(strconv.ParseFloat(heap, 64)) > 200<<20 {
		t.Errorf("the heap has %s bytes", heap)
	}
}

func TestBrokerQuotasAreEnforced(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "mqtt: {maxMessage: 3000, maxConnect: 200, maxSubscriptions: 2, maxFiltersTotal: 3, "+
		"maxSessions: 1, maxRetainedEach: 4000, maxConnections: 3}")
	const quotaExceeded = 0x97
	first := g.connectApplication("a", withMQTT5, withClientID("first"), withPersistentSession)
	first.mustSubscribe("b", 1)
	first.assertSuback("c", quotaExceeded)
	first.mustSubscribe("b", 0)
	withOtherKey := withPassword(g.post("/keys", `{"name":"other","role":"caller"}`).getField("key"))
	second := g.connectApplication("c", withMQTT5, withOtherKey)
	second.assertSuback("d", quotaExceeded)
	g.assertLoginRejected(quotaExceeded, withMQTT5, withUsername("app"), withPassword(adminKey), withClientID("second"),
		withPersistentSession)

	second.assertPuback(newMessage("a", strings.Repeat("x", 3001)), quotaExceeded)
	second.assertPuback(newRetainedMessage("r1", strings.Repeat("x", 2000)), 0)
	second.assertPuback(newRetainedMessage("r2", strings.Repeat("x", 2000)), quotaExceeded)
	second.assertPuback(newMessage("a", "fits"), 0)
	first.assertMessage("a", "fits")

	assertNoConnack(t, g.mqtt, withUsername("app"), withPassword(adminKey), withClientID(strings.Repeat("x", 200)))
	g.waitForOutput(`mqtt\.maxConnect\)`)
	g.connectApplication("")
	g.assertLoginRejected(3, withUsername("app"), withPassword(adminKey))
}

func TestPersistentSessionOverSendQueueLimitIsDropped(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"maxUnsent", "maxUnsentTotal"} {
		g := startGateway(t, "mqtt: {"+limit+": 100KiB}")
		g.connectApplication("news", withClientID("away"), withPersistentSession).disconnect()
		publisher := g.connectApplication("")
		for range 3 {
			publisher.assertPuback(newMessage("news", strings.Repeat("x", 40<<10)), 0)
		}
		g.waitForOutput(`dropped an application's MQTT session.*mqtt\.` + limit)
		waitUntil(t, "the session is deleted", func() bool {
			c := tryMQTT(t, g.mqtt, withUsername("app"), withPassword(adminKey), withClientID("away"), withPersistentSession)
			return c.connack != nil && !c.connack.SessionPresent
		})
	}
}

func TestStalledWriteClosesTheConnection(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "mqtt: {ackTimeout: 500ms, maxUnsent: 1GiB}")
	g.connectNonReadingDevice()
	largeBody := `{"method":"m","timeout":"1s","params":"` + strings.Repeat("x", 900<<10) + `"}`
	waitUntil(t, "the non-reading device is disconnected", func() bool {
		return g.post("/oneway/deaf", largeBody).status == http.StatusConflict
	})
	g.waitForFieldContaining("/devices/deaf", "lastDisconnect.reason", "the client read nothing for 500ms")
}

func TestWriteTimeoutReleasesTheReplyOfANonReadingCaller(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{http: {writeTimeout: 500ms}, sizes: {reply: 32MiB}}")
	lamp := g.addDevice("lamp", 0)
	body := newSlowCallBody("dump")
	caller := dialAndWrite(t, g.url, formatPostHeader("/twoway/lamp", fmt.Sprint("Content-Length: ", len(body)))+body)
	lamp.reply(lamp.nextMessage(), strings.Repeat("x", 16<<20))
	must(caller.Read(make([]byte, 1)))
	g.waitUntilIdle()
}

func TestConnectionTimeoutsCloseSlowClientsButNotQueuedCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{http: {headerTimeout: 1s, bodyTimeout: 2s, writeTimeout: 1s, idleTimeout: 10m}, "+
		"mqtt: {connectTimeout: 2s}, limits: {device: 1}}")
	lamp := g.addDevice("lamp", 1)
	finish := g.holdPermit("lamp", lamp)
	waiter := g.postAsync("/twoway/lamp", newSlowCallBody("waiter"))
	g.waitForField("/status", "waiting", "1")

	halfHeaders := dialAndWrite(t, g.url, "POST /twoway/lamp HTTP/1.1\r\n")
	halfBody := dialAndWrite(t, g.url, formatPostHeader("/twoway/lamp", "Content-Length: 99")+`{"method":"cut"}`)
	silent := dialAndWrite(t, g.mqtt, "")
	halfConnect := dialAndWrite(t, g.mqtt, "\x10\x20\x00\x04MQ")
	actual := readUntilClosed(t, halfBody)
	if !strings.Contains(actual, "http.bodyTimeout") || !strings.Contains(actual, "not_sent") {
		t.Errorf("an incomplete body got %s", actual)
	}
	readUntilClosed(t, halfHeaders)
	readUntilClosed(t, silent)
	readUntilClosed(t, halfConnect)

	finish()
	lamp.reply(lamp.nextCommand("waiter"), `1`)
	waiter.wait().assertReply(`1`)
}

func TestUnauthenticatedConnectionIsEvictedForADevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{maxStrangers: 1, mqtt: {connectTimeout: 10m}}")
	g.registerDevices("lamp") // first, since the two ports accept in no fixed order
	silent := dialAndWrite(t, g.mqtt, "")
	g.assertRoundTrip("lamp", g.connectDevice("lamp", 1))
	readUntilClosed(t, silent)
}
