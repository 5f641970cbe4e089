package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

const defaultLimitMiB = 256

var largeReply = strconv.Quote(strings.Repeat("r", 1_000_000))

// An isolationTest has a key that misbehaves, and checks that another key is served and that memory stays bounded.
type isolationTest struct {
	admin, flood, other *gateway
	limitMiB            int
	idleMiB             float64
}

// startIsolationTest connects deviceCount devices of the site "large", which reply with largeReply.
func startIsolationTest(t *testing.T, deviceCount int) *isolationTest {
	limitMiB := selectBySize(16, defaultLimitMiB)
	g := startGateway(t, fmt.Sprintf("limits: {bytes: %dMiB}", limitMiB))
	for _, id := range g.registerSite("large", deviceCount) {
		g.connectDevice(id, 0).serveCommands(func(*packets.Packet) string { return largeReply })
	}
	g.addDevice("healthy", 0).serveCommands(func(*packets.Packet) string { return largeReply })
	return &isolationTest{
		admin: g, limitMiB: limitMiB, idleMiB: g.readMemoryMiB("VmRSS"),
		flood: g.withNewKey(`{"name":"flood","role":"caller"}`), other: g.withNewKey(`{"name":"other","role":"caller"}`),
	}
}

func (test *isolationTest) waitForHeldMiB(minMiB int) {
	waitUntil(test.admin.t, "the responses are held", func() bool {
		return gjson.Get(test.admin.get("/status").body, "bytes").Int() >= int64(minMiB)*1_000_000
	})
}

func (test *isolationTest) assertOtherKeyIsServed() {
	test.other.post("/twoway/healthy", `{"method":"get","params":`+largeReply+`}`).assertReply(largeReply)
	test.other.get("/calls?limit=1&device=healthy").assertStatus(http.StatusOK)
}

func (test *isolationTest) assertMemoryIsBounded() {
	g := test.admin
	assertAtMost(g.t, "peak RSS in MiB", g.readMemoryMiB("VmHWM"), 2*defaultLimitMiB+test.idleMiB)
}

// sendWithoutReading sends a request on a connection with the smallest receive buffer.
func (g *gateway) sendWithoutReading(method, path, body string) net.Conn {
	caller := g.connectRawCaller()
	_ = caller.socket.SetReadBuffer(1)
	caller.writeRequest(method, path, body)
	return caller.socket
}

func TestOverloadSlowBatchReaderGetsEveryReply(t *testing.T) {
	deviceCount := selectBySize(60, 1500)
	test := startIsolationTest(t, deviceCount)
	//nolint:bodyclose // closed when the test's context ends
	response := must(test.flood.openRequest(t.Context(), http.MethodPost, "/batch?concurrency=1500",
		`{"labels":{"site":"large"},"method":"get","timeout":"1m"}`))
	test.waitForHeldMiB(test.limitMiB * 3 / 4)
	test.admin.waitForField("/status", "inFlight", "0")
	if heldBytes := gjson.Get(test.admin.get("/status").body, "bytes").Int(); heldBytes > int64(test.limitMiB+4)<<20 {
		t.Errorf("%d bytes are held, with a limit of %d MiB", heldBytes, test.limitMiB)
	}
	test.assertOtherKeyIsServed()
	result := &apiResponse{t: t, status: response.StatusCode, body: string(must(io.ReadAll(response.Body)))}
	result.assertLines("status", map[string]int{"200": deviceCount},
		fmt.Sprintf(`{"total":%d,"succeeded":%[1]d,"failed":0,"skipped":0}`, deviceCount))
	if replyCount := strings.Count(result.body, largeReply[:100]); replyCount != deviceCount {
		t.Errorf("the response has %d replies, expected %d", replyCount, deviceCount)
	}
	test.assertMemoryIsBounded()
	test.admin.assertNoResourcesHeld()
}

func TestOverloadUnreadPagesLeaveMemoryForOtherKeys(t *testing.T) {
	test := startIsolationTest(t, 30)
	test.flood.post("/batch", `{"labels":{"site":"large"},"method":"get"}`).assertStatus(http.StatusOK)
	var sockets []net.Conn
	for range selectBySize(20, 400) {
		sockets = append(sockets, test.flood.sendWithoutReading(http.MethodGet, "/calls", ""))
	}
	waitUntil(t, "the key's share is exhausted", func() bool {
		response := test.flood.get("/calls")
		return response.status == http.StatusTooManyRequests && strings.Contains(response.body, "limits.bytes")
	})
	test.assertOtherKeyIsServed()
	test.assertMemoryIsBounded()
	for _, socket := range sockets {
		_ = socket.Close()
	}
	test.admin.assertNoResourcesHeld()
}

func TestOverloadStalledRepliesOfOneDeviceLeaveMemoryForCalls(t *testing.T) {
	test := startIsolationTest(t, 1)
	test.admin.registerDevices("meter")
	request := fmt.Sprintf("POST /api/v1/%s/rpc/1 HTTP/1.1\r\nHost: gateway\r\nContent-Length: 1000000\r\n\r\n%s",
		getToken("meter"), largeReply[:100_000])
	for range selectBySize(32, 2560) {
		dialAndWrite(t, test.admin.url, request)
	}
	test.waitForHeldMiB(8)
	test.assertOtherKeyIsServed()
	test.admin.waitForField("/status", "bytes", "8000000")
	test.assertMemoryIsBounded()
}

func TestOneKeyCannotOpenEveryEventStream(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "events: {maxStreams: 10}")
	flood := g.withNewKey(`{"name":"flood","role":"viewer"}`)
	for range 9 {
		must(flood.openRequest(t.Context(), http.MethodGet, "/events", "")) //nolint:bodyclose // closed with the context
	}
	flood.get("/events").assertError(http.StatusTooManyRequests, "rate_limited", "").
		assertDetailContains("events.maxStreams")
	//nolint:bodyclose // closed when the test's context ends
	response := must(g.openRequest(t.Context(), http.MethodGet, "/events", ""))
	if response.StatusCode != http.StatusOK {
		t.Errorf("another key's stream got status %d", response.StatusCode)
	}
}

func TestOverloadBatchWaitsForSharedLimits(t *testing.T) {
	for name, start := range map[string]func(t *testing.T) (entry, owner *gateway){
		"one node": func(t *testing.T) (*gateway, *gateway) {
			g := startGateway(t, selectBySize("limits: {bytes: 4MiB}", ""))
			return g, g
		},
		"cluster": func(t *testing.T) (*gateway, *gateway) {
			nodes := startCluster(t, 2, selectBySize("limits: {bytes: 4MiB}", "")).nodes
			return nodes[0], nodes[1]
		},
	} {
		t.Run(name, func(t *testing.T) {
			entry, owner := start(t)
			deviceCount := selectBySize(40, 1000)
			owner.connectReplyingSite("berlin", deviceCount)
			silent := owner.addDevice("silent", 0)
			app := entry.withNewKey(fmt.Sprintf(`{"name":"app","role":"caller","maxInFlight":%d}`, deviceCount/20))
			entry.waitForField("/status", "devicesOnline", fmt.Sprint(deviceCount+1))
			openCall := app.postAsync("/twoway/silent", newSlowCallBody("hold"))
			command := silent.nextCommand("hold")
			expected := map[string]int{"200": deviceCount}
			summary := fmt.Sprintf(`{"total":%d,"succeeded":%[1]d,"failed":0,"skipped":0}`, deviceCount)
			const call = `{"labels":{"site":"berlin"},"method":"set","timeout":"1m","params":%s}`
			app.post("/batch", fmt.Sprintf(call, "1")).assertLines("status", expected, summary)
			entry.post("/batch", fmt.Sprintf(call, largeReply)).assertLines("status", expected, summary)
			silent.reply(command, "true")
			openCall.wait().assertReply("true")
		})
	}
}

func TestOverloadOneKeyLeavesFileDescriptorsForOthers(t *testing.T) {
	fileLimit := selectBySize(400, 4000)
	command := gatewayBinary + " " + strings.Join(buildServeArgs(t.TempDir()), " ")
	script := writeFile(t, "serve.sh", fmt.Sprintf("ulimit -n %d && exec %s", fileLimit, command))
	g := waitForListening(t, startProcess(t, []string{"GATEWAY_API_KEY=" + adminKey}, "sh", script))
	flood := g.withNewKey(`{"name":"flood","role":"viewer"}`)
	for range fileLimit {
		_, _ = flood.sendWithoutReading(http.MethodGet, "/limits", "").Read(make([]byte, 1)) // it may be evicted
	}
	g.waitForOutput("too many open files")
	g.assertNewClientsServed("new-device")
}

func TestWaitingRepeatsCountAgainstLimitsBytes(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {bytes: 3500000}")
	door := g.addDevice("door", 0)
	body := `{"method":"set","timeout":"5m","params":` + largeReply + `}`
	var calls []*pendingResponse
	for count := 1; count <= 3; count++ {
		calls = append(calls, g.postAsync("/twoway/door", body, idempotencyKeyHeader, "k"))
		g.waitForField("/status", "[inFlight,waiting]", fmt.Sprintf("[1,%d]", count-1))
	}
	g.post("/twoway/door", body, idempotencyKeyHeader, "k").
		assertError(http.StatusTooManyRequests, "gateway_busy", "sent").assertDetailContains("limits.bytes")
	door.reply(door.nextCommand("set"), "true")
	for _, call := range calls {
		call.wait().assertReply("true")
	}
	g.assertNoResourcesHeld()
}
