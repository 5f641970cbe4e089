package e2e

import (
	"flag"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The overload tests are not parallel, since each one saturates the machine.
var fullSize = flag.Bool("full", false,
	"run the overload tests at full size, and check their latency and memory bounds")

// selectBySize returns large with -full, and small otherwise.
func selectBySize[T any](small, large T) T {
	if *fullSize {
		return large
	}
	return small
}

// readMemoryMiB returns a field of /proc/PID/status in MiB: VmRSS, or VmHWM for the peak.
func (p *process) readMemoryMiB(field string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))
	kibibytes := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]
	return must(strconv.ParseFloat(string(kibibytes), 64)) / 1024
}

// assertAtMost logs a measurement, and checks its bound only with -full.
func assertAtMost[T time.Duration | float64](t testing.TB, description string, actual, maximum T) {
	t.Helper()
	t.Logf("%s: %v", description, actual)
	if *fullSize && actual > maximum {
		t.Errorf("%s exceeds %v", description, maximum)
	}
}

func (g *gateway) assertNoResourcesHeld() {
	g.t.Helper()
	g.waitUntilIdle()
	for _, limit := range []string{"global", "oneway", "globalQueue", "bytes"} {
		g.waitForMetrics(`twoway_limit_used{limit="`+limit+`"}`, "0")
	}
}

// startControlClient calls the healthy device sim-1 over one connection, until stop is called.
// The caller and the device are separate processes, so that the test's thousands of goroutines do not delay them.
func (g *gateway) startControlClient() (stop func()) {
	g.startSimulator("--count", "1")
	curl := startProcess(g.t, nil, findProgram(g.t, "curl"), "--silent", "--rate", "200/s", "--output", os.DevNull,
		"--write-out", "%{stderr}%{http_code} %{time_total}s\n", "--header", "Authorization: Bearer "+adminKey,
		"--data", `{"method":"get"}`, g.url+"/twoway/sim-1#[1-1000000]")
	curl.waitForOutput("^200 ")
	return func() {
		// The second call from now starts after the test's last action.
		calls := strings.Count(curl.getOutput(), "\n")
		waitUntil(g.t, "the healthy device is called again", func() bool {
			return strings.Count(curl.getOutput(), "\n") >= calls+2
		})
		curl.kill()
		var slowest time.Duration
		for _, call := range regexp.MustCompile(`(\d+) (\S+s)\n`).FindAllStringSubmatch(curl.getOutput(), -1) {
			slowest = max(slowest, must(time.ParseDuration(call[2])))
			if call[1] != "200" {
				g.t.Fatalf("a call to the healthy device got status %s", call[1])
			}
		}
		assertAtMost(g.t, "the slowest call to a healthy device", slowest, 2*time.Second)
	}
}

func (g *gateway) withOwnConnections() *gateway {
	other := *g
	other.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 10_000}}
	g.t.Cleanup(other.client.CloseIdleConnections)
	return &other
}

func TestOverloadReconnectStormRecovers(t *testing.T) {
	g := startGateway(t, "")
	ids := g.registerSite("fleet", selectBySize(300, 15_000))
	defer g.startControlClient()()
	devices := make([]*mqttClient, len(ids))
	expectedSummary := fmt.Sprintf(`{"total":%d,"succeeded":%[1]d,"failed":0,"skipped":0}`, len(ids))
	for range 3 {
		start := time.Now()
		var reconnects sync.WaitGroup
		for i, id := range ids {
			reconnects.Go(func() {
				if devices[i] != nil {
					_ = devices[i].socket.(*net.TCPConn).SetLinger(0) // TIME_WAIT sockets would exhaust the ephemeral ports
					devices[i].close()
				}
				devices[i] = g.reconnectDevice(id)
				<-devices[i].controls
				devices[i].serveCommands(echoPayload)
			})
		}
		reconnects.Wait()
		assertAtMost(t, "the time to reconnect all devices", time.Since(start), 15*time.Second)
		g.post("/batch", `{"labels":{"site":"fleet"},"method":"get","timeout":"1m"}`).
			assertLines("status", map[string]int{"200": len(ids)}, expectedSummary)
	}
	assertAtMost(t, "peak MiB", g.readMemoryMiB("VmHWM"), 512)
}

// openStalledConnections opens count connections that stall, cycling through the protocol phases.
func (g *gateway) openStalledConnections(count int) (sockets []net.Conn) {
	const large = "Content-Length: 1000000"
	for i := range count {
		kinds := [][2]string{
			{g.mqtt, ""}, {g.mqtt, "\x10\x20\x00\x04MQ"},
			{g.url, ""}, {g.url, "POST /twoway/lamp HTTP/1.1\r\n"},
			{g.url, formatPostHeader("/twoway/lamp", large) + `{"method":`},
			{g.url, "POST /twoway/lamp HTTP/1.1\r\nHost: gateway\r\nContent-Length: 99\r\n\r\n{"},
			{g.url, "GET /healthz HTTP/1.1\r\nHost: gateway\r\n\r\n"},
		}
		sockets = append(sockets, dialAndWrite(g.t, kinds[i%len(kinds)][0], kinds[i%len(kinds)][1]))
	}
	return sockets
}

// longTimeoutsConfig ensures that only the gateway's other limits can close a stalled connection.
const longTimeoutsConfig = "{http: {headerTimeout: 1h, bodyTimeout: 1h, idleTimeout: 1h}, mqtt: {connectTimeout: 1h}}"

func (g *gateway) assertNewClientsServed(name string) {
	g.t.Helper()
	newClient := g.withOwnConnections()
	newClient.assertRoundTrip(name, newClient.addDevice(name, 1))
}

func TestOverloadStalledConnectionsDoNotBlockNewClients(t *testing.T) {
	g := startGateway(t, longTimeoutsConfig)
	defer g.startControlClient()()
	g.openStalledConnections(selectBySize(2500, 15_000))
	g.assertNewClientsServed("new-device")
	assertAtMost(t, "peak MiB", g.readMemoryMiB("VmHWM"), 512)
}

func TestOverloadFileDescriptorExhaustionDoesNotBlockNewClients(t *testing.T) {
	g := startGateway(t, longTimeoutsConfig)
	defer g.startControlClient()()
	fileLimit := selectBySize(300, 3000)
	limit := &unix.Rlimit{Cur: uint64(fileLimit), Max: uint64(fileLimit)}
	if err := unix.Prlimit(g.cmd.Process.Pid, unix.RLIMIT_NOFILE, limit, nil); err != nil {
		t.Fatal(err)
	}
	for round := range 3 {
		g.openStalledConnections(fileLimit)
		g.assertNewClientsServed(fmt.Sprint("new-device-", round))
	}
	g.waitForOutput("too many open files")
}

func TestOverloadDevicesLeaveFileDescriptorsForCallers(t *testing.T) {
	fileLimit := selectBySize(400, 4000)
	command := gatewayBinary + " " + strings.Join(buildServeArgs(t.TempDir()), " ")
	script := writeFile(t, "serve.sh", fmt.Sprintf("ulimit -n %d && exec %s", fileLimit, command))
	g := waitForListening(t, startProcess(t, []string{"GATEWAY_API_KEY=" + adminKey}, "sh", script))
	defer g.startControlClient()()
	rejectedCount := 0
	for _, id := range g.registerSite("crowd", fileLimit) {
		c := tryMQTT(t, g.mqtt, withUsername(getToken(id)))
		if c.connack.ReasonCode != 0 {
			rejectedCount++
			c.close()
		}
	}
	g.waitForOutput("refused an MQTT connection.*open files")
	g.withOwnConnections().post("/twoway/sim-1", `{"method":"echo","params":1}`).assertReply("1")
	t.Logf("%d of %d devices were rejected", rejectedCount, fileLimit)
}

// generateLoad sends calls at a constant rate without waiting for responses (open loop). It returns the latencies by
// status, and the number of calls that succeeded within duration.
func (g *gateway) generateLoad(
	callsPerSecond int, duration time.Duration, devices []string,
) (latencies map[int][]time.Duration, successCount int) {
	var mu sync.Mutex
	var calls sync.WaitGroup
	latencies = map[int][]time.Duration{}
	start := time.Now()
	for n := range callsPerSecond * int(duration.Milliseconds()) / 1000 {
		scheduledAt := start.Add(time.Duration(n) * time.Second / time.Duration(callsPerSecond))
		time.Sleep(time.Until(scheduledAt))
		calls.Go(func() {
			response := g.post("/twoway/"+devices[n%len(devices)], `{"method":"m","timeout":"1m"}`)
			mu.Lock()
			defer mu.Unlock()
			latencies[response.status] = append(latencies[response.status], time.Since(scheduledAt))
			if response.status == http.StatusOK && time.Since(start) < duration {
				successCount++
			} else if response.status != http.StatusOK && response.getField("delivery") != "not_sent" {
				g.t.Errorf("got %d %s (%v)", response.status, response.body, response.err)
			}
		})
	}
	calls.Wait()
	return latencies, successCount
}

func computeP99(latencies []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(latencies))[len(latencies)*99/100]
}

func TestOverloadLoadAboveDeviceCapacityKeepsThroughput(t *testing.T) {
	const processingTime = 100 * time.Millisecond
	g := startGateway(t, "").withOwnConnections()
	// Few devices, so that the callers on the same machine can sustain five times their capacity.
	ids := g.registerSite("slow", selectBySize(2, 20))
	duration := selectBySize(time.Second, 20*time.Second)
	for _, id := range ids {
		device := g.connectDevice(id, 1)
		go func() {
			for command := range device.messages {
				device.ack(command)
				time.AfterFunc(processingTime, func() { device.reply(command, "true") })
			}
		}()
	}
	capacity := len(ids) * 4 * int(time.Second/processingTime)
	_, peak := g.generateLoad(capacity, duration, ids)
	latencies, overloaded := g.generateLoad(5*capacity, duration, ids)
	if len(latencies[http.StatusTooManyRequests]) == 0 || len(latencies) != 2 {
		t.Fatalf("got the statuses %v", slices.Collect(maps.Keys(latencies)))
	}
	t.Logf("%d calls succeeded at %d a second, and %d at five times that", peak, capacity, overloaded)
	assertAtMost(t, "the fraction of peak throughput lost", 1-float64(overloaded)/float64(peak), 0.2)
	assertAtMost(t, "p99 of rejections", computeP99(latencies[http.StatusTooManyRequests]), 250*time.Millisecond)
	assertAtMost(t, "peak MiB", g.readMemoryMiB("VmHWM"), 256)
	latencies, _ = g.generateLoad(capacity/2, time.Second, ids)
	if len(latencies) != 1 {
		t.Fatalf("after the overload, got the statuses %v", slices.Collect(maps.Keys(latencies)))
	}
	assertAtMost(t, "p99 after the overload", computeP99(latencies[http.StatusOK]), 2*processingTime)
	g.assertNoResourcesHeld()
}

func TestOverloadLoadAboveCPUCapacityKeepsThroughput(t *testing.T) {
	g := startGateway(t, "calls: {timeout: 1m}").withOwnConnections()
	ids := g.connectReplyingSite("quick", selectBySize(100, 1000))
	calls := selectBySize(700, 70_000)
	measureRate := func(callers int) float64 {
		return measureCallRate(calls, callers, func(n int) {
			g.post("/twoway/"+ids[n%len(ids)], ordinaryCall).checkStatus(http.StatusOK)
		})
	}
	const rounds = 3 // interleaved, so that machine noise affects all three measurements equally
	var peak, fivefold, twentyfold float64
	callers := selectBySize(32, 256)
	for range rounds {
		peak += measureRate(callers) / rounds
		fivefold += measureRate(5*callers) / rounds
		twentyfold += measureRate(20*callers) / rounds
	}
	t.Logf("%.0f calls a second, %.0f from five times the callers, and %.0f from twenty times", peak, fivefold, twentyfold)
	assertAtMost(t, "the fraction of peak throughput lost with five times the callers", 1-fivefold/peak, 0.2)
	assertAtMost(t, "peak MiB", g.readMemoryMiB("VmHWM"), 512)
	g.assertNoResourcesHeld()
}

func TestOverloadDefaultSizeLimitsAreEnforced(t *testing.T) {
	g := startGateway(t, "")
	g.registerDevices("asleep")
	defer g.startControlClient()()
	const mebibyte = 1 << 20
	sendContentLength := func(path string, size int) func() string {
		return func() string {
			header := formatPostHeader(path, fmt.Sprint("Content-Length: ", size+1), "Expect: 100-continue")
			return readUntilClosed(t, dialAndWrite(t, g.url, header))
		}
	}
	// sendEndlessBody uses chunked encoding, so the gateway cannot know the size in advance.
	sendEndlessBody := func(path string) func() string {
		return func() string {
			socket := dialAndWrite(t, g.url, formatPostHeader(path, "Transfer-Encoding: chunked"))
			go func() {
				chunk := fmt.Appendf(nil, "10000\r\n%65536s\r\n", "")
				var err error
				for err == nil {
					_, err = socket.Write(chunk)
				}
			}()
			return readUntilClosed(t, socket)
		}
	}
	post := func(path, body string) func() string { return func() string { return g.post(path, body).body } }
	deepArray := strings.Repeat("[", 500_000) + strings.Repeat("]", 500_000)
	const persistentLine = `{"device":"asleep","method":"m","persistent":true}`
	for _, limit := range []struct {
		name   string
		exceed func() string
	}{
		{"sizes.body", sendContentLength("/twoway/asleep", mebibyte)}, {"sizes.body", sendEndlessBody("/twoway/asleep")},
		{"sizes.batch", sendContentLength("/batch", 32*mebibyte)}, {"sizes.batch", sendEndlessBody("/batch")},
		{"sizes.import", sendContentLength("/devices", 64*mebibyte)}, {"sizes.import", sendEndlessBody("/devices")},
		{"sizes.nesting", post("/twoway/asleep", `{"method":"m","params":`+deepArray+"}")},
		{"sizes.batchCalls", post("/batch", strings.Repeat(`{"device":"asleep","method":"m"}`, 100_001))},
		{"persistent.maxQueued", post("/batch", strings.Repeat(persistentLine, 1001))},
		{"sizes.reply", func() string {
			device := g.addDevice("talker", 0)
			call := g.postAsync("/twoway/talker", newSlowCallBody("dump"))
			device.reply(device.nextMessage(), strings.Repeat("x", 64*mebibyte))
			return call.wait().body
		}},
		{"mqtt.maxConnect", func() string {
			readUntilClosed(t, dialAndWrite(t, g.mqtt, "\x10\xff\xff\xff\x7f"))
			return g.waitForOutput(`refused an MQTT connection.*`)[0]
		}},
		{"mqtt.maxUnsent", func() string {
			g.connectNonReadingDevice()
			g.patch("/devices/deaf", `{"maxInFlight":100}`).assertStatus(http.StatusOK)
			// The partially written command stays open until its timeout, since its delivery is unknown.
			g.post("/batch", strings.Repeat(`{"device":"deaf","oneway":true,"timeout":"2s",`+buildCallOfSize(mebibyte)[1:], 30))
			return g.get("/devices/deaf").body
		}},
	} {
		start := time.Now()
		actual := limit.exceed()
		if !strings.Contains(actual, limit.name) {
			t.Errorf("exceeding %s returned %.300s", limit.name, actual)
		}
		assertAtMost(t, limit.name, time.Since(start), 3*time.Second)
	}
	assertAtMost(t, "peak MiB", g.readMemoryMiB("VmHWM"), 512)
}

func TestOverloadTimeoutsCloseStalledConnections(t *testing.T) {
	const shortTimeouts = "{http: {headerTimeout: 1s, bodyTimeout: 1s, idleTimeout: 1s}, mqtt: {connectTimeout: 1s}}"
	g := startGateway(t, selectBySize(shortTimeouts, "http: {idleTimeout: 30s}"))
	start := time.Now()
	for _, socket := range g.openStalledConnections(selectBySize(70, 7000)) {
		readUntilClosed(t, socket)
	}
	assertAtMost(t, "the time to close the last connection", time.Since(start), 33*time.Second)
	g.assertNoResourcesHeld()
}
