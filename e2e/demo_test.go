package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func startDemo(t *testing.T, env ...string) *gateway {
	t.Helper()
	p := startProcess(t, env, gatewayBinary, "demo", "--http", ":0", "--mqtt", "127.0.0.1:0")
	addresses := p.waitForOutput(`(?s)curl (http://127\.0\.0\.1:\d+)/.*broker is at (\S+)\. `)
	return &gateway{process: p, url: addresses[1], mqtt: addresses[2], client: &http.Client{Transport: &http.Transport{}}}
}

func TestDemoCurlCommandsWorkAndNoFilesRemain(t *testing.T) {
	t.Parallel()
	tempDirectory := t.TempDir()
	g := startDemo(t, "TMPDIR="+tempDirectory)
	lines := regexp.MustCompile(`curl http://[^/]+(\S+) -d '(.*)'`).FindAllStringSubmatch(g.getOutput(), -1)
	if len(lines) < 3 {
		t.Fatalf("the demo printed %d curl commands, expected at least 3", len(lines))
	}
	g.post(lines[0][1], lines[0][2]).assertReply(`{"on":true}`)
	for _, line := range lines[1:] {
		status := http.StatusOK
		if strings.Contains(line[2], "timeout") {
			status = http.StatusGatewayTimeout
		}
		g.post(line[1], line[2]).assertStatus(status)
	}
	g.post("/twoway/lamp-1", `{"method":"get"}`).assertStatus(http.StatusOK, "on", "true")
	g.post("/twoway/thermostat-1", `{"method":"set","params":{"target":99}}`).
		assertError(http.StatusBadGateway, "device_error", "acknowledged")
	g.get("/devices?online=true&label=site:berlin").assertStatus(http.StatusOK, "devices.#.id",
		`["lamp-1","meter-1","thermostat-1","valve-1"]`)
	watcher := connectMQTT(t, g.mqtt)
	watcher.mustSubscribe("devices/lamp-1/#", 1)
	watcher.assertMessage("devices/lamp-1/status", "online")

	g.signal(syscall.SIGINT)
	code := g.waitForExit()
	remainingFiles := must(os.ReadDir(tempDirectory))
	if code != 0 || len(remainingFiles) > 0 {
		t.Errorf("the demo exited with code %d and left %v, expected 0 and no files", code, remainingFiles)
	}
}

func TestDemoFleetShowsEachResultOfStagedJob(t *testing.T) {
	t.Parallel()
	g := startDemo(t, "TMPDIR="+t.TempDir())
	job := g.startSiteJob("hamburg", `"params":{"target":20},"timeout":"5m","stages":[{"count":5}]`)
	g.waitForField(job, jobSummary, `["running",1,1,36,2,0]`)
	g.get(job).assertStatus(http.StatusOK, "stageCounts.#.succeeded", "[5,31]", "causes.#.code", `["device_error"]`)
	g.signal(syscall.SIGKILL) // a graceful stop would wait for the device that never replies
	g.waitForExit()
}

func TestDemoRejectsCrossOriginAndNonLoopbackAccess(t *testing.T) {
	t.Parallel()
	g := startDemo(t)
	for _, header := range [][]string{
		{"Origin", "https://other.example"},
		{"Origin", "null"},
		{"Origin", "http://127.0.0.1:1"},
		{"Sec-Fetch-Site", "cross-site"},
	} {
		g.post("/twoway/lamp-1", `{"method":"toggle"}`, header...).assertStatus(http.StatusForbidden, "code", "forbidden")
	}
	for host, status := range map[string]string{
		"other.example":           "403",
		"localhost.other.example": "403",
		"localhost:1":             "200",
		"[::1]:1":                 "200",
	} {
		actual := readUntilClosed(t,
			dialAndWrite(t, g.url, "GET /devices HTTP/1.1\r\nConnection: close\r\nHost: "+host+"\r\n\r\n"))
		if !strings.HasPrefix(actual, "HTTP/1.1 "+status) {
			t.Errorf("response for Host %s is %.100s, expected status %s", host, actual, status)
		}
	}
	g.post("/twoway/lamp-1", `{"method":"get"}`, "Origin", g.url).assertStatus(http.StatusOK, "on", "false")
	g.stop()
	assertStartFails(t, nil, []string{"demo", "--http", "0.0.0.0:0", "--mqtt", "127.0.0.1:0"}, "--http", "loopback")
	assertStartFails(t, nil, []string{"demo", "--http", "127.0.0.1:0", "--mqtt", "0.0.0.0:0"}, "--mqtt", "loopback")
}
