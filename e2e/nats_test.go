package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// buildNATS returns the path of the nats-server that go.mod lists as a tool.
var buildNATS = sync.OnceValue(func() string {
	return strings.TrimSpace(string(must(exec.Command("go", "tool", "-n", "nats-server").Output())))
})

// A natsServer is a running NATS server with its MQTT listener, which supports only MQTT 3.1.1.
type natsServer struct {
	*process
	address    string // of the MQTT listener
	configFile string
}

// startNATSFixture runs NATS, and a gateway with the default settings whose only broker it is.
func startNATSFixture(t *testing.T) (*natsServer, *brokerFixture) {
	n := &natsServer{address: findFreeAddress()}
	n.configFile = writeFile(t, "nats.conf", fmt.Sprintf(
		"server_name: test\nlisten: \"127.0.0.1:-1\"\nmax_payload: 128KB\njetstream {store_dir: %q}\nmqtt {listen: %q}\n",
		t.TempDir(), n.address))
	n.launch(t)
	g := launchGateway(t, "", "--broker", "mqtt://"+n.address).waitUntilReady()
	g.mqtt = n.address
	return n, &brokerFixture{gateway: g}
}

func (n *natsServer) launch(t testing.TB) {
	n.process = startProcess(t, nil, buildNATS(), "-c", n.configFile)
	n.waitForOutput("Server is ready")
}

func TestNATSCarriesCallsAndPresenceThroughARestart(t *testing.T) {
	t.Parallel()
	nats, f := startNATSFixture(t)
	const status = "devices/lamp/status"
	lamp := f.addDevice("lamp", 0, withWill(status, "offline", true))
	f.assertRoundTrip("lamp", lamp)
	lamp.publish(newRetainedMessage(status, "online"))
	f.waitForField("/devices/lamp", "presence", "online")
	lamp.close()
	f.waitForField("/devices/lamp", "presence", "offline")

	nats.signal(syscall.SIGTERM)
	nats.waitForExit()
	f.waitUntilUnready("is not available")
	f.post("/twoway/lamp", `{"method":"set"}`).assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
	nats.launch(t)
	f.waitUntilReady()
	f.post("/twoway/lamp", `{"method":"set"}`).assertError(http.StatusConflict, "device_offline", "not_sent")

	call := f.postAsync("/twoway/lamp", `{"method":"set","waitForDevice":true,"timeout":"1m"}`)
	lamp = f.connectDevice("lamp", 0)
	lamp.publish(newRetainedMessage(status, "online"))
	lamp.reply(lamp.nextCommand("set"), "1")
	call.wait().assertReply("1")
	f.assertNoOtherMessage("lamp", lamp)
}

func TestNATSLimitsFailOnlyTheCallThatExceedsThem(t *testing.T) {
	t.Parallel()
	_, f := startNATSFixture(t)
	lamp := f.addDevice("lamp", 0)
	f.registerDevices("Front door")
	f.registerDevice("plug", `"profile":"tasmota"`)
	release := f.holdPermit("lamp", lamp)

	for range 2 {
		f.post("/twoway/Front%20door", `{"method":"open"}`).
			assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains("the character ' '")
		f.post("/oneway/plug", `{"method":"Power 1"}`).assertError(http.StatusBadRequest, "invalid_request", "not_sent")
		f.post("/twoway/lamp", newCallBodyOfSize(200_000)).
			assertError(http.StatusRequestEntityTooLarge, "too_large", "not_sent").assertDetailContains("broker.maxPacket")
	}
	f.assertLargeCallSucceeds("lamp", lamp, 100_000)
	release()
	f.assertConnectionCount(1)
}
