package e2e

import (
	"net/http"
	"syscall"
	"testing"
)

func (g *gateway) buildSimArgs(extraArgs ...string) []string {
	return append([]string{"sim", "--broker", "mqtt://" + g.mqtt, "--url", g.url, "--key", g.key}, extraArgs...)
}

// startSimulator runs `gateway sim --register`, and waits until its devices are online.
func (g *gateway) startSimulator(args ...string) *process {
	g.t.Helper()
	p := startProcess(g.t, nil, gatewayBinary, g.buildSimArgs(append(args, "--register")...)...)
	p.waitForOutput("are online")
	return p
}

func TestSimRegistersItsDevicesAndCanRestart(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	for range 2 {
		sim := g.startSimulator("--count", "3", "--model", "meter")
		g.get("/devices?online=true").assertStatus(http.StatusOK, "devices.#.id", `["sim-1","sim-2","sim-3"]`)
		g.post("/twoway/sim-1", `{"method":"echo","params":[123456789012345678,"<é>"]}`).
			assertReply(`[123456789012345678,"<é>"]`)
		g.post("/twoway/sim-2", `{"method":"sleep","params":{"ms":5}}`).assertReply(`{"slept":5}`)
		g.post("/twoway/sim-3", `{"method":"get"}`).assertStatus(http.StatusOK, "watts", "1200")
		sim.signal(syscall.SIGTERM)
		code := sim.waitForExit()
		if code != 0 {
			t.Errorf("gateway sim exited with code %d on SIGTERM", code)
		}
		g.waitForField("/status", "devicesOnline", "0")
	}
}

func TestSimDoesNotReplaceAnExistingDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	device := g.addDevice("sim-1", 1)
	assertStartFails(t, nil, g.buildSimArgs("--register"), "sim-1", "--prefix")
	assertStartFails(t, nil, g.buildSimArgs(), "--register")
	assertStartFails(t, nil, g.withAPIKey("wrong").buildSimArgs("--register"), "API key")
	g.assertRoundTrip("sim-1", device)
}

func TestSimHonorsErrorDropAndReconnectFlags(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.startSimulator("--prefix", "failing-", "--error-rate", "1")
	g.post("/twoway/failing-1", `{"method":"get"}`).assertError(http.StatusBadGateway, "device_error", "acknowledged")
	g.startSimulator("--prefix", "dropping-", "--drop-rate", "1", "--qos", "0")
	g.post("/twoway/dropping-1", `{"method":"get","timeout":"1s"}`).
		assertError(http.StatusGatewayTimeout, "timeout", "sent")

	app := g.connectApplication("devices/flapping-1/status")
	g.startSimulator("--prefix", "flapping-", "--reconnect", "20ms")
	for _, state := range []string{"online", "offline", "online"} {
		app.assertMessage("devices/flapping-1/status", state)
	}
}
