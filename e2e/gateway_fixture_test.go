package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const (
	adminKey         = "the-admin-key-of-the-tests"
	clusterSecretKey = "the-secret-key-of-the-tests"
)

// A gateway is a running `gateway serve`. When the test ends, it must be idle and must exit with code 0 on SIGTERM.
type gateway struct {
	*process
	url, mqtt string // mqtt is host:port, or "off"
	data      string
	args      []string
	key       string
	client    *http.Client
	responses *responseValidator // may be nil
}

// startGateway runs a gateway with its bundled broker. config is YAML, and may be empty.
func startGateway(t testing.TB, config string, args ...string) *gateway {
	t.Helper()
	return launchGateway(t, config, append([]string{"--mqtt", "127.0.0.1:0"}, args...)...).waitUntilReady()
}

// launchGateway starts a gateway without adding --mqtt or waiting until it is ready.
func launchGateway(t testing.TB, config string, args ...string) *gateway {
	t.Helper()
	data := filepath.Join(t.TempDir(), "data")
	configPath := writeFile(t, "gateway.yaml", config)
	baseArgs := []string{"serve", "--http", "127.0.0.1:0", "--data", data, "--config", configPath}
	return runGateway(t, data, append(baseArgs, args...))
}

func runGateway(t testing.TB, data string, args []string) *gateway {
	t.Helper()
	env := []string{"GATEWAY_API_KEY=" + adminKey}
	if slices.Contains(args, "--database") {
		env = append(env, "GATEWAY_SECRET_KEY="+clusterSecretKey)
	}
	g := waitForListening(t, startProcess(t, env, gatewayBinary, args...))
	g.data = data
	g.args = args
	return g
}

// waitForListening waits until p, a `gateway serve` process, logs its listen addresses.
func waitForListening(t testing.TB, p *process) *gateway {
	t.Helper()
	g := &gateway{
		process:   p,
		key:       adminKey,
		responses: newResponseValidator(t),
		client:    &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 512}},
	}
	addresses := g.waitForOutput(`msg=listening http=(\S+) mqtt=(\S+) `)
	g.url = "http://" + addresses[1]
	g.mqtt = addresses[2]
	t.Cleanup(func() {
		if g.isRunning() && !g.isTerminating.Load() && !t.Failed() { // one that is exiting may not respond
			g.waitUntilIdle()
			g.stop()
		}
	})
	return g
}

// restart starts an exited gateway again, with the same data directory and arguments. Port 0 selects new ports.
func (g *gateway) restart() *gateway {
	g.t.Helper()
	return runGateway(g.t, g.data, g.args).waitUntilReady()
}

func (g *gateway) stop() {
	g.t.Helper()
	g.client.CloseIdleConnections()
	g.signal(syscall.SIGTERM)
	if code := g.waitForExit(); code != 0 {
		g.t.Errorf("the gateway exited with %d", code)
	}
}

func (g *gateway) waitUntilReady() *gateway {
	g.t.Helper()
	waitUntil(g.t, "the gateway is ready", func() bool { return g.get("/readyz").status == http.StatusOK })
	return g
}

func (g *gateway) waitUntilIdle() {
	g.t.Helper()
	g.waitForField("/status", "[inFlight,waiting,pending,bytes]", "[0,0,0,0]")
}

// waitForField polls GET path until the gjson path field has the expected value.
func (g *gateway) waitForField(path, field, expected string) {
	g.t.Helper()
	waitUntil(g.t, fmt.Sprintf("%s of %s is %s", field, path, expected), func() bool {
		return g.get(path).getField(field) == expected
	})
}

// withAPIKey returns a copy of g that authenticates with key. An empty key sends no Authorization header.
func (g *gateway) withAPIKey(key string) *gateway {
	other := *g
	other.key = key
	return &other
}

// withNewKey creates an API key from its JSON definition, and returns a copy of g that authenticates with it.
func (g *gateway) withNewKey(definition string) *gateway {
	g.t.Helper()
	return g.withAPIKey(g.post("/keys", definition).assertStatus(http.StatusCreated).getField("key"))
}

func getToken(id string) string { return "token-of-" + id }

// registerDevices creates native devices, each with the token getToken(id).
func (g *gateway) registerDevices(ids ...string) {
	g.t.Helper()
	var devices []string
	for _, id := range ids {
		devices = append(devices, fmt.Sprintf(`{"id":%q,"token":%q}`, id, getToken(id)))
	}
	g.post("/devices", "["+strings.Join(devices, ",")+"]").assertStatus(http.StatusOK)
}
