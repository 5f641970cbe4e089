package e2e

import (
	"net/http"
	"testing"
)

// connectEveryKindOfDevice returns alternating device ids and the problem expected after all connections have closed.
func connectEveryKindOfDevice(f *brokerFixture) []string {
	f.registerDevices("absent", "poller", "recreated")
	f.addDevice("lamp", 1)
	f.connectDevice("recreated", 1)
	f.withAPIKey("").get("/api/v1/" + getToken("poller") + "/rpc?timeout=1").assertStatus(http.StatusRequestTimeout)
	connectBridgeWithBulb(f)
	connectHubWithSubDevices(f)
	f.delete("/devices/recreated").assertStatus(http.StatusNoContent)
	f.registerDevices("recreated")
	f.patch("/devices/lamp", `{"name":"Lamp"}`).assertStatus(http.StatusOK)
	f.patch("/devices/poller", `{"token":"the-new-token-of-poller"}`).assertStatus(http.StatusOK)
	return []string{
		"poller", "disconnected", "lamp", "disconnected", "z2m", "disconnected", "bulb", "disconnected",
		"pump", "disconnected", "valve", "disconnected",
		"absent", "never_connected", "recreated", "never_connected", "spare", "never_connected",
	}
}

func TestNeverConnectedStatusSurvivesARestart(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	expectedProblems := connectEveryKindOfDevice(f)
	f.get("/devices/poller").assertStatus(http.StatusOK, "problem", "disconnected")
	f.kill()
	g := f.restart()
	g.assertProblems(expectedProblems...)
	g.assertOffline("bulb", `bridge "z2m"`)
}

func TestNeverConnectedStatusIsSharedByNodes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	expectedProblems := connectEveryKindOfDevice(&brokerFixture{gateway: c.nodes[0]})
	c.nodes[0].stop()
	c.redis.kill()
	c.redis.restart()
	c.waitUntilReady()
	c.nodes[1].assertProblems(expectedProblems...)
}

func TestAbsentThingsBoardDeviceIsNotCalledOnTheExternalBroker(t *testing.T) {
	t.Parallel()
	f := &brokerFixture{gateway: startGateway(t, "", "--broker", "mqtt://"+startMosquitto(t, "").address)}
	f.addThingsBoardDevice("meter")
	f.addDevice("lamp", 1)
	f.stop()
	g := f.restart()
	g.assertOffline("meter", "disconnected")
	// A native device may have moved to the external broker.
	response := g.post("/twoway/lamp", `{"method":"get","timeout":"200ms"}`)
	response.assertError(http.StatusGatewayTimeout, "timeout", "sent")
}
