package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

// getMetric returns the value of one series, or "".
func (g *gateway) getMetric(series string) string {
	for line := range strings.Lines(g.get("/metrics").assertStatus(http.StatusOK).body) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// waitForMetrics takes alternating series names and expected values.
func (g *gateway) waitForMetrics(expected ...string) {
	g.t.Helper()
	for i := 0; i < len(expected); i += 2 {
		waitUntil(g.t, expected[i]+" is "+expected[i+1], func() bool { return g.getMetric(expected[i]) == expected[i+1] })
	}
}

func formatCallsSeries(kind, outcome string) string {
	return fmt.Sprintf("twoway_calls_total{kind=%q,outcome=%q}", kind, outcome)
}

// sendEveryKindOfCall makes 14 calls to the devices lamp and fan, of which 8 fail. A batch skips one more.
func (g *gateway) sendEveryKindOfCall() {
	const getBody = `{"method":"get","params":"private-params"}`
	lamp := g.addDevice("lamp", 1)
	g.registerDevices("fan")

	timedOut := g.postAsync("/twoway/lamp", `{"method":"get","timeout":300}`)
	command := lamp.ack(lamp.nextMessage())
	timedOut.wait().assertStatus(http.StatusGatewayTimeout)
	lamp.reply(command, `"private-reply"`)

	slow := g.postAsync("/twoway/lamp", `{"method":"get","weight":4}`)
	command = lamp.ack(lamp.nextMessage())
	g.post("/twoway/lamp", `{"method":"get","wait":0}`).assertStatus(http.StatusTooManyRequests)
	g.waitForMetrics(`twoway_limit_used{limit="global"}`, "1", "twoway_pending", "1")
	lamp.reply(command, `"private-reply"`)
	slow.wait().assertStatus(http.StatusOK)

	lamp.serveCommands(echoPayload)
	for range 2 {
		g.post("/twoway/lamp", getBody, idempotencyKeyHeader, "k").assertStatus(http.StatusOK)
	}
	g.post("/oneway/lamp", getBody).assertStatus(http.StatusAccepted)
	g.post("/api/rpc/twoway/lamp", getBody).assertStatus(http.StatusOK)
	g.post("/api/rpc/twoway/lamp", `{}`).assertStatus(http.StatusBadRequest)
	g.post("/twoway/lamp", `{"method":"\u009b2J","nonsense":1}`).assertStatus(http.StatusBadRequest)
	g.post("/twoway/nobody", getBody).assertStatus(http.StatusNotFound)
	g.post("/twoway/fan", getBody).assertStatus(http.StatusConflict)
	g.withAPIKey("wrong").post("/twoway/lamp", getBody).assertStatus(http.StatusUnauthorized)
	g.post("/twoway/fan", `{"method":"get","persistent":true,"timeout":200}`).assertStatus(http.StatusAccepted)
	g.addDevice("broken", 1).serveCommands(func(*packets.Packet) string { return `{"error":"private-reply"}` })
	g.post("/batch?maxFailures=1", `{"device":"broken","method":"get"} {"device":"lamp","method":"get"}`).
		assertStatus(http.StatusOK)
	g.waitForMetrics(`twoway_persistent_ended_total{outcome="timeout"}`, "1", "twoway_late_replies_total", "1")
}

func TestMetricsCountEveryResult(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	seriesCountBefore := strings.Count(g.get("/metrics").body, "\ntwoway_")
	g.sendEveryKindOfCall()

	viewer := g.withNewKey(`{"name":"prometheus","role":"viewer"}`)
	viewer.waitForMetrics(
		formatCallsSeries("twoway", "ok"), "3",
		formatCallsSeries("twoway", "replayed"), "1",
		formatCallsSeries("oneway", "ok"), "1",
		formatCallsSeries("persistent", "ok"), "1",
		formatCallsSeries("twoway", "timeout"), "1",
		formatCallsSeries("twoway", "device_busy"), "1",
		formatCallsSeries("twoway", "invalid_request"), "2",
		formatCallsSeries("twoway", "unknown_device"), "1",
		formatCallsSeries("twoway", "device_offline"), "1",
		formatCallsSeries("twoway", "unauthorized"), "1",
		formatCallsSeries("twoway", "device_error"), "1",
		formatCallsSeries("twoway", "skipped"), "1",
		"twoway_calls_in_doubt_total", "1",
		"twoway_call_duration_seconds_count", "6",
		"twoway_queue_wait_seconds_count", "7",
		"twoway_devices_online", "2",
		"twoway_ready", "1",
		`twoway_limit_used{limit="global"}`, "0",
		`twoway_limit{limit="global"}`, "10000",
	)
	viewer.get("/status").assertStatus(http.StatusOK, "totals.calls", "14", "totals.failed", "9")
	seriesCountAfter := strings.Count(g.get("/metrics").body, "\ntwoway_")
	if seriesCountAfter != seriesCountBefore {
		t.Errorf("the series count changed from %d to %d", seriesCountBefore, seriesCountAfter)
	}

	g.withAPIKey("").get("/metrics").assertStatus(http.StatusUnauthorized)
	scoped := g.withNewKey(`{"name":"one-site","role":"viewer","devices":["fan"]}`)
	scoped.get("/metrics").assertStatus(http.StatusForbidden)
	scoped.get("/status").assertStatus(http.StatusOK, "totals", "")
}

func TestForwardedCallIsCountedOnlyByTheRespondingNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	owner, other := c.nodes[0], c.nodes[1]
	owner.addDevice("lamp", 1).serveCommands(echoPayload)
	other.waitForField("/devices/lamp", "online", "true")
	other.post("/twoway/lamp", `{"method":"get"}`).assertStatus(http.StatusOK)
	other.waitForMetrics(formatCallsSeries("twoway", "ok"), "1", "twoway_call_duration_seconds_count", "1")
	owner.waitForMetrics(formatCallsSeries("twoway", "ok"), "0")
	owner.get("/status").assertStatus(http.StatusOK, "totals.calls", "1")
}

// Prometheus loads the files in configs/. Each of their queries must be valid and use only scraped metrics.
func TestDashboardAndAlertsWorkInPrometheus(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	readConfigFile := func(name string) string { return string(must(os.ReadFile("../configs/" + name))) }
	directory := t.TempDir()
	address := findFreeAddress()
	scrapeSettings := strings.NewReplacer("127.0.0.1:8080", strings.TrimPrefix(g.url, "http://"), "15s", "1s")
	for name, text := range map[string]string{
		"prometheus.yml": scrapeSettings.Replace(readConfigFile("prometheus.yml")),
		"alerts.yml":     strings.Replace(readConfigFile("alerts.yml"), "    rules:", "    interval: 1s\n    rules:", 1),
		"twoway.key":     g.withNewKey(`{"name":"prometheus","role":"viewer"}`).key,
	} {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	startProcess(t, nil, findProgram(t, "prometheus"), "--config.file", filepath.Join(directory, "prometheus.yml"),
		"--storage.tsdb.path", directory, "--web.listen-address", address)
	query := func(expression string) gjson.Result {
		return gjson.Parse(fetchBody("http://" + address + "/api/v1/query?query=" + url.QueryEscape(expression)))
	}
	waitForResult := func(expression string) {
		waitUntil(t, expression+" has a result", func() bool { return query(expression).Get("data.result.#").Int() > 0 })
	}
	waitForResult("twoway_ready == 1")
	g.sendEveryKindOfCall()

	waitForResult(`ALERTS{alertname="TwowayPersistentCommandsFail",alertstate="firing"}`)
	variables := strings.NewReplacer("$instance", ".+", "$__rate_interval", "5m", "$__range", "1h")
	for _, expression := range gjson.Get(readConfigFile("grafana.json"), "panels.#.targets.#.expr|@flatten").Array() {
		waitForResult(variables.Replace(expression.String()))
	}
	for _, name := range regexp.MustCompile(`(twoway|process)_\w+`).FindAllString(readConfigFile("alerts.yml"), -1) {
		waitForResult(name)
	}
	rules := fetchBody("http://" + address + "/api/v1/rules")
	if health := gjson.Get(rules, `data.groups.0.rules.#(health!="ok")#.name`); health.Raw != "[]" {
		t.Errorf("unhealthy alert rules: %s", health.Raw)
	}
}

// fetchBody returns the response body of a GET, or "" if the request fails.
func fetchBody(address string) string {
	response, err := http.Get(address)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
